"""Where along its scored predictions a replay met drift."""

import numpy as np

from stream_nb.engine import Outcome
from stream_nb.evaluation.drift import ErrorDrift, FeatureDrift
from stream_nb.evaluation.scores import Scores
from stream_nb.report.findings import DriftPoint

MOST_POINTS = 1000


class DriftPoints:
    """Watches the champion's errors and the features that it reads."""

    def __init__(self) -> None:
        self._errors, self._features = ErrorDrift(), FeatureDrift()
        self._events = self._labels = 0
        self._rises: list[DriftPoint] = []
        self._shifts: list[tuple[int, str]] = []

    def add(self, outcome: Outcome) -> None:
        """Take the next outcome."""
        scored, learned = outcome.scored[outcome.model], outcome.learned
        earlier, self._labels = self._labels, self._labels + len(scored.truth)
        if scored.tenants is not None:  # Each prediction tells only what its own tenant had taught.
            learned = np.linspace(earlier, self._labels, len(learned), False, dtype=np.int64)
        for at, _, before, after in self._errors.update(scored):
            words = f"errors rose from {before:.0%} to {after:.0%}"
            self._rises.append(DriftPoint(at, None, words))
        for at, feature, _ in self._features.update(outcome.batch, outcome.rows):
            self._shifts.append((int(learned[at - self._events - 1]) + 1, feature))
        del self._rises[MOST_POINTS:], self._shifts[MOST_POINTS:]
        self._events += len(outcome.rows)

    def marks(self, scores: Scores) -> list[DriftPoint]:
        """The first thousand of each kind, in order. A shift is placed by the labels before it."""
        share = scores.scored / max(scores.labels, 1)
        shifts = [DriftPoint(round(n * share), name, f"{name} shifted") for n, name in self._shifts]
        return sorted(self._rises + shifts, key=lambda point: point.scored)
