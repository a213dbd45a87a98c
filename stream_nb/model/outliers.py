"""Keeping wild readings out of the statistics, which a single one would spoil for good.

A reading is wild if it lies far outside the range of those that were kept. A heavy tail widens
that range step by step, and so is learned. So are wild readings of a like size that keep coming
in one class: that is a change of scale, or what marks the class.

>>> from stream_nb import AdaptiveNaiveBayes
>>> readings = [[20.0 + minute % 7] for minute in range(700)] + [[65535.0]]
>>> model = AdaptiveNaiveBayes().fit(readings, ["ok"] * 701)
>>> round(model.summary().classes["ok"].features["0"]["mean"], 1)
23.0
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.errors import DamagedError
from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Floats, Indexes, Structured
from stream_nb.model.batch import Cells
from stream_nb.model.compiled import inline, loop
from stream_nb.model.keys import SEPARATOR, Kind, field_of
from stream_nb.model.snapshot import LATEST, unpack
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.model.statistics import Statistics, grown

FEWEST_VALUES = 100
FAR, FAR_IF_TAILED = 10.0, 25.0
"""How many times the range a wild reading lies outside it; more, once one has doubled it."""
VARIED, FAR_IF_COARSE = 30, 1e4
"""A flag, or a number that is mostly one value, has a range that says little."""
HALF_LIFE, CONVINCING = 256, (5, 64)
"""In a class's readings: how suspicions fade, and how many convince in a new class and an old."""
ALIKE = math.log(30)

RANGE = np.dtype(
    [
        ("values", "<i8"),  # readings so far, or a class's lessons: the later of two rows has more
        ("varied", "<i4"),  # how often a reading inside the range differed from the last
        ("tailed", "<i4"),  # whether one reading has doubled the range since
        ("last", "<f8"),
        ("low", "<f8"),
        ("high", "<f8"),
    ]
)
_NOT_A_NUMBER = -1


class Suspicion(NamedTuple):
    """The recent wild readings of one number in one class, as of the two's counts of values."""

    readings: float
    log_distance: float
    values: int
    lessons: int


class StoredRanges(msgspec.Struct):
    names: list[str]
    rows: bytes
    suspicions: list[tuple[str, str, Suspicion]]


