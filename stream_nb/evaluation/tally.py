"""The arrays behind a scoreboard, and the kernels that count into them.

The record types are part of the stored state: changing one needs a new format version.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import Structured
from stream_nb.model.compiled import inline, kernel

WINDOW = 1000
"""How many of the latest scored predictions the rolling figures cover."""

LEAST_PROBABILITY = 1e-15
"""Log loss clips here, as River's does, so that one certain mistake is not infinite."""

_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
POINTS = np.array([1, 2, 3, 4, 5, 6, 8, *(m * 10**e for e in range(15) for m in _DECADE)])
"""Where each stretch of the learning curve ends, in events learned: ten to a decade."""

TOTALS = np.dtype([("scored", "<i8"), ("loss", "<f8"), ("majority", "<i4"), ("last", "<i4")])
CELL = np.dtype([("truth", "<i4"), ("predicted", "<i4"), ("count", "<i8"), ("changed", "?")])
_HITS = ("correct", "majority", "repeat")
STRETCH = np.dtype(
    [
        *((name, "<i8") for name in ("point", "learned", "scored", *_HITS)),
        ("changed", "?"),
    ]
)
RECENT = np.dtype(
    [("learned", "<i8"), ("truth", "<i4"), ("predicted", "<i4"), ("majority", "?"), ("repeat", "?")]
)
UNSCORED = -1
"""As a recent row's `learned`: a gap that a dropped class has left."""


class Tally(NamedTuple):
    """One scoreboard's counts. Classes are numbered in the order in which it met them."""

    totals: Structured  # one TOTALS; majority and last are the baselines' next guesses, or -1
    labels: NDArray[np.int64]  # labels seen of each class, scored or not
    cells: Structured  # the confusion counts, as a hash table: most pairs of classes never occur
    curve: Structured  # one STRETCH for each of POINTS
    recent: Structured  # a ring of WINDOW rows, written at scored % WINDOW

    @classmethod
    def empty(cls) -> Tally:
        curve = np.zeros(len(POINTS), STRETCH)
        curve["point"] = np.arange(len(POINTS))
        totals = np.array([(0, 0.0, -1, -1)], TOTALS)
        labels = np.zeros(0, np.int64)
        return cls(totals, labels, np.zeros(16, CELL), curve, np.zeros(WINDOW, RECENT))


@kernel
def _slot(cells: Structured, truth: int, predicted: int) -> int:
    """Where a pair's cell is, or belongs. The table's size is a power of two, and it has room."""
    mask = len(cells) - 1
    slot = ((truth * 1_000_003 + predicted) * 2_654_435_761 >> 16) & mask
    while cells[slot].count and (cells[slot].truth != truth or cells[slot].predicted != predicted):
        slot = (slot + 1) & mask
    return slot


@kernel
def store_cells(cells: Structured, new: Structured) -> int:
    """Overwrite cells, and return how many of them were not there before."""
    added = 0
    for cell in new:
        slot = _slot(cells, cell.truth, cell.predicted)
        added += cells[slot].count == 0
        cells[slot] = cell
    return added


@kernel
def count_rows(
    tally: tuple[Structured, ...],
    rows: tuple[NDArray[Any], ...],
    number: NDArray[np.int32],
    rank: NDArray[np.int64],
    start: int,
    room: int,
) -> tuple[int, int]:
    """Count rows from `start` until they end, or until `room` new cells have been used.

    `number` maps the rows' classes to the tally's, and `rank` orders those by name.
    Returns the next row and the room that is left.
    """
    totals, labels, cells, curve, recent = tally
    truths, predictions, probabilities, learned, guesses = rows
    total = totals[0]
    point = 0
    for row in range(start, len(truths)):
        if room == 0:
            return row, room
        truth = number[truths[row]]
        if predictions[row] >= 0:
            predicted = number[predictions[row]]
            cell = cells[_slot(cells, truth, predicted)]
            room -= cell.count == 0
            cell.truth, cell.predicted, cell.changed = truth, predicted, True
            cell.count += 1

            latest = recent[total.scored % WINDOW]
            latest.learned, latest.truth, latest.predicted = learned[row], truth, predicted
            latest.majority, latest.repeat = truth == total.majority, truth == total.last
            if len(guesses) and guesses[row, 0] >= 0:
                latest.majority = guesses[row, 0] == truths[row]
                latest.repeat = guesses[row, 1] == truths[row]
            total.scored += 1
            total.loss -= math.log(max(probabilities[row, truths[row]], LEAST_PROBABILITY))

            while point < len(POINTS) - 1 and learned[row] > POINTS[point]:
                point += 1
            while point > 0 and learned[row] <= POINTS[point - 1]:
                point -= 1
            stretch = curve[point]
            stretch.learned, stretch.changed = max(stretch.learned, learned[row]), True
            stretch.scored += 1
            stretch.correct += truth == predicted
            stretch.majority += latest.majority
            stretch.repeat += latest.repeat

        _note_label(total, labels, rank, truth)
    return len(truths), room


@kernel
def guess_along(
    totals: Structured,
    labels: NDArray[np.int64],
    rank: NDArray[np.int64],
    truths: NDArray[np.int32],
) -> NDArray[np.int32]:
    """The baselines' guesses before each label, and after the last. The counts are changed."""
    guesses, total = np.empty((len(truths) + 1, 2), np.int32), totals[0]
    for row in range(len(guesses)):
        guesses[row, 0], guesses[row, 1] = total.majority, total.last
        if row < len(truths):
            _note_label(total, labels, rank, truths[row])
    return guesses


@inline
def _note_label(total: Any, labels: NDArray[np.int64], rank: NDArray[np.int64], truth: int) -> None:
    labels[truth] += 1
    total.last = truth
    lead = labels[truth] - labels[total.majority] if total.majority >= 0 else 1
    if lead > 0 or (lead == 0 and rank[truth] < rank[total.majority]):
        total.majority = truth
