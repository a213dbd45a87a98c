"""AUC and average precision for a service: histograms of scores, which add up over shards."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_nb.evaluation.ranking import areas
from stream_nb.model.arrays import Classes, Floats, Indexes
from stream_nb.model.compiled import loop

MOST_CLASSES = 8
FINE, COARSE = 160, 95
BINS = 2 * (FINE + COARSE) + 1
"""Odds have 8 bins to a doubling up to a million to one either way, and beyond that wider ones."""
_STEPS = np.arange(2**14) - 1023 * 8
_DISTANCES = abs(_STEPS).clip(0, FINE) + ((abs(_STEPS) - FINE) // 16).clip(0, COARSE)
_BIN_OF_ODDS = (FINE + COARSE + np.sign(_STEPS) * _DISTANCES).astype(np.uint16)
"""By a float's exponent and the three bits after it, which count steps from even odds."""


class Areas(NamedTuple):
    """How well a class's probability ranks its events above the others."""

    roc_auc: float
    average_precision: float


class ScoreCounts:
    """For each of a board's first classes: by bin, the events out of the class and in it."""

    def __init__(self) -> None:
        self.counts = np.zeros((0, BINS, 2), np.int64)
        self._stored = self.counts

    def add(
        self, probabilities: Floats, truth: Classes, predicted: Classes, number: Classes
    ) -> None:
        """Count the rows that have a prediction. `number` has the board's for each column."""
        self._reserve(int(number.max(initial=-1)) + 1)
        _count(self.counts, probabilities, truth, predicted, number)
        if absent := set(range(len(self.counts))).difference(number.tolist()):
            self.counts[list(absent), 0, 0] += np.count_nonzero(predicted >= 0)

    def copy(self) -> ScoreCounts:
        """Independent counts."""
        twin = ScoreCounts()
        twin.counts, twin._stored = self.counts.copy(), self._stored
        return twin

    def dump(self, whole: bool) -> bytes:
        """Places and their counts: all, or those that changed since the last dump."""
        places = np.flatnonzero(self.counts if whole else self.counts != self._stored)
        self._stored = self.counts.copy()
        return np.concatenate([places, self.counts.take(places)]).astype("<i8").tobytes()

    @staticmethod
    def parse(data: bytes) -> Indexes:
        """A dump's places and counts. Raises ValueError if they are impossible."""
        parsed = np.frombuffer(data, "<i8").reshape(2, -1)
        if (parsed < 0).any() or (parsed[0] >= MOST_CLASSES * BINS * 2).any():
            raise ValueError("their histograms are impossible")
        return parsed

    def apply(self, parsed: Indexes) -> None:
        """Follow another's dump."""
        known = len(self.counts)
        self._reserve(int(parsed[0].max(initial=-1)) // (2 * BINS) + 1)
        self.counts[known:] = 0
        self.counts.put(parsed[0], parsed[1])
        self._stored = self.counts.copy()

    def _reserve(self, classes: int) -> None:
        if (more := min(classes, MOST_CLASSES) - len(self.counts)) > 0:
            wider = (0, more), (0, 0), (0, 0)
            events = self.counts[:1].sum()  # To which the new classes gave no probability.
            self.counts, self._stored = np.pad(self.counts, wider), np.pad(self._stored, wider)
            self.counts[-more:, 0, 0] = events


def pool_areas(shards: Iterable[tuple[Sequence[str], ScoreCounts]]) -> dict[str, Areas]:
    """Each class's areas, where it has events both in it and out of it."""
    totals: dict[str, Any] = {}
    for names, own in shards:
        for name, counts in zip(names, own.counts, strict=False):
            totals[name] = totals.get(name, 0) + counts
    return {name: Areas(*both) for name in sorted(totals) if (both := areas(totals[name]))}


@loop
def _count(
    counts: Indexes, probabilities: Floats, truth: Classes, predicted: Classes, number: Classes
) -> None:
    for column in range(len(number)):
        for row in range(len(truth) if number[column] < len(counts) else 0):
            probability = probabilities[row, column]
            bits: Any = np.float64(probability / max(1 - probability, 1e-17)).view(np.uint64)
            at = _BIN_OF_ODDS[bits << np.uint64(1) >> np.uint64(50)]
            counts[number[column], at, np.uint64(truth[row] == column)] += predicted[row] >= 0