class Ranges:
    """A row for each number, by its key, and for each class. A model and its shards share one."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self.rows: Structured = np.zeros(0, RANGE)
        self.suspicions: dict[tuple[str, str], Suspicion] = {}

    def find(self, names: Iterable[str]) -> Indexes:
        """The row of each name, made if need be."""
        places = [self.places.setdefault(name, len(self.places)) for name in names]
        self.rows = grown(self.rows, len(self.places))
        return np.array(places, np.int64)

    def dump(self, keys: Sequence[str] | None = None) -> StoredRanges:
        """The rows of the classes and these keys, or all."""
        wanted = self.places if keys is None else set(keys)
        names = sorted(name for name in self.places if name in wanted or name[0] == SEPARATOR)
        suspicions = [
            (*pair, s) for pair, s in sorted(self.suspicions.items()) if pair[0] in wanted
        ]
        return StoredRanges(names, self.rows[[*map(self.places.get, names)]].tobytes(), suspicions)

    def take(self, stored: StoredRanges) -> None:
        """Take whatever is later in a dump."""
        rows, places = unpack(stored.rows, RANGE, len(stored.names)), self.find(stored.names)
        later = rows["values"] > self.rows["values"][places]
        self.rows[places[later]] = rows[later]
        for key, class_, suspicion in stored.suspicions:
            if suspicion.values >= self.suspicions.get((key, class_), suspicion).values:
                self.suspicions[key, class_] = suspicion

    def estimate(self, statistics: Statistics, slots: Codes) -> None:
        """Give a range to each number among the slots that was learned without one."""
        keys = statistics.keys
        new = [
            s for s in slots.tolist() if keys[s][0] == Kind.GAUSSIAN and keys[s] not in self.places
        ]
        if not new:
            return
        weights = statistics.weights(new)
        moments = statistics.state.moments[
            statistics.state.entries["link"][new], : weights.shape[1]
        ]
        reach = np.where(weights > 0, 3 * np.sqrt(moments["variance"]), -1e101)
        rows = np.zeros(len(new), RANGE)
        rows["values"] = weights.sum(axis=1).clip(1, statistics.learned)
        rows["low"], rows["high"] = (
            (moments["mean"] - reach).min(1),
            (moments["mean"] + reach).max(1),
        )
        self.take(StoredRanges([keys[slot] for slot in new], rows.tobytes(), []))
        lessons = np.zeros(len(statistics.classes), RANGE)
        counts = statistics.weights([PRIOR_SLOT])[0]
        lessons["values"] = statistics.learned * counts / (counts.sum() or 1)
        self.take(StoredRanges([SEPARATOR + c for c in statistics.classes], lessons.tobytes(), []))

    def believes(self, key: str, class_: str, value: float) -> bool:
        """Note a wild reading, and widen the range to hold it if it is one of many."""
        row, lessons = self.rows[self.places[key]], self.rows[self.places[SEPARATOR + class_]]
        before = self.suspicions.get((key, class_))
        self.suspicions[key, class_], believed = judge(row, int(lessons["values"]), before, value)
        return believed


def judge(
    row: Structured, lessons: int, before: Suspicion | None, value: float
) -> tuple[Suspicion, bool]:
    """The suspicion after one more wild reading, and whether its range now holds that reading."""
    values, distance = int(row["values"]), math.log(max(row["low"] - value, value - row["high"]))
    before = before or Suspicion(0.0, distance, values, lessons)
    since = max(min(values - before.values, lessons - before.lessons), 0)
    count = 1 + before.readings * 2 ** (-since / HALF_LIFE)
    typical = before.log_distance + (distance - before.log_distance) / count
    needed = min(max(lessons / 4, CONVINCING[0]), CONVINCING[1])
    if believed := count >= needed and distance < typical + ALIKE:
        row["low"], row["high"] = min(row["low"], value), max(row["high"], value)
    return Suspicion(count, typical, values, lessons), believed


def are_possible(rows: Structured, suspicions: Iterable[Suspicion]) -> bool:
    """Whether stored ranges and suspicions could have come from any readings."""
    sound = (rows["values"] >= 0) & (rows["values"] < LATEST) & (rows["low"] <= rows["high"])
    return bool(sound.all()) and all(0 <= each.readings < LATEST for each in suspicions)


def parse(data: bytes) -> StoredRanges:
    """Stored ranges, unless they are damaged."""
    try:
        stored = msgspec.msgpack.decode(data, type=StoredRanges)
    except ValueError as error:
        raise DamagedError(f"its ranges are malformed: {error}") from None
    rows = unpack(stored.rows, RANGE, len(stored.names))
    if not (all(stored.names) and are_possible(rows, (s for _, _, s in stored.suspicions))):
        raise DamagedError("one of its ranges is impossible")
    return stored


class Screen:
    """Finds the wild readings in what a model is about to learn. `found` counts them by field."""

    def __init__(self, statistics: Statistics) -> None:
        self.ranges = Ranges()
        self.found: Counter[str] = Counter()
        self._statistics = statistics
        self._bound = self.ranges
        self._numbers: Indexes = np.empty(0, np.int64)
        self._classes: Indexes = np.empty(0, np.int64)

    def wild(
        self, slots: Codes, cells: Cells, rows: Indexes, labels: Classes
    ) -> list[tuple[int, int]]:
        """The step and the cell of each. All other readings are added to the ranges."""
        self._bind()
        statistics, ranges, wild, at = self._statistics, self.ranges, [], (0, -1)
        numbers = self._numbers.take(slots)
        while (at := _next_wild(ranges.rows, numbers, self._classes, *cells, rows, labels, *at))[
            0
        ] < len(rows):
            key, class_ = (
                statistics.keys[slots[cells.codes[at[1]]]],
                statistics.classes[labels[at[0]]],
            )
            if not ranges.believes(key, class_, cells.values[at[1]]):
                self.found[field_of(key)] += 1
                wild.append(at)
        return wild

    def _bind(self) -> None:
        """Find the row of each slot and class that is new."""
        if self._bound is not self.ranges:
            self._bound, self._numbers, self._classes = (
                self.ranges,
                self._numbers[:0],
                self._classes[:0],
            )
        if keys := self._statistics.keys[len(self._numbers) :]:
            numbers = [at for at, key in enumerate(keys) if key[:1] == Kind.GAUSSIAN]
            places = np.full(len(keys), _NOT_A_NUMBER)
            places[numbers] = self.ranges.find(keys[at] for at in numbers)
            self._numbers = np.append(self._numbers, places)
        if len(classes := self._statistics.classes) > len(self._classes):
            self._classes = self.ranges.find(SEPARATOR + name for name in classes)


@inline
def _is_wild(row: Structured, value: float) -> bool:
    span = row.high - row.low if row.high > row.low else max(abs(row.high), 100.0)
    reach = span * (FAR_IF_COARSE if row.varied < VARIED else FAR_IF_TAILED if row.tailed else FAR)
    return bool(row.values > FEWEST_VALUES and max(row.low - value, value - row.high) > reach)


@inline
def note_reading(row: Structured, value: float) -> bool:
    """Count a reading, and say whether it is wild. If not, its range now holds it."""
    if math.isnan(value):
        return False
    row.values += 1
    if row.low < value < row.high:
        if row.varied < VARIED:
            row.varied, row.last = row.varied + (value != row.last), value
    elif row.values == 1:
        row.low = row.high = value
    elif _is_wild(row, value):
        return True
    else:
        doubles = max(row.low - value, value - row.high) > row.high - row.low
        row.tailed |= doubles and row.varied >= VARIED
        row.low, row.high = min(row.low, value), max(row.high, value)
    return False


@loop
def _next_wild(
    ranges: Structured,
    numbers: Indexes,
    classes: Indexes,
    starts: Indexes,
    codes: Codes,
    values: Floats,
    rows: Indexes,
    labels: Classes,
    first: int,
    after: int,
) -> tuple[int, int]:
    """Go on after a cell of the first step, or from its start, to the next wild reading."""
    for step in range(first, len(rows)):
        if labels[step] == NO_CLASS:
            continue
        resumes = step == first and after >= 0
        ranges[classes[labels[step]]].values += not resumes
        for cell in range(after + 1 if resumes else starts[rows[step]], starts[rows[step] + 1]):
            place, value = numbers[codes[cell]], values[cell]
            if place != _NOT_A_NUMBER and note_reading(ranges[place], value):
                return step, cell
    return len(rows), -1
