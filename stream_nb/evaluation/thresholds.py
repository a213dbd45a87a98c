"""What each threshold on a class's probability would flag, and how true that probability is.

>>> counts = Thresholds()
>>> counts.add(np.array([[0.6, 0.4], [0.75, 0.25], [1.0, 0.0]]), np.int32([1, 0, 0]))
>>> [(row.threshold, row.precision) for row in counts.table(1)]
[(0.0, 0.3333333333333333), (0.2, 0.5), (0.3, 1.0)]
"""

from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import Classes, Floats, Indexes
from stream_nb.model.compiled import loop

THRESHOLDS = np.array([0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999])
MOST_CLASSES = 20
UNIT = 2**30
"""Probabilities are added up in whole parts of this, so that batching changes no sum."""


class Threshold(NamedTuple):
    """What one threshold would flag. The first shares are of the events at or above the threshold.

    `said` and `observed` are the mean probability and the class's share among the `events` that
    lie between this threshold and the next.
    """

    threshold: float
    flagged: float
    precision: float
    recall: float | None
    events: int
    said: float
    observed: float


class Thresholds:
    """Counts by class and by the highest threshold reached: events, hits and probability."""

    def __init__(self) -> None:
        self._counts = np.zeros((MOST_CLASSES, len(THRESHOLDS), 3), np.int64)

    def add(self, probabilities: Floats, truth: Classes) -> None:
        """Count predictions beside their labels. Classes keep their columns."""
        if probabilities.shape[1] <= MOST_CLASSES:
            _count(self._counts, np.ascontiguousarray(probabilities), truth.astype(np.int32))
            self._counts[probabilities.shape[1] :, 0, 0] += len(truth)  # Classes yet to come.

    def table(self, column: int) -> tuple[Threshold, ...]:
        """A row for each threshold that flags other events than the next does."""
        events, hits, said = self._counts[column].T
        flagged, found = events[::-1].cumsum()[::-1], hits[::-1].cumsum()[::-1]
        return tuple(
            Threshold(
                float(THRESHOLDS[at]),
                float(flagged[at] / flagged[0]),
                float(found[at] / flagged[at]),
                float(found[at] / found[0]) if found[0] else None,
                int(events[at]),
                float(said[at] / UNIT / events[at]),
                float(hits[at] / events[at]),
            )
            for at in np.flatnonzero(events)
        )


@loop
def _count(counts: Indexes, probabilities: Floats, truth: Classes) -> None:
    for row in range(len(truth)):
        for column, probability in enumerate(probabilities[row]):
            at = -1
            for threshold in THRESHOLDS:
                at += probability >= threshold
            counts[column, at, 0] += 1
            counts[column, at, 1] += truth[row] == column
            counts[column, at, 2] += int(probability * UNIT)
