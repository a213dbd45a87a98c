"""All shards that an engine knows, its own and its peers', and the models that they merge into."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial

from msgspec.msgpack import encode as pack

from stream_nb.engine.models.compatibility import (
    changed_fields,
    changed_settings,
    needed_settings,
    require_derived,
)
from stream_nb.engine.models.view import View
from stream_nb.engine.shards.format_1 import open_shard
from stream_nb.engine.shards.shard import MODEL, Part, Shard, StoredModel
from stream_nb.engine.tenants.part import TenantPart, without_scores
from stream_nb.engine.tenants.view import TenantView
from stream_nb.errors import DamagedError, MisfitError, UserError
from stream_nb.features.reader import Reader
from stream_nb.model.kinds import new_learner
from stream_nb.model.learner import Learner
from stream_nb.model.saved import SavedModel, SavedModels
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.model.tenants.vocabulary import Vocabulary
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings
from stream_nb.values import class_name


class Shards:
    """Stores, restores and merges. Shards have any names that the caller likes."""

    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.changes: set[str] = set()
        """In words, how stored models were learned otherwise than the settings now say."""
        self.shards: dict[str, Shard] = {}
        self.views: dict[str, View] = {}
        self.vocabulary = Vocabulary()
        for name, model in settings.models.items():
            readers = (view.reader for view in self.views.values())
            same = next((r for r in readers if _reads_alike(r.rules.model, model)), None)
            thresholds = {class_name(c) or "": bar for c, bar in model.thresholds.items()}
            reader = same or Reader(settings.events, model, settings.limits)
            rates = {class_name(c) or "": rate for c, rate in model.flag_rate.items()}
            self.views[name] = View(replace(model, thresholds=thresholds, flag_rate=rates), reader)
        self.tenants = {
            name: TenantView(view, self.vocabulary, partial(self._tenant_parts, name))
            for name, view in self.views.items()
            if view.learner.settings.per
        }
        """The tenants of each model that has `per`. Its own view then learns nothing."""

    def shard(self, name: str) -> Shard:
        """A shard, which is empty if it is new."""
        if name not in self.shards:
            self.shards[name] = Shard(self.settings, self.vocabulary)
        return self.shards[name]

    def dump(self, shard: str, whole: bool) -> bytes:
        """A checkpoint of a shard's shared stores, or what changed since its last dump."""
        return self.shard(shard).dump(whole)

    def apply(self, name: str, data: bytes) -> None:
        """Take a shard's dumps in order, starting from any checkpoint.

        After DamagedError or MisfitError the shard is undefined until it is dropped.
        """
        stored = open_shard(data)
        models = stored.models()
        if not (stored.whole or name in self.shards):
            raise DamagedError("the stored state has changes but no checkpoint before them")
        if stored.whole and self.settings.champion not in models:
            self._refuse_unknown_champion(models)
        shard = self.shard(name)
        if stored.whole and (len(shard.join.queue.entries) or not _goes_on(shard, models)):
            self.drop(name)
            shard = self.shard(name)
        for model, part in models.items():
            self._restore(name, model, part)
        for store_name, store in shard.shared.items():
            if not store_name.startswith(MODEL):
                store.restore(stored.stores.get(store_name, {}))

    def drop(self, name: str) -> None:
        """Forget a shard, and all that it has taught the models."""
        if self.shards.pop(name, None):
            for view in self.views.values():
                view.note_loss()
            for tenants in self.tenants.values():
                tenants.note_loss()

    def refresh(self) -> None:
        """Bring the merged models up to date. Whatever uses them does this first."""
        for name, view in self.views.items():
            if view.is_behind:
                view.refresh(self._parts(name))
        for tenants in self.tenants.values():
            tenants.refresh()

    def learned(self, name: str | None = None) -> int:
        """How many events a model has learned, by default the champion, over all its tenants."""
        return sum(part.learned for part in self._parts(name or self.settings.champion).values())

    def classes(self) -> list[str]:
        """Those that the champion knows, or any of its tenants."""
        self.refresh()
        if tenants := self.tenants.get(name := self.settings.champion):
            return tenants.classes
        return self.views[name].learner.statistics.classes

    def tenant(self, tenant: str, name: str | None = None) -> Learner:
        """One tenant's merged model, by default the champion's."""
        name = name or self.settings.champion
        if name not in self.tenants:
            raise UserError(f"the model {name!r} has no tenants, since model.per is not set")
        self.refresh()
        if (learner := self.tenants[name].learner(tenant)) is None:
            raise UserError(f"the model {name!r} has learned nothing of the tenant {tenant!r}")
        return learner

    def model(self, name: str | None = None) -> Learner:
        """A merged model, by default the champion, that goes on changing. Empty with tenants."""
        name = name or self.settings.champion
        return self.views[name].standalone(self._parts(name))

    def export(self) -> SavedModels:
        """The merged models, to save."""
        self.refresh()
        learners = {name: self.model(name) for name in self.views}
        tenants = {name: view.export() for name, view in self.tenants.items()}
        models = {
            name: SavedModel(
                self.views[name].saved_settings, m.snapshot(), tenants=tenants.get(name)
            )
            for name, m in learners.items()
        }
        return SavedModels(models, asdict(self.settings.events) | {"decoder": None, "schema": None})

    def install(self, name: str, saved: SavedModels) -> None:
        """Give saved models to a shard that has none. The champion falls back on the first."""
        self.shard(name)
        require_derived(EventSettings.stored(saved.events), self.settings.events)
        models = {self.settings.champion: next(iter(saved.models.values())), **saved.models}
        for model in self.views.keys() & models.keys():
            its, rules = models[model], self.views[model].reader.rules
            scores = self.shards[name].parts[model].scoreboard.dump(True)
            stored = StoredModel(
                its.settings, its.snapshot, scores, {}, its.tenants and without_scores(its.tenants)
            )
            if misfits := changed_fields(model, its.settings, stored.keys, rules):
                raise MisfitError(
                    f"{misfits[0]}; it needs {needed_settings(its.settings, rules.model)}"
                )
            if bool(its.settings.per) != bool(rules.model.per):
                raise MisfitError(f'the saved model {model!r} needs per = "{its.settings.per}"')
            self._restore(name, model, stored)

    def _parts(self, model: str) -> dict[str, Part]:
        return {name: shard.parts[model] for name, shard in self.shards.items()}

    def _tenant_parts(self, model: str) -> dict[str, TenantPart]:
        return {name: part.tenants for name, part in self._parts(model).items()}

    def _restore(self, shard: str, model: str, stored: StoredModel) -> None:
        parts, view = self.shards[shard].parts, self.views.get(model)
        if view is None:
            parts.setdefault(model, Part(new_learner(stored.settings), self.vocabulary))
        elif pack(stored.settings) != pack(view.reader.rules.model) and stored.keys:
            self.changes |= changed_settings(model, stored.settings, stored.keys, view.reader.rules)
        if view:
            view.reader.keep_kinds(stored.keys)
        slots, tenants = parts[model].take(stored)
        if slots is not None and view:
            view.note_change(shard, slots)
        if tenants and model in self.tenants:
            self.tenants[model].note_change(shard, tenants)

    def _refuse_unknown_champion(self, models: Mapping[str, StoredModel]) -> None:
        if any(model.snapshot.learned or model.tenants for model in models.values()):
            names = ", ".join(map(repr, models))
            raise MisfitError(
                f"the settings name the model {self.settings.champion!r}, but the state holds "
                f"{names}; add a new model as a challenger first"
            )


def _goes_on(shard: Shard, models: Mapping[str, StoredModel]) -> bool:
    """Whether a checkpoint can simply overwrite a shard, since it has all of its slots."""
    for name, part in shard.parts.items():
        statistics = part.learner.statistics
        if len(part.tenants.numbers):
            return False
        if name not in models:
            if statistics.learned:
                return False
            continue
        snapshot, keys = models[name].snapshot, statistics.keys[PRIOR_SLOT:]
        same_classes = snapshot.classes[: len(statistics.classes)] == statistics.classes
        if statistics.clock > snapshot.clock and statistics.learned:
            return False
        if not (same_classes and snapshot.keys[: len(keys)] == keys):
            return False
    return True


def _reads_alike(one: ModelSettings, other: ModelSettings) -> bool:
    reading = ("categorical", "text", "counts", "bins", "default_kind", "include", "ignore", "per")
    return all(getattr(one, name) == getattr(other, name) for name in reading)
