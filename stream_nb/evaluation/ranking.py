"""How well one class's probability ranks its events above the others."""

import numpy as np

from stream_nb.model.arrays import Flags, Floats, Indexes

EXACT = 500_000
"""Past this many predictions they are counted in bins, so that memory stays flat."""
BINS = 1 << 16
REACH = 7.5
"""The inverse hyperbolic sine of the widest log odds that a float can hold."""


class Ranking:
    """ROC AUC and average precision, as scikit-learn defines them."""

    def __init__(self) -> None:
        self._parts: list[tuple[Floats, Flags]] = []
        self._size = 0
        self._bins = np.zeros(0, np.int64)

    def add(self, probabilities: Floats, hits: Flags) -> None:
        """Take the class's probability for some events, and whether each is of that class."""
        self._parts.append((probabilities.copy(), hits))
        self._size += len(hits)
        if self._size > EXACT:
            self._bins = self._bins if len(self._bins) else np.zeros(2 * BINS, np.int64)
            for shares, flags in self._parts:
                self._bins += np.bincount(2 * _bin(shares) + flags, minlength=2 * BINS)
            self._parts.clear()

    def areas(self) -> tuple[float, float] | None:
        """ROC AUC and average precision, if there were events both in and out of the class."""
        counts = self._bins
        if self._parts:
            shares, hits = map(np.concatenate, zip(*self._parts, strict=True))
            levels, level = np.unique(shares, return_inverse=True)
            counts = np.bincount(2 * level + hits, minlength=2 * len(levels))
        return areas(counts)


def areas(counts: Indexes) -> tuple[float, float] | None:
    """ROC AUC and average precision, given the events out of a class and in it at rising scores."""
    others, own = counts.reshape(-1, 2)[::-1].T.astype(np.float64)
    if not (own.any() and others.any()):
        return None
    found = own.cumsum()
    roc_auc = others @ (found - own / 2) / (own.sum() * others.sum())
    precisions = found / np.maximum(found + others.cumsum(), 1)
    return float(roc_auc), float(own @ precisions / own.sum())


def _bin(probabilities: Floats) -> Indexes:
    with np.errstate(divide="ignore"):
        place: Floats = np.arcsinh(np.log(probabilities / np.maximum(1 - probabilities, 0)))
    return np.asarray((place.clip(-REACH, REACH) / REACH + 1) * (BINS - 1) / 2, np.int64)
