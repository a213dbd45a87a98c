"""A Batch: events as the model sees them, and the Steps that say what to do with each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import Classes, Codes, Flags, Floats, Indexes
from stream_nb.model.compiled import kernel, loop


class Cells(NamedTuple):
    """Compressed sparse rows. Row `r` holds cells `starts[r]` to `starts[r + 1]`."""

    starts: Indexes
    codes: Codes
    values: Floats


class Steps(NamedTuple):
    """What to do, in order: predict a row, learn it, or both. A late label only learns."""

    rows: Indexes
    predicts: Flags
    labels: Classes
    weights: Floats

    @classmethod
    def in_order(cls, labels: Classes, *, predict: bool, weights: Floats | None = None) -> Self:
        """One step for each row of a batch."""
        size = len(labels)
        weights = np.ones(size) if weights is None else weights
        return cls(np.arange(size), np.full(size, predict), labels, weights)

    def select(self, which: slice | Flags) -> Self:
        """Some of the steps."""
        return type(self)(
            self.rows[which], self.predicts[which], self.labels[which], self.weights[which]
        )


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows of (key, value) cells, independent of any model.

    A cell's code is a position in `keys`, which may hold repeats. Its value is a measurement for
    a Gaussian feature, a count for a token, or NaN if missing. A row's cells are ordered by field
    name, so their sum rounds the same way in every batch. `width` is the number of counted fields
    if a sparse matrix has left out those that are zero.
    """

    keys: Sequence[str]
    cells: Cells
    width: int = 0

    def __len__(self) -> int:
        return len(self.cells.starts) - 1

    @classmethod
    def dense(cls, keys: Sequence[str], matrix: Floats) -> Self:
        """One column for each key."""
        rows, columns = matrix.shape
        starts = np.arange(rows + 1) * columns
        values = np.require(matrix, np.float64, ["C", "W"]).reshape(-1)
        return cls(keys, Cells(starts, _cycle(columns, rows), values))

    @classmethod
    def beside(cls, parts: Sequence[Self], size: int) -> Self:
        """The same rows, with the cells of each part in turn."""
        if len(parts) == 1:
            return parts[0]
        starts = np.zeros(size + 1, np.int64)
        for part in parts:
            starts += part.cells.starts
        cells = Cells(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
        cursors = starts.copy()
        keys: list[str] = []
        for part in parts:
            _append(*part.cells, len(keys), cursors, cells.codes, cells.values)
            keys += part.keys
        return cls(keys, cells)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        keys_before = accumulate((len(part.keys) for part in parts), initial=0)
        sizes = np.concatenate([[0], *(np.diff(part.cells.starts) for part in parts)])
        codes = [p.cells.codes + np.uint32(n) for p, n in zip(parts, keys_before, strict=False)]
        values = [part.cells.values for part in parts]
        cells = Cells(np.cumsum(sizes), np.concatenate(codes), np.concatenate(values))
        return cls(list(chain.from_iterable(part.keys for part in parts)), cells)

    def take(self, rows: Codes) -> Self:
        """The given rows, which may repeat."""
        return type(self)(self.keys, Cells(*_take(*self.cells, rows)), self.width)

    def blank_rows(self) -> Flags:
        """Which rows have no value at all."""
        return _blank(*self.cells)


@kernel
def _cycle(columns: int, rows: int) -> Codes:
    codes = np.empty(rows * columns, np.uint32)
    for row in range(rows):
        for column in range(columns):
            codes[row * columns + column] = column
    return codes


@loop
def _append(
    starts: Indexes,
    codes: Codes,
    values: Floats,
    shift: int,
    cursors: Indexes,
    to_codes: Codes,
    to_values: Floats,
) -> None:
    for row in range(len(starts) - 1):
        at = cursors[row]
        for cell in range(starts[row], starts[row + 1]):
            to_codes[at] = codes[cell] + shift
            to_values[at] = values[cell]
            at += 1
        cursors[row] = at


@kernel
def _take(
    starts: Indexes, codes: Codes, values: Floats, rows: Codes
) -> tuple[Indexes, Codes, Floats]:
    to_starts = np.empty(len(rows) + 1, np.int64)
    to_starts[0] = total = 0
    for index, row in enumerate(rows):
        total += starts[row + 1] - starts[row]
        to_starts[index + 1] = total
    to_codes, to_values = np.empty(total, np.uint32), np.empty(total, np.float64)
    at = 0
    for row in rows:
        for cell in range(starts[row], starts[row + 1]):
            to_codes[at] = codes[cell]
            to_values[at] = values[cell]
            at += 1
    return to_starts, to_codes, to_values


@kernel
def _blank(starts: Indexes, codes: Codes, values: Floats) -> Flags:
    blank = np.empty(len(starts) - 1, np.bool_)
    for row in range(len(blank)):
        cell = starts[row]
        while cell < starts[row + 1] and np.isnan(values[cell]):
            cell += 1
        blank[row] = cell == starts[row + 1]
    return blank
