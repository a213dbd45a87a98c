"""Engines that have a single shard: an empty one for a replay, or a saved model's."""

from collections.abc import Mapping

from stream_nb.engine.engine import ONLY_SHARD, Engine
from stream_nb.engine.shards.shard import Part
from stream_nb.model.learner import Learner
from stream_nb.model.saved import SavedModels
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits


def alone(settings: EngineSettings, learners: Mapping[str, Learner] = {}) -> Engine:
    """An engine with ONLY_SHARD, which is thus the model. `learners` replace empty ones."""
    engine = Engine(settings)
    for name, view in engine.views.items():
        view.learner = learners.get(name, view.learner)
        view.reader.keep_kinds(view.learner.statistics.keys)
        engine.shard(ONLY_SHARD).parts[name] = Part(view.learner, engine.vocabulary)
    return engine


def open_saved(saved: SavedModels, name: str | None = None, limits: Limits | None = None) -> Engine:
    """An engine that predicts by one of a file's models, by default its champion.

    A challenger has learned from the champion's windows, so those keep the champion's `per`.
    """
    first, champion = next(iter(saved.models.items()))
    name, chosen = name or first, saved.choose(name)
    events, models = EventSettings.stored(saved.events), {name: chosen.settings}
    if any(each.by for each in events.derived.values()):
        models[first] = champion.settings  # It stays empty, but has the tenants read.
    settings = EngineSettings(events, models=models, limits=limits or Limits())
    engine = alone(settings, {name: chosen.learner()})
    engine.deriver.keep_windows_per(champion.settings.per)
    if chosen.tenants and name in engine.tenants:
        engine.views[name].reader.keep_kinds(chosen.keys)
        part = engine.shard(ONLY_SHARD).parts[name].tenants
        engine.tenants[name].note_change(
            ONLY_SHARD, part.overwrite(chosen.tenants, chosen.settings.half_life)
        )
    return engine
