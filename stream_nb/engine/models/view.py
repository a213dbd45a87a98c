"""A view: one named model as the merge of its shards."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stream_nb.engine.models.compatibility import with_room_freed
from stream_nb.engine.models.flagging import busiest
from stream_nb.engine.models.learner_store import LearnerStore
from stream_nb.features.reader import Reader
from stream_nb.model.arrays import Codes
from stream_nb.model.budget import Budget
from stream_nb.model.kinds import new_learner
from stream_nb.model.learner import Learner
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.settings.model import Limits, ModelSettings


class View:
    """One named model, merged from all shards.

    It learns each of this engine's events as the event's shard does.

    When a shard changes in any other way, the slots that changed are merged anew from all shards.
    Nothing is ever subtracted, so no error builds up.
    """

    def __init__(self, settings: ModelSettings, reader: Reader) -> None:
        self.learner, self.reader = new_learner(settings), reader
        self._slots: dict[str, Codes] = {}
        """Where each slot of each shard is here."""
        self._changed: dict[str, list[Codes]] = {}
        self._obsolete = self._postponed = False
        self._limits: tuple[object, Limits] = None, reader.rules.limits
        self.budgets: Mapping[str, Budget] = {}
        """Those of the shard that has predicted most, for predictions that belong to none."""

    @property
    def saved_settings(self) -> ModelSettings:
        """The settings, with each flag rate as the threshold that it has come to."""
        settings = self.learner.settings
        rates = settings.flag_rate.items()
        now = {name: self.budgets.get(name, Budget()).threshold(rate) for name, rate in rates}
        if settings.per:  # Each tenant's budgets are saved as they are.
            return settings
        return replace(settings, thresholds={**settings.thresholds, **now}, flag_rate={})

    @property
    def limits(self) -> Limits:
        """How far the model may grow."""
        statistics, rules = self.learner.statistics, self.reader.rules
        shape = id(statistics), statistics.features, len(statistics.classes)
        if self._limits[0] != shape:
            self._limits = shape, with_room_freed(rules.limits, statistics, rules)
        return self._limits[1]

    @property
    def is_behind(self) -> bool:
        """Whether a refresh is due."""
        return self._obsolete or bool(self._changed)

    def note_change(self, shard: str, slots: Codes) -> None:
        """Some of a shard's slots have been overwritten."""
        self._changed.setdefault(shard, []).append(slots)

    def note_loss(self) -> None:
        """A shard has gone, or has gone back in time."""
        self._obsolete = True

    def refresh(self, parts: Mapping[str, LearnerStore]) -> None:
        """Catch up with the changes that were noted."""
        if not self.is_behind:
            return
        if self._obsolete:
            self.learner, self._slots = new_learner(self.learner.settings), {}
        merged = self.learner.statistics
        shards = {name: parts[name].learner.statistics for name in sorted(parts)}
        for name, shard in shards.items():
            before = self._slots.get(name, np.empty(0, np.uint32))
            if len(before) < len(shard.keys):
                self._slots[name] = np.append(before, merged.add_keys(shard.keys[len(before) :]))
        wanted = np.full(len(merged.keys), self._obsolete)
        if not self._obsolete:
            wanted[:] = self._postponed
            for name, changes in self._changed.items():
                wanted[self._slots[name][np.concatenate(changes)]] = True
            merged.clear(np.flatnonzero(wanted))
        for name, shard in shards.items():
            merged.merge(shard, self._slots[name], wanted)
        merged.state.head["learned"] = learned = sum(shard.learned for shard in shards.values())
        merged.state.head["clock"] = max(merged.clock, learned)
        self.learner.gather([parts[name].learner for name in shards])
        self._changed, self._obsolete = {}, False
        self._keep_newest_lessons()

    def _keep_newest_lessons(self) -> None:
        """Let the newest lesson be at most one half-life old.

        Workers that learn at the same time date their lessons by clocks that lack each other's
        latest events. With a short half-life, catching up would leave the model all but empty.
        """
        merged, half_life = self.learner.statistics, self.learner.settings.half_life
        stamps = merged.state.entries["stamp"]
        excess = int(merged.clock - stamps[PRIOR_SLOT] - half_life) if half_life else 0
        self._postponed = excess > 0
        if self._postponed:
            stamps[: len(merged.keys)] += excess

    def standalone(self, parts: Mapping[str, LearnerStore]) -> Learner:
        """The merged model, with what does not merge taken from the shard that learned most."""
        self.refresh(parts)
        self.budgets = busiest(parts[name].budgets for name in sorted(parts))
        if parts and (shard := most_learned(parts)) is not self.learner:
            self.learner.adopt(shard)
        return self.learner


def most_learned(parts: Mapping[str, LearnerStore]) -> Learner:
    """The part that has had the most lessons."""
    shards = (parts[name].learner for name in sorted(parts))
    return max(shards, key=lambda shard: shard.statistics.learned)
