"""Where a replay met drift, as marks along its scored predictions."""

from typing import NamedTuple

from stream_nb.engine import Outcome
from stream_nb.evaluation.drift import ErrorDrift, FeatureDrift

MOST_MARKS = 1000


class Mark(NamedTuple):
    """Drift that was noticed at the `scored`-th prediction: in a feature, or else in the errors."""

    scored: int
    feature: str | None
    description: str


class DriftMarks:
    """Watches the champion's errors and the features that it reads."""

    def __init__(self) -> None:
        self._errors, self._features = ErrorDrift(), FeatureDrift()
        self._events = self._scored = 0
        self._rises: list[Mark] = []
        self._shifts: list[Mark] = []

    def add(self, outcome: Outcome, scored: int) -> None:
        """Take an outcome, after which this many predictions have been scored."""
        for at, _, before, after in self._errors.update(outcome.scored[outcome.model]):
            self._rises.append(Mark(at, None, f"errors rose from {before:.0%} to {after:.0%}"))
        for at, feature, _ in self._features.update(outcome.batch, outcome.rows):
            # Events and labels keep roughly in step within a batch.
            passed = (at - self._events) * (scored - self._scored) // len(outcome.rows)
            self._shifts.append(Mark(self._scored + passed, feature, f"{feature} shifted"))
        del self._rises[MOST_MARKS:], self._shifts[MOST_MARKS:]
        self._events, self._scored = self._events + len(outcome.rows), scored

    def marks(self) -> list[Mark]:
        """The first thousand of each kind, in order."""
        return sorted(self._rises + self._shifts, key=lambda mark: mark.scored)
