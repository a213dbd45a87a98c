"""What one shard has taught a model's tenants, and how their predictions have fared there."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.engine.models.learner_store import LearnerStore
from stream_nb.evaluation.tenant_scores import TenantScores
from stream_nb.model.arrays import Classes, Codes, Indexes
from stream_nb.model.budget import Budget
from stream_nb.model.kinds import new_learner
from stream_nb.model.learner import Learner
from stream_nb.model.statistics import grown
from stream_nb.model.tenants.conversion import as_pooled, as_snapshot
from stream_nb.model.tenants.merging import Places
from stream_nb.model.tenants.pool import Pool
from stream_nb.model.tenants.stored import StoredTenants
from stream_nb.model.tenants.vocabulary import Vocabulary
from stream_nb.settings.model import ModelSettings


class Overwritten(NamedTuple):
    """What a restore has changed: places in the pool, and the slots of separate learners."""

    places: list[Places]
    slots: dict[int, Codes]


class TenantPart:
    """Plain models are in one `pool`. Adaptive ones are `separate`. Tenants go by their numbers."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self.settings, self.names = settings, vocabulary.tenants
        self.pool = Pool(settings, vocabulary)
        self.separate: dict[int, LearnerStore] = {}
        self.scores = TenantScores()
        self.budgets: dict[int, dict[str, Budget]] = {}
        self.pages: list[Classes] = []
        """The tenants of a checkpoint that takes several dumps, the next page last."""
        self._touched = np.zeros(0, np.bool_)

    @property
    def is_pooled(self) -> bool:
        """Whether the models are in the pool."""
        return self.settings.kind == "plain"

    @property
    def learned(self) -> Indexes:
        """How many events each tenant has taught here."""
        learned = self.pool.learned.copy()
        learned[list(self.separate)] = [
            s.learner.statistics.learned for s in self.separate.values()
        ]
        return learned

    @property
    def numbers(self) -> Classes:
        """The tenants of which anything is kept."""
        kept = self.learned > 0
        kept[list(self.budgets)] = True
        return np.flatnonzero(kept).astype(np.int32)

    @property
    def nbytes(self) -> int:
        """About how much memory the models take."""
        return self.pool.nbytes + sum(s.learner.statistics.nbytes for s in self.separate.values())

    def store(self, number: int) -> LearnerStore:
        """A tenant's separate learner, which is empty if it is new."""
        if number not in self.separate:
            self.separate[number] = LearnerStore(new_learner(self.settings))
        return self.separate[number]

    def learner(self, number: int) -> Learner:
        """A tenant's model: its separate learner, or a copy from the pool."""
        if number in self.separate:
            return self.separate[number].learner
        return unpooled(self.pool, number)

    def touch(self, numbers: Classes) -> None:
        """Note tenants that the next changes must hold."""
        self._touched = grown(self._touched, len(self.names.texts))
        self._touched[numbers] = True

    def paginate(self, size: int) -> None:
        """Have the next dumps hold all tenants, about `size` bytes in each."""
        sizes, numbers = self.pool.sizes, self.numbers
        sizes[list(self.separate)] = [s.learner.statistics.nbytes for s in self.separate.values()]
        pages = np.split(numbers, np.flatnonzero(np.diff(sizes[numbers].cumsum() // size)) + 1)
        self.pages = [page for page in reversed(pages) if len(page)]

    def dump(self, whole: bool) -> StoredTenants | None:
        """The next page, or else all tenants, or what changed since the last dump."""
        if self.pages:
            numbers, whole = self.pages.pop(), True
        else:
            numbers = self.numbers if whole else np.flatnonzero(self._touched).astype(np.int32)
        self._touched[:] = False
        if not len(numbers):
            return None
        names, pooled = self.names.texts, numbers[self.pool.learned[numbers] > 0]
        listed = numbers.tolist() if self.separate or self.budgets else []
        return StoredTenants(
            self.names.name(numbers),
            self.scores.dump(numbers),
            self.pool.snapshot(pooled, whole) if len(pooled) else None,
            {names[n]: self.separate[n].snapshot(whole) for n in listed if n in self.separate},
            {names[n]: self.budgets[n] for n in listed if n in self.budgets},
        )

    def overwrite(self, stored: StoredTenants, half_life: float | None) -> Overwritten:
        """Take a dump of either kind of model. Its separate learners have this half-life."""
        changed = Overwritten([], {})
        self.scores.restore(self.names.add(stored.names), stored.scores)
        self.budgets |= zip(
            self.names.add(list(stored.budgets)).tolist(), stored.budgets.values(), strict=True
        )
        snapshots = {name: (snapshot, half_life) for name, snapshot in stored.separate.items()}
        if stored.pooled and self.is_pooled:
            changed.places.append(self.pool.restore(stored.pooled))
        elif stored.pooled:  # The changes make sense only on top of what came before.
            numbers = self.names.add(stored.pooled.tenants).tolist()
            for number in filter(self.separate.__contains__, numbers):
                self.pool.restore(as_pooled(self.names.texts[number], self.learner(number)))
            self.pool.restore(stored.pooled)
            for name, number in zip(stored.pooled.tenants, numbers, strict=True):
                snapshots[name] = as_snapshot(self.pool.whole(number))
                self.pool.remove(number)
        for name, number in zip(snapshots, self.names.add(list(snapshots)).tolist(), strict=True):
            store = LearnerStore(self.learner(number)) if self.is_pooled else self.store(number)
            if (slots := store.overwrite(*snapshots[name])) is None:
                continue
            if self.is_pooled:
                changed.places.append(self.pool.restore(as_pooled(name, store.learner)))
            else:
                changed.slots[number] = slots
        return changed


def unpooled(pool: Pool, number: int) -> Learner:
    """A copy of one of a pool's models."""
    store = LearnerStore(new_learner(pool.settings))
    if pool.learned[number]:
        store.overwrite(*as_snapshot(pool.whole(number)))
    return store.learner


def without_scores(stored: StoredTenants) -> StoredTenants:
    """The models, for a service whose record is its own."""
    return replace(stored, scores=bytes(len(stored.scores)))
