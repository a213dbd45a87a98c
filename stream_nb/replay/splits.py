"""Which rows are tested when: seeded splits that keep each class's share."""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_nb.errors import UserError
from stream_nb.model.arrays import Classes, Flags, Indexes

TRAINING_ONLY = -1


def into_folds(labels: Classes, folds: int, seed: int) -> Classes:
    """Each row's fold. Folds differ by one row at most, in all and in each class.

    >>> labels = np.int32([0, 0, 0, 0, 1, 1])
    >>> labels[into_folds(labels, folds=2, seed=0) == 0].tolist()
    [0, 0, 1]
    """
    if folds > len(labels):
        raise UserError(f"--folds {folds} needs as many labelled rows, and there are {len(labels)}")
    assigned = np.empty(len(labels), np.int32)
    assigned[_shuffled_by_class(labels, seed)] = np.arange(len(labels), dtype=np.int32) % folds
    return assigned


def held_out(labels: Classes, share: float, seed: int) -> Classes:
    """Fold 0 for this share of the rows, rounded up, and TRAINING_ONLY for the rest."""
    size, count = len(labels), math.ceil(round(share * len(labels), 6))
    if not 0 < count < size:
        raise UserError(
            f"--holdout {share} of {size} labelled rows leaves none to learn or to test"
        )
    assigned = np.full(size, TRAINING_ONLY, np.int32)
    assigned[_shuffled_by_class(labels, seed)[(2 * np.arange(count) + 1) * size // (2 * count)]] = 0
    return assigned


class Strata(NamedTuple):
    """Rows by their class, or by their tenant and class. Strata are numbered in that order.

    `tenants` has each stratum's tenant, which is 0 where there are none.
    """

    rows: Classes
    tenants: Classes

    @classmethod
    def of(cls, labels: Classes, tenants: Classes | None) -> Self:
        """From each row's class and tenant."""
        if tenants is None:
            return cls(labels, np.zeros(labels.max() + 1, np.int32))
        pairs, rows = np.unique(tenants.astype(np.int64) << 32 | labels, return_inverse=True)
        return cls(rows.astype(np.int32), (pairs >> 32).astype(np.int32))

    def in_majority(self, training: Flags) -> Flags:
        """Whether each row has the commonest class of its tenant's training rows."""
        counts = np.bincount(self.rows[training], minlength=len(self.tenants))
        commonest = np.zeros(len(counts), np.bool_)
        firsts = np.diff(self.tenants, prepend=-1) > 0
        commonest[np.lexsort((-counts, self.tenants))[firsts]] = True
        return commonest[self.rows]

    def repeats(self) -> Flags:
        """Whether each row has the class of its tenant's previous one."""
        order = np.argsort(self.tenants[self.rows], kind="stable") if self.tenants.any() else ...
        repeats = np.empty(len(self.rows), np.bool_)
        repeats[order] = np.diff(self.rows[order], prepend=np.int32(-1)) == 0
        return repeats


def _shuffled_by_class(labels: Classes, seed: int) -> Indexes:
    order: Indexes = np.arange(len(labels), dtype=np.min_scalar_type(len(labels)))
    np.random.default_rng(seed).shuffle(order)
    return order[np.argsort(labels[order], kind="stable")]
