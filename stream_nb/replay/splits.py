"""Which rows are tested when: seeded splits that keep each class's share."""

import math

import numpy as np

from stream_nb.errors import UserError
from stream_nb.evaluation.scores import Baselines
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


def baselines(labels: Classes, classes: list[str], assigned: Classes, tested: Flags) -> Baselines:
    """On the tested rows: the commonest class of their training rows, and the previous label."""
    if not tested.any():
        return Baselines(None, None)
    totals, by_name = np.bincount(labels, minlength=len(classes)), np.argsort(classes)
    hits = 0
    for fold in range(assigned.max() + 1):
        inside = assigned == fold
        training = totals - np.bincount(labels[inside], minlength=len(classes))
        hits += int((labels[inside & tested] == by_name[training[by_name].argmax()]).sum())
    repeats = np.count_nonzero((labels[1:] == labels[:-1]) & tested[1:])
    return Baselines(float(hits / tested.sum()), float(repeats / tested.sum()))


def _shuffled_by_class(labels: Classes, seed: int) -> Indexes:
    order: Indexes = np.arange(len(labels), dtype=np.min_scalar_type(len(labels)))
    np.random.default_rng(seed).shuffle(order)
    return order[np.argsort(labels[order], kind="stable")]
