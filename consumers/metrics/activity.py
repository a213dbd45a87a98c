"""What this process has committed since it started: the counts that no shard stores."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumers.metrics.transaction import Transaction, Work
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.model.arrays import Floats, Indexes

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
DAY = 86_400
DELAYS = (0.1, 1, 10, 60, 600, 3600, DAY / 4, DAY, 3 * DAY, 7 * DAY, 30 * DAY, 90 * DAY)
CONFIDENCES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)

MOST_CLASSES = 100
OTHER = "(other)"


class Histogram:
    """Buckets that take whole arrays: prometheus-client's take one value a call."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = (*bounds, math.inf)
        self.totals = np.zeros(len(self.bounds), np.int64), 0.0
        """How many were at most each bound, and their sum: one value, so none is read by half."""

    def observe(self, values: Floats) -> None:
        if len(values):
            counts, total = self.totals
            low, high = values.min(), values.max()  # Most bounds lie to one side of them all.
            new = [
                np.count_nonzero(values <= bound)
                if low <= bound < high
                else len(values) * (high <= bound)
                for bound in self.bounds
            ]
            self.totals = counts + new, total + float(values.sum())


class Activity:
    """Counts and histograms of committed work. Classes past MOST_CLASSES count as OTHER."""

    def __init__(self, champion: str) -> None:
        self.predictions: Counter[str] = Counter()
        self.scored: Counter[str] = Counter()  # by label, as is `correct`
        self.correct: Counter[str] = Counter()
        self.confidence = Histogram(CONFIDENCES)
        self.latency = Histogram(SECONDS)
        self.label_delay = Histogram(DELAYS)
        self.commit_time = Histogram(SECONDS)
        self.interruptions = 0
        self._champion = champion

    def count(self, transactions: Sequence[Transaction]) -> None:
        """Add committed work. Small batches are counted together, so that each costs little."""
        batches = [work for transaction in transactions for work in transaction.batches]
        self._count_predictions([work for work in batches if len(work.predicted)])
        self._count_labels([work.scored[self._champion] for work in batches])
        self.commit_time.observe(np.array([transaction.seconds for transaction in transactions]))
        self.label_delay.observe(_seconds(work.delays for work in batches))
        ages = (
            1000 * transaction.at - work.times
            for transaction in transactions
            for work in transaction.batches
            if work.times is not None
        )
        self.latency.observe(_seconds(ages))

    def _count_predictions(self, batches: Sequence[Work]) -> None:
        for classes, run in groupby(batches, attrgetter("classes")):
            columns = zip(*((work.predicted, work.confidence) for work in run), strict=True)
            predicted, confidence = map(np.concatenate, columns)
            self._add(self.predictions, classes, np.bincount(predicted + 1)[1:])
            self.confidence.observe(confidence)

    def _count_labels(self, batches: Sequence[Scored]) -> None:
        for classes, run in groupby(batches, attrgetter("classes")):
            columns = zip(*((scored.truth, scored.predicted) for scored in run), strict=True)
            truth, predicted = map(np.concatenate, columns)
            cells = 3 * truth + (predicted >= 0) + (predicted == truth)
            _, wrong, right = np.bincount(cells, minlength=3 * len(classes)).reshape(-1, 3).T
            self._add(self.scored, classes, wrong + right)
            self._add(self.correct, classes, right)

    def _add(self, counter: Counter[str], classes: Sequence[str], counts: Indexes) -> None:
        """A class starts all its counts at 0: a rate can't see a series' first value."""
        for number in np.flatnonzero(counts).tolist():
            name = classes[number]
            if name not in counter:
                name = name if len(counter) < MOST_CLASSES else OTHER
                for each in (self.predictions, self.scored, self.correct):
                    each.setdefault(name, 0)
            counter[name] += int(counts[number])


def _seconds(milliseconds: Iterable[NDArray[Any]]) -> Floats:
    """Clocks differ, so a duration can come out below zero."""
    seconds: Floats = np.concatenate([np.empty(0), *milliseconds])
    np.maximum(seconds, 0, out=seconds)
    seconds /= 1000
    return seconds
