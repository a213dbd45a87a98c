"""A Batch: events as the model sees them, and the Steps that say what to do with each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import Classes, Codes, Flags, Floats, Indexes
from stream_nb.model.compiled import kernel, loop
from stream_nb.model.key_index import JoinedKeys


class Cells(NamedTuple):
    """Compressed sparse rows. Row `r` holds cells `starts[r]` to `starts[r + 1]`."""

    starts: Indexes
    codes: Codes
    values: Floats

    def as_matrix(self, keys: int) -> Floats | None:
        """The values, if every row has a cell for each of so many keys, in order."""
        rows = len(self.starts) - 1
        if not keys or len(self.values) != rows * keys or not _is_dense(*self[:2], keys):
            return None
        return self.values.reshape(rows, keys)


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

    def select(self, which: slice | Flags | Indexes) -> Self:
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

    >>> batch = Batch.dense(["gage", "gamount"], np.array([[31.0, 12.5], [58.0, np.nan]]))
    >>> len(batch), batch.cells.starts.tolist(), batch.cells.codes.tolist()
    (2, [0, 2, 4], [0, 1, 0, 1])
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
        starts, codes = _dense_layout(columns, 1 << max(rows - 1, 0).bit_length())
        values = np.require(matrix, np.float64, ["C", "W"]).reshape(-1)
        return cls(keys, Cells(starts[: rows + 1], codes[: len(values)], values))

    @classmethod
    def beside(cls, parts: Sequence[Self | Selection], size: int) -> Self:
        """The same rows, with the cells of each part in turn."""
        if len(parts) == 1 and not isinstance(parts[0], Selection):
            return parts[0]
        every = np.arange(size, dtype=np.uint32)
        chosen = [part if isinstance(part, Selection) else Selection(part, every) for part in parts]
        starts = np.zeros(size + 1, np.int64)
        for batch, rows in chosen:
            _count(batch.cells.starts, rows, starts[1:])
        np.cumsum(starts, out=starts)
        cells = Cells(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]))
        cursors = starts.copy()
        keys = [batch.keys for batch, _ in chosen]
        for (batch, rows), shift in zip(
            chosen, accumulate(map(len, keys), initial=0), strict=False
        ):
            _append(*batch.cells, rows, shift, cursors, cells.codes, cells.values)
        is_joined = JoinedKeys in map(type, keys)
        return cls(JoinedKeys.of(*keys) if is_joined else list(chain.from_iterable(keys)), cells)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        shared = all(part.keys == parts[0].keys for part in parts)
        keys_before = accumulate((0 if shared else len(part.keys) for part in parts), initial=0)
        sizes = np.concatenate([[0], *(np.diff(part.cells.starts) for part in parts)])
        codes = [p.cells.codes + np.uint32(n) for p, n in zip(parts, keys_before, strict=False)]
        values = [part.cells.values for part in parts]
        cells = Cells(np.cumsum(sizes), np.concatenate(codes), np.concatenate(values))
        return cls(parts[0].keys if shared else [k for part in parts for k in part.keys], cells)

    def take(self, rows: Codes) -> Self:
        """The given rows, which may repeat."""
        return type(self)(
            self.keys, self.beside([Selection(self, rows)], len(rows)).cells, self.width
        )

    def used_keys(self) -> set[str]:
        """The keys for which some row has a value."""
        _, codes, values = self.cells
        used = np.flatnonzero(np.bincount(codes[~np.isnan(values)]))
        return {self.keys[code] for code in used.tolist()}

    def blank_rows(self) -> Flags:
        """Which rows have no value at all."""
        return _blank(*self.cells)


class Selection(NamedTuple):
    """Rows of a batch, which may repeat."""

    batch: Batch
    rows: Codes


@lru_cache(4)
def _dense_layout(columns: int, rows: int) -> tuple[Indexes, Codes]:
    """Batches of like shape share these, so nothing may write to a batch's starts or codes."""
    return np.arange(rows + 1) * columns, np.tile(np.arange(columns, dtype=np.uint32), rows)


@loop
def _is_dense(starts: Indexes, codes: Codes, keys: int) -> bool:
    dense = True
    for row in range(len(starts)):
        dense &= starts[row] == row * keys
    for cell in range(min(keys, len(codes))):
        dense &= codes[cell] == cell
    later = codes[keys:]
    for cell in range(len(later)):
        dense &= later[cell] == codes[cell]
    return dense


@loop
def _count(starts: Indexes, rows: Codes, sizes: Indexes) -> None:
    for index, row in enumerate(rows):
        sizes[index] += starts[row + np.uint32(1)] - starts[row]


@loop
def _append(
    starts: Indexes,
    codes: Codes,
    values: Floats,
    rows: Codes,
    shift: int,
    cursors: Indexes,
    to_codes: Codes,
    to_values: Floats,
) -> None:
    for index, row in enumerate(rows):
        at, cell, stop = cursors[index], starts[row], starts[row + np.uint32(1)]
        while cell < stop:
            to_codes[at], to_values[at] = codes[cell] + shift, values[cell]
            at, cell = at + 1, cell + 1
        cursors[index] = at


@kernel
def _blank(starts: Indexes, codes: Codes, values: Floats) -> Flags:
    blank = np.empty(len(starts) - 1, np.bool_)
    for row in range(len(blank)):
        cell = starts[row]
        while cell < starts[row + 1] and np.isnan(values[cell]):
            cell += 1
        blank[row] = cell == starts[row + 1]
    return blank
