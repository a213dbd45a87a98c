"""One model's performance over a run, in memory that does not grow with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_nb.evaluation.ranking import Ranking
from stream_nb.evaluation.scoreboard import Scoreboard, Scored
from stream_nb.evaluation.scores import Scores
from stream_nb.evaluation.tally import WINDOW
from stream_nb.evaluation.thresholds import MOST_CLASSES, Threshold, Thresholds
from stream_nb.model.arrays import NO_CLASS

MOST_STEPS = 400
CONFIDENCE_BINS = 10
RARE = 0.1
POSITIVE_WORDS = ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"})
"""Pairs of classes of which the second by name is the positive one."""


class Stretch(NamedTuple):
    """The accuracy of the model and the baselines in the window that ends at `scored`."""

    scored: int
    accuracy: float
    majority: float
    repeat: float


class Confidence(NamedTuple):
    """Predictions that were about equally sure: how many, how sure, and how often right."""

    scored: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Performance:
    """A scoreboard's scores, and those that only a whole run gives.

    `roc_auc` and `average_precision` are those of the class `positive`, and None unless there are
    two classes. `folds` has the accuracy of each fold of a cross-validation.
    """

    scores: Scores
    positive: str | None
    roc_auc: float | None
    average_precision: float | None
    calibration: tuple[Confidence, ...]
    rolling: tuple[Stretch, ...]
    window: int
    thresholds: Mapping[str, tuple[Threshold, ...]]
    folds: tuple[float, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        values = self.scores.to_dict() | {
            "positive": self.positive,
            "roc_auc": self.roc_auc,
            "average_precision": self.average_precision,
            "calibration": [level._asdict() for level in self.calibration],
            "thresholds": {
                c: [row._asdict() for row in rows] for c, rows in self.thresholds.items()
            },
        }
        if self.rolling:
            points = [stretch._asdict() for stretch in self.rolling]
            values["rolling_curve"] = {"window": self.window, "points": points}
        else:
            del values["rolling_accuracy"], values["learning_curve"]
        if self.folds:
            mean, deviation = self.spread
            values["folds"] = {"accuracies": self.folds, "mean": mean, "deviation": deviation}
        return values

    @property
    def flagged_class(self) -> str | None:
        """The class that one would set a threshold for: the positive one of two, or a rare one."""
        scores, name = self.scores, self.positive or self.scores.rarest
        if name is None or name not in self.thresholds:
            return None
        return (
            name if self.positive or scores.per_class[name].support < RARE * scores.scored else None
        )

    @property
    def overconfidence(self) -> str | None:
        """How its probabilities overstate, in words, if they clearly do."""
        scored, accuracy = self.scores.scored, self.scores.accuracy or 0
        if scored < 500:
            return None
        sure = sum(level.scored * level.confidence for level in self.calibration) / scored
        if sure > accuracy + 0.05:
            return f"it is {sure:.0%} sure on average, and {accuracy:.0%} right"
        rows = self.thresholds[name] if (name := self.flagged_class) else ()
        likely = [row for row in rows if row.threshold >= 0.1]
        said = sum(row.events * row.said for row in likely)
        found = sum(row.events * row.observed for row in likely)
        if said >= 20 and said > 2 * found:
            return f"where {name!r} gets 10% or more, it expects {said:,.0f} and finds {found:,.0f}"
        return None

    @property
    def spread(self) -> tuple[float, float]:
        """The mean and the standard deviation of the folds' accuracies."""
        return float(np.mean(self.folds)), float(np.std(self.folds))


class Record(Scoreboard):
    """A scoreboard that also notes its totals at even steps, its confidence and its ranking."""

    def __init__(self) -> None:
        super().__init__()
        self._step = 1
        self._running = [(0, 0, 0, 0)]
        self._confidence = np.zeros((3, CONFIDENCE_BINS))
        self._rankings: list[Ranking] = [Ranking(), Ranking()]
        self._thresholds = Thresholds()
        self._columns: list[str] = []

    def add(self, scored: Scored) -> None:
        """Count a batch of labels. Classes keep their columns from one call to the next."""
        answered = np.flatnonzero(scored.predicted != NO_CLASS)
        before, start = self.scored, 0
        while (before + len(answered)) // self._step > MOST_STEPS:
            factor = 5 if self._step < 125 else 2  # Which leads to round thousands.
            self._step, self._running = self._step * factor, self._running[::factor]
        for last in answered[self._step - 1 - before % self._step :: self._step].tolist():
            super().add(scored.select(slice(start, last + 1)))
            self._running.append(self._totals())
            start = last + 1
        super().add(scored.select(slice(start, None)))
        if len(answered):
            self._note(scored if len(answered) == len(scored.truth) else scored.select(answered))

    def performance(self) -> Performance:
        """All figures so far."""
        scores = self.scores()
        positive, areas = None, None
        if len(scores.classes) == 2 == len(self._columns):
            positive = _positive(scores)
            areas = self._rankings[self._columns.index(positive)].areas()
        levels = [
            Confidence(int(count), sure / count, right / count)
            for count, sure, right in self._confidence.T.tolist()
            if count
        ]
        window = max(self._step, min(max(8 * self._step, 20), WINDOW))
        roc_auc, precision = areas or (None, None)
        rolling = self._rolling(window // self._step)
        columns = self._columns if len(self._columns) <= MOST_CLASSES else []
        tables = {name: self._thresholds.table(columns.index(name)) for name in sorted(columns)}
        return Performance(
            scores, positive, roc_auc, precision, tuple(levels), rolling, window, tables
        )

    def _totals(self) -> tuple[int, int, int, int]:
        curve = self._tally.curve
        return self.scored, self.correct, int(curve["majority"].sum()), int(curve["repeat"].sum())

    def _note(self, scored: Scored) -> None:
        classes, truth, predicted, probabilities, *_ = scored
        sure = np.take_along_axis(probabilities, predicted[:, None], 1)[:, 0]
        level = (sure * CONFIDENCE_BINS).astype(np.int64).clip(0, CONFIDENCE_BINS - 1)
        sure = (sure * 2**20).round() / 2**20  # These add up exactly, however they are batched.
        for row, weights in zip(self._confidence, (None, sure, truth == predicted), strict=True):
            row += np.bincount(level, weights, CONFIDENCE_BINS)
        self._columns = list(classes)
        self._thresholds.add(probabilities, truth)
        if len(classes) > 2:
            self._rankings.clear()
        for column, ranking in enumerate(self._rankings):
            known = column < len(classes)
            ranking.add(
                probabilities[:, column] if known else np.zeros(len(truth)), truth == column
            )

    def _rolling(self, steps: int) -> tuple[Stretch, ...]:
        totals = np.array(self._running)
        ends = np.arange(max(min(steps, len(totals) - 1), 1), len(totals))
        counts = totals[ends] - totals[(ends - steps).clip(0)]
        shares = (counts[:, 1:] / counts[:, :1]).tolist()
        return tuple(
            Stretch(end, *row) for end, row in zip(totals[ends, 0].tolist(), shares, strict=True)
        )


def _positive(scores: Scores) -> str:
    """The class that says yes, or else the rarer one."""
    if {name.lower() for name in scores.classes} in POSITIVE_WORDS:
        return max(scores.classes, key=str.lower)
    return min(reversed(scores.classes), key=lambda name: scores.per_class[name].support)
