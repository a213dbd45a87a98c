"""A shard: all that one partition has taught, and how it is stored."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from stream_nb.engine.join import Join
from stream_nb.engine.waiting import Register, WaitingRoom
from stream_nb.errors import DamagedError
from stream_nb.evaluation.scoreboard import Scoreboard
from stream_nb.model.arrays import Codes, Indexes, distinct
from stream_nb.model.kinds import new_learner
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT, TOKEN, UNKNOWN_SLOT
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.model import ModelSettings


class StoredModel(msgspec.Struct):
    """One named model's part of a shard."""

    settings: ModelSettings
    snapshot: Snapshot
    scores: bytes


class StoredShard(msgspec.Struct):
    """A checkpoint if `whole`, otherwise what changed since the one before."""

    version: Literal[1]
    whole: bool
    models: dict[str, StoredModel]
    counts: dict[str, int]
    dead_letters: dict[str, int]
    waiting: Register

    @classmethod
    def parse(cls, data: bytes) -> "StoredShard":
        """Read what `Shard.dump` wrote."""
        try:
            return msgspec.msgpack.decode(data, type=cls)
        except (ValueError, RecursionError) as error:
            raise DamagedError(f"the stored state is damaged or newer: {error}") from None


class Part:
    """One model's statistics and scores on one shard."""

    def __init__(self, settings: ModelSettings) -> None:
        self.learner = new_learner(settings)
        self.scoreboard = Scoreboard()
        self._touched: list[Codes] = []
        self.stored_empty = True
        """A part's first lessons may bring what it inherits, in slots that no batch touched."""

    def touch(self, slots: Codes) -> None:
        """Note slots that the next dump must hold."""
        self._touched.append(slots)
        if len(self._touched) > 64:
            self._touched = [distinct(np.concatenate(self._touched))]

    def dump(self, whole: bool) -> StoredModel:
        """All of it, or what was touched since the last dump."""
        everything = whole or self.stored_empty
        snapshot = self.learner.snapshot(None if everything else self._changed_slots())
        self.stored_empty = not snapshot.learned
        self._touched.clear()
        return StoredModel(self.learner.settings, snapshot, self.scoreboard.dump(whole))

    def _changed_slots(self) -> Indexes:
        entries = self.learner.statistics.state.entries
        slots = np.concatenate([[UNKNOWN_SLOT, PRIOR_SLOT], *self._touched])
        groups = entries["link"][slots[entries["role"][slots] == TOKEN]]
        return distinct(np.concatenate([slots, groups]))[PRIOR_SLOT:]


class Shard:
    """`counts` has events by outcome, and `dead_letters` by reason.

    `parts` also keeps the stored models that the settings no longer name, so that taking a
    challenger out and putting it back loses nothing.
    """

    def __init__(self, settings: EngineSettings) -> None:
        self.parts = {name: Part(model) for name, model in settings.models.items()}
        self.counts: Counter[str] = Counter()
        self.dead_letters: Counter[str] = Counter()
        self.waiting = WaitingRoom()
        self.join = Join(settings.labels, self.waiting, self.counts)

    @property
    def scoreboards(self) -> Mapping[str, Scoreboard]:
        """Each model's record on this shard."""
        return {name: part.scoreboard for name, part in self.parts.items()}

    def dump(self, whole: bool) -> bytes:
        """A checkpoint, or what changed since the last dump. The waiting room is stored apart."""
        models = {name: part.dump(whole) for name, part in self.parts.items()}
        stored = StoredShard(
            1, whole, models, self.counts, self.dead_letters, self.waiting.register
        )
        return msgspec.msgpack.encode(stored)
