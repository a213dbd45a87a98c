"""Drift: a rise in a model's errors, and a shift in a feature, which needs no labels.

What either detector reports does not depend on how the stream is cut into batches.
"""

import zlib
from collections import deque
from typing import NamedTuple

import numpy as np

from stream_nb.evaluation.scoreboard import Scored
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.compiled import kernel
from stream_nb.model.keys import SEPARATOR, Kind

BLOCK = 16
"""ADWIN is given the number of errors in this many predictions. That is the same test at a
sixteenth of the cost, and errors that come in bursts widen its bound."""
LEAST_RISE = 1.1
"""On a long stream any change is significant, so the error rate must also grow by this factor."""

WINDOW = 500
"""How many sampled events make one comparison."""
BINS = 16
REFERENCE_WINDOWS = 10
SPARSEST = 16
"""Every event is sampled at first, and in the end one in this many."""
MOST_FEATURES = 1000
MAJOR_SHIFT = 0.25
"""The population stability index of a normal feature that has moved by half a deviation."""
CHANCE = 80.0
"""A chi-squared of `BINS` degrees of freedom passes this once in billions of windows."""

_JITTER = np.random.default_rng(0).integers(2**31, size=WINDOW)
"""Keeps the sample out of step with a stream that takes its sources in turn."""


class ErrorRise(NamedTuple):
    """The error rate went from `before` to `after`.

    It was noticed at the `at`-th scored prediction, made after `learned` events.
    """

    at: int
    learned: int
    before: float
    after: float


class FeatureShift(NamedTuple):
    """A feature moved `ratio` times as far as counts as drift, noticed at the `at`-th event."""

    at: int
    feature: str
    ratio: float


class ErrorDrift:
    """Watches one model's errors with River's ADWIN (Bifet and Gavaldà, 2007)."""

    def __init__(self) -> None:
        from river.drift import ADWIN  # River is slow to import.

        self._adwin = ADWIN(delta=1e-7, clock=4, min_window_length=2)
        self._recent: deque[int] = deque(maxlen=1024)
        self._rest = np.empty(0, np.bool_)
        self._scored = 0

    def update(self, scored: Scored) -> list[ErrorRise]:
        """Take the next labels. A fall in errors is learning, and is not reported."""
        answered = scored.predicted != NO_CLASS
        wrong = np.append(self._rest, (scored.predicted != scored.truth)[answered])
        whole, carried = len(wrong) - len(wrong) % BLOCK, len(self._rest)
        rises, adwin = [], self._adwin
        for block, errors in enumerate(wrong[:whole].reshape(-1, BLOCK).sum(1).tolist(), 1):
            adwin.update(errors)
            self._recent.append(errors)
            if adwin.drift_detected:
                before, after = self._change()
                if after > LEAST_RISE * before:
                    learned = int(scored.learned[answered][block * BLOCK - carried - 1])
                    rises.append(ErrorRise(self._scored + block * BLOCK, learned, before, after))
        self._rest, self._scored = wrong[whole:], self._scored + whole
        return rises

    def _change(self) -> tuple[float, float]:
        """The error rates on either side of the likeliest cut in the blocks since the last one."""
        sums = np.cumsum(np.array(self._recent)[::-1])
        self._recent.clear()
        newer = np.arange(1, len(sums))
        older = len(sums) - newer
        before, after = (sums[-1] - sums[:-1]) / older, sums[:-1] / newer
        cut = np.argmax((after - before) ** 2 * newer * older)
        return float(before[cut] / BLOCK), float(after[cut] / BLOCK)


