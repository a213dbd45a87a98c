"""A shard: all that one partition has taught, as a set of stores."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import msgspec
import numpy as np

from stream_nb.engine.cache import Cache
from stream_nb.engine.join.join import Join
from stream_nb.engine.stores import Change, Counts, Store, pack, unpack
from stream_nb.evaluation.scoreboard import Scoreboard
from stream_nb.model.arrays import Codes, Indexes, distinct
from stream_nb.model.budget import Budget
from stream_nb.model.kinds import new_learner
from stream_nb.model.learner import Learner
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT, TOKEN, UNKNOWN_SLOT
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.model import ModelSettings

MODEL = "model/"
"""Before a model's name, the name of its store."""


class StoredShard(msgspec.Struct):
    """Each store's records: a checkpoint if `whole`, otherwise what changed since the last."""

    version: Literal[2]
    whole: bool
    stores: dict[str, dict[str, bytes]]

    def models(self) -> dict[str, "StoredModel"]:
        """What it holds of each named model."""
        stores = ((name, each) for name, each in self.stores.items() if name.startswith(MODEL))
        return {name.removeprefix(MODEL): StoredModel.of(records) for name, records in stores}


class StoredModel(msgspec.Struct):
    """One named model's part of a shard."""

    settings: ModelSettings
    snapshot: Snapshot
    scores: bytes
    budgets: dict[str, Budget] = {}

    @classmethod
    def of(cls, records: Mapping[str, bytes]) -> "StoredModel":
        """Read a part's records."""
        return unpack(records.get("part"), cls)


class Part:
    """A store of one model's statistics and scores on one shard."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.scoreboard = Scoreboard()
        self.budgets: dict[str, Budget] = {}
        self._touched: list[Codes] = []
        self._stored_empty = True
        """A part's first lessons may bring what it inherits, in slots that no batch touched."""
        self._half_life = learner.settings.half_life
        """That of the last stored changes, by which weights fade until another takes over."""
        self.pages: list[range] = []
        """The slots of a checkpoint that takes several dumps, the next page last."""

    def paginate(self, size: int) -> None:
        """Have the next dumps hold the slots in order, about `size` bytes in each."""
        self.learner.begin_checkpoint()
        statistics = self.learner.statistics
        slots = range(PRIOR_SLOT, len(statistics.keys))
        step = max(len(slots) * size // statistics.nbytes, 1)
        self.pages = [slots[start : start + step] for start in range(0, len(slots), step)][::-1]

    def touch(self, slots: Codes) -> None:
        """Note slots that the next changes must hold."""
        self._touched.append(slots)
        if len(self._touched) > 64:
            self._touched = [distinct(np.concatenate(self._touched))]

    def changes(self, whole: bool) -> Iterable[Change]:
        if self.pages:
            snapshot = self.learner.snapshot(np.array(self.pages.pop()))
        else:
            everything = whole or self._stored_empty
            snapshot = self.learner.snapshot(None if everything else self._changed_slots())
        self._stored_empty = not snapshot.learned
        self._touched.clear()
        stored = StoredModel(
            self.learner.settings, snapshot, self.scoreboard.dump(whole), self.budgets
        )
        return [("part", pack(stored))]

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.overwrite(StoredModel.of(records))

    def overwrite(self, stored: StoredModel) -> Codes | None:
        """Take stored changes, and return the slots that they hold, if any."""
        self.scoreboard.apply(stored.scores)
        self.budgets = stored.budgets
        self._stored_empty &= not stored.snapshot.learned
        if not stored.snapshot.learned:
            return None
        statistics, half_life = self.learner.statistics, stored.settings.half_life
        before, self._half_life = self._half_life, half_life
        if before == half_life == self.learner.settings.half_life:
            return self.learner.restore(stored.snapshot)
        statistics.settle(before)
        self.learner.restore(stored.snapshot)
        if half_life != self.learner.settings.half_life:
            statistics.settle(half_life)
        return np.arange(PRIOR_SLOT, len(statistics.keys), dtype=np.uint32)

    def _changed_slots(self) -> Indexes:
        entries = self.learner.statistics.state.entries
        slots = np.concatenate([[UNKNOWN_SLOT, PRIOR_SLOT], *self._touched])
        groups = entries["link"][slots[entries["role"][slots] == TOKEN]]
        return distinct(np.concatenate([slots, groups]))[PRIOR_SLOT:]


class Shard:
    """Its `shared` stores are followed by every worker. Its `owned` ones only its owner reads.

    `counts` has events by outcome, and `dead_letters` by reason. `parts` also keeps the stored
    models that the settings no longer name, so that taking a challenger out and putting it back
    loses nothing.
    """

    def __init__(self, settings: EngineSettings) -> None:
        self.parts = {name: Part(new_learner(model)) for name, model in settings.models.items()}
        self.counts, self.dead_letters = Counts(), Counts()
        self.cache = Cache()
        """The latest value of each key of the owned stores that they don't hold in memory."""
        self.join = Join(settings.labels, self.cache)

    @property
    def scoreboards(self) -> Mapping[str, Scoreboard]:
        """Each model's record on this shard."""
        return {name: part.scoreboard for name, part in self.parts.items()}

    @property
    def shared(self) -> dict[str, Store]:
        """The stores of the state topic, by name."""
        models = {MODEL + name: part for name, part in self.parts.items()}
        return {
            **models,
            "counts": self.counts,
            "dead letters": self.dead_letters,
            "join": self.join,
        }

    @property
    def owned(self) -> list[Store]:
        """The stores of the waiting topic. Each has keys of its own there."""
        return [self.join.blocks]

    @property
    def model_bytes(self) -> int:
        """About how much memory its parts of the models take."""
        return sum(part.learner.statistics.nbytes for part in self.parts.values())

    @property
    def has_pages(self) -> bool:
        """Whether a checkpoint goes on in the next dump."""
        return any(part.pages for part in self.parts.values())

    def paginate(self, size: int) -> None:
        """Spread the next checkpoint over dumps of about `size` bytes. Learn nothing meanwhile."""
        for part in self.parts.values():
            part.paginate(size // len(self.parts))

    def changes(self, whole: bool) -> tuple[bytes, Iterator[Change]]:
        """What a commit writes: to the state topic, and to the waiting topic."""
        owned = [store.changes(whole) for store in self.owned]
        return self.dump(whole), (change for changes in owned for change in changes)

    def dump(self, whole: bool) -> bytes:
        """A checkpoint of the shared stores, or what changed in them since the last dump."""
        stores = {name: dict(store.changes(whole)) for name, store in self.shared.items()}
        return pack({"version": 2, "whole": whole, "stores": stores})
