"""Reading an event: where the tracker keeps what it knows of each cell."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.adaptive.tracker.histogram import locate
from stream_nb.model.adaptive.tracker.tables import PROTOTYPES, Tables
from stream_nb.model.arrays import Classes, Codes, Floats, Indexes, Structured
from stream_nb.model.batch import Cells
from stream_nb.model.compiled import inline
from stream_nb.model.state import FEATURE, TOKEN, State

LOUDEST = 8.0
"""The most that a repeated token counts."""

READING = np.dtype(
    [
        ("cell", "u8"),
        ("slot", "u4"),
        ("group", "u4"),  # a number's own slot, or a token's group
        ("link", "u4"),  # a number's row
        ("bin", "u4"),
        ("graded", "?"),  # a number that has had over two values: bins alone say all of a flag
        ("rank", "f8"),
        ("strength", "f8"),  # how much it counts: 0 until its feature has had two values
    ],
    align=True,
)


class Tracker(NamedTuple):
    """A shard's tables, and where a lesson's codes and the model's classes are in them."""

    tables: Tables
    entries: Structured
    slots: Codes
    columns: Classes  # NO_CLASS where the shard lacks the class
    classes: int  # how many the shard has


class Workspace(NamedTuple):
    """What scoring an event works out, kept for learning it. Classes are the shard's."""

    readings: Structured
    scores: Floats  # then probabilities, then errors
    parts: Floats  # one term of the scores, for an explanation
    log_shares: Floats  # by speed, then class
    rings: Floats  # the bells' evidence by number, speed, then class
    distances: NDArray[np.float32]  # by class, then prototype
    nearest: Indexes  # by class

    @classmethod
    def of(cls, tracker: Tracker, cells: int) -> Self:
        """Room for an event of up to so many cells."""
        numbers, classes = len(tracker.tables.histograms), tracker.classes
        return cls(
            np.empty(cells, READING),
            np.empty(classes),
            np.empty(classes),
            np.empty((2, classes)),
            np.empty((numbers, 2, classes)),
            np.empty((classes, PROTOTYPES), np.float32),
            np.empty(classes, np.int64),
        )


@inline
def read(
    state: State, slots: Codes, tracker: Tracker, cells: Cells, row: int, readings: Structured
) -> int:
    """Write a reading for each cell that holds anything that the shard keeps, and count them."""
    count = 0
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        code, value = cells.codes[cell], cells.values[cell]
        entry, reading = tracker.entries[tracker.slots[code]], readings[count]
        reading.cell, reading.slot = cell, tracker.slots[code]
        if entry.role == FEATURE and not math.isnan(value):
            histogram = tracker.tables.histograms[entry.link]
            reading.group, reading.link, reading.strength = (
                reading.slot,
                entry.link,
                histogram.size > 1,
            )
            reading.graded = histogram.size > 2
            reading.bin, reading.rank = locate(histogram, value)
            count += 1
        elif entry.role == TOKEN and value > 0:
            varies = state.entries[state.entries[slots[code]].link].size > 1
            reading.group, reading.graded = entry.link, False
            reading.strength = varies * (1.0 if value == 1 else min(math.log2(1 + value), LOUDEST))
            count += 1
    return count


@inline
def is_number(reading: Structured) -> bool:
    """Whether it is a number's reading, not a token's."""
    return bool(reading.group == reading.slot)