class FeatureDrift:
    """Compares each number's and category's histogram in a window with its reference.

    Numbers fall between quantiles, categories into hashed bins, and missing values into a bin of
    their own. The reference is the first few windows, and starts afresh after each shift.
    """

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}
        """The row of each feature's key in the tables."""
        self._edges = np.empty((0, BINS - 1))
        self._reference = np.empty((0, BINS + 1))
        self._windows = np.empty(0, np.int64)
        self._ratios = np.empty(0)
        self._sample: list[tuple[Indexes, Floats]] = []
        self._seen = self._closed = 0
        self._wanted = np.arange(WINDOW)
        """The positions in the stream of the events that this window still needs."""

    @property
    def ratios(self) -> dict[str, float]:
        """How far each field had moved in the last window, furthest first. Above 1 is drift."""
        fields: dict[str, float] = {}
        for ratio, key in sorted(zip(self._ratios.tolist(), self._rows, strict=False))[::-1]:
            fields.setdefault(key[1:], ratio)
        return fields

    def update(self, batch: Batch, rows: Indexes) -> list[FeatureShift]:
        """Take the next events, which are these rows of the batch."""
        first, shifts = self._seen, []
        self._seen += len(rows)
        while count := int(self._wanted.searchsorted(self._seen)):
            taken, self._wanted = self._wanted[:count], self._wanted[count:]
            self._collect(batch.take(rows[taken - first].astype(np.uint32)))
            if not len(self._wanted):
                end = int(taken[-1]) + 1
                shifts += self._close_window(end)
                self._closed += 1
                stride = min(1 + self._closed // 16, SPARSEST)
                self._wanted = end + np.arange(WINDOW) * stride + _JITTER % stride
        return shifts

    def _collect(self, sample: Batch) -> None:
        _, codes, values = sample.cells
        rows, buckets = np.full(len(sample.keys), -1), np.full(len(sample.keys), -1)
        for code in _first_uses(codes, values, len(rows)).tolist():
            if (key := sample.keys[code])[0] not in (Kind.GAUSSIAN, Kind.CATEGORICAL):
                continue
            group, is_token, token = key.partition(SEPARATOR)
            if group in self._rows or len(self._rows) < MOST_FEATURES:
                rows[code] = self._rows.setdefault(group, len(self._rows))
            if is_token:
                buckets[code] = zlib.crc32(token.encode(errors="replace")) % 65521 % BINS
        self._sample.append(_watched(codes, values, rows, buckets))

    def _close_window(self, at: int) -> list[FeatureShift]:
        rows, values = map(np.concatenate, zip(*self._sample, strict=True))
        self._sample.clear()
        if new := len(self._rows) - len(self._windows):
            self._edges = np.pad(self._edges, ((0, new), (0, 0)))
            self._reference = np.pad(self._reference, ((0, new), (0, 0)))
            self._windows = np.pad(self._windows, (0, new))
        if not self._windows.all():
            self._place_edges(rows, values)
        counts = _histograms(rows, values, self._edges)
        self._ratios = np.where(self._windows, _ratios(counts, self._reference, self._windows), 0)
        growing, shifted = self._windows < REFERENCE_WINDOWS, self._ratios > 1
        self._reference[growing] += counts[growing]
        self._windows += growing
        if not shifted.any():
            return []
        self._reference[shifted] = self._windows[shifted] = 0
        return [FeatureShift(at, name, ratio) for name, ratio in self.ratios.items() if ratio > 1]

    def _place_edges(self, rows: Indexes, values: Floats) -> None:
        """Give bins to the features that have no reference."""
        fresh = self._windows[rows] == 0
        rows, values = rows[fresh], values[fresh]
        ordered, sizes = values[np.lexsort((values, rows))], np.bincount(rows)
        keys, starts, steps = list(self._rows), sizes.cumsum() - sizes, np.arange(1, BINS)
        for row in np.flatnonzero(sizes).tolist():
            is_number = keys[row][0] == Kind.GAUSSIAN
            edges = ordered[starts[row] + steps * sizes[row] // BINS] if is_number else steps
            # A repeated edge is a common value, such as zero. It gets a bin to itself.
            repeats = np.append(False, edges[1:] == edges[:-1])
            self._edges[row] = np.where(repeats, np.nextafter(edges, np.inf), edges)


def _ratios(counts: Floats, reference: Floats, windows: Indexes) -> Floats:
    """Each row's population stability index, over the least that is both large and no accident."""
    now, then = (c / np.maximum(c.sum(1, keepdims=True), 1) + 0.002 for c in (counts, reference))
    index = ((now - then) * np.log(now / then)).sum(1)
    chance = CHANCE * (1 + 1 / np.maximum(windows, 1)) / WINDOW
    ratios: Floats = index / np.maximum(MAJOR_SHIFT, chance)
    return ratios


@kernel
def _first_uses(codes: Codes, values: Floats, size: int) -> Indexes:
    """The codes that have a value, in order of appearance."""
    met, found, count = np.zeros(size, np.bool_), np.empty(size, np.int64), 0
    for cell, code in enumerate(codes):
        if not (met[code] or np.isnan(values[cell])):
            met[code], found[count] = True, code
            count += 1
    return found[:count]


@kernel
def _watched(
    codes: Codes, values: Floats, rows: Indexes, buckets: Indexes
) -> tuple[Indexes, Floats]:
    """The row of each cell that is watched, and its number or its category's bin."""
    to_rows, to_values, count = np.empty(len(codes), np.int64), np.empty(len(codes)), 0
    for cell, code in enumerate(codes):
        if rows[code] >= 0 and not np.isnan(values[cell]):
            to_rows[count] = rows[code]
            to_values[count] = values[cell] if buckets[code] < 0 else buckets[code]
            count += 1
    return to_rows[:count].copy(), to_values[:count].copy()


@kernel
def _histograms(rows: Indexes, values: Floats, edges: Floats) -> Floats:
    counts = np.zeros((len(edges), BINS + 1))
    for cell, row in enumerate(rows):
        bin_ = 0
        for edge in range(BINS - 1):
            bin_ += edges[row, edge] <= values[cell]
        counts[row, bin_] += 1
    for row in range(len(counts)):
        counts[row, BINS] = max(WINDOW - counts[row].sum(), 0.0)
    return counts
