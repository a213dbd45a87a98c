"""Rows of bytes: how a waiting event holds its features and predictions. A stored format.

A row is a run of sections, each a name, END, the length of its cells, and the cells. A cell is
its key, then ONE if its value is 1, or else END and the value. A token's key begins at its
separator if the cell before is of the same group. So a row needs nothing else to be read, and can
be stored, sent or saved by copying its bytes.

>>> rows = Rows.pack([("features", Batch.dense(["gx"], np.array([[3.0], [4.0]])), np.array([1]))])
>>> batch, found = rows.unpack("features")
>>> batch.keys, batch.cells.values.tolist(), found.tolist()
(['gx'], [4.0], [True])
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import Bytes, Codes, Flags, Indexes, distinct
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.compiled import inline, kernel, loop
from stream_nb.model.keys import SEPARATOR, group_of
from stream_nb.model.strings import END, intern, join_strings, split_strings
from stream_nb.table.coded import factorize

ONE = 0xFE
_SEPARATOR = ord(SEPARATOR)
Section = tuple[str, Batch, Indexes]
"""A name, and the rows of a batch that go under it."""


class Rows(NamedTuple):
    """Rows of bytes in one array. Row `r` is the bytes from `starts[r]` to `starts[r + 1]`."""

    starts: Indexes
    data: Bytes

    @property
    def size(self) -> int:
        """How many rows there are."""
        return len(self.starts) - 1

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> Self:
        """Rows with just these bytes."""
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return cls(starts, np.frombuffer(bytearray().join(rows), np.uint8))

    @classmethod
    def pack(cls, sections: Sequence[Section]) -> Self:
        """Rows that each have every section. Missing values are left out."""
        parts = []
        starts = np.zeros(len(sections[0][2]) + 1, np.int64)
        for name, batch, rows in sections:
            keys = join_strings([name, *batch.keys])
            parts.append((_index(keys), batch.cells, rows))
            _measure(*parts[-1], starts[1:])
        np.cumsum(starts, out=starts)
        data, cursors = np.empty(starts[-1], np.uint8), starts.copy()
        for part in parts:
            _write(*part, cursors, data)
        return cls(starts, data)

    def unpack(self, name: str, otherwise: str | None = None) -> tuple[Batch, Flags]:
        """Each row's cells in a section, or else in another; and which rows have either."""
        bounds = np.zeros((self.size, 2), np.int64)
        for section in (name,) if otherwise is None else (otherwise, name):
            _find(*self, join_strings([section]), bounds)
        starts, spans, bits, whole = _read(self.data, bounds)
        codes, joined = intern(self.data, spans)
        keys = split_strings(joined)
        if len(short := np.flatnonzero(whole != np.arange(len(whole), dtype=np.uint32))):
            codes[short] = _completed(keys, codes[whole[short]], codes[short])
        return Batch(keys, Cells(starts, codes, bits.view(np.float64))), bounds[:, 1] > 0

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        sizes = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        data = [part.data[part.starts[0] : part.starts[-1]] for part in parts]
        return cls(np.cumsum(sizes), np.concatenate([np.empty(0, np.uint8), *data]))

    def take(self, rows: Indexes) -> Self:
        """The given rows. Row -1 is an empty one."""
        return type(self)(*_take(self.data, self.starts.take(rows), self.starts.take(rows + 1)))

    @classmethod
    def gather(cls, values: Sequence[bytes], which: Indexes, rows: Indexes) -> Self:
        """Single rows from among encoded values: `rows[n]` of `values[which[n]]`."""
        encoded = cls.of(values)
        return cls(*_take(encoded.data, *_locate(encoded.starts, encoded.data, which, rows)))

    def row(self, row: int) -> bytes:
        """One row's bytes."""
        return self.data[self.starts[row] : self.starts[row + 1]].tobytes()

    def encode(self, first: int = 0, stop: int | None = None) -> bytes:
        """Consecutive rows as one value: their number, where each starts, and their bytes."""
        starts = self.starts[first : None if stop is None else stop + 1]
        size, head = (len(starts) - 1).to_bytes(4, "little"), (starts - starts[0]).astype("<u4")
        return b"".join([size, head.data, self.data[starts[0] : starts[-1]].data])

    @classmethod
    def decode(cls, value: bytes) -> Self:
        """What `encode` was given."""
        size = min(int.from_bytes(value[:4], "little"), len(value) // 4)
        return cls.gather([value], np.zeros(size, np.int64), np.arange(size))


@inline
def _put(data: Bytes, at: int, number: Any, size: int) -> None:
    for byte in range(size):
        data[np.uint64(at + byte)] = np.uint64(number) >> np.uint64(8 * byte)


@inline
def _get(data: Bytes, at: int, size: int) -> Any:
    number = np.uint64(0)
    for byte in range(size):
        number |= np.uint64(data[np.uint64(at + byte)]) << np.uint64(8 * byte)
    return number


@inline
def _copy(source: Bytes, start: int, stop: int, target: Bytes, at: int) -> int:
    while start < stop:
        target[np.uint64(at)] = source[np.uint64(start)]
        start, at = start + 1, at + 1
    return at


class _Keys(NamedTuple):
    """A section's name and its keys, joined. Key n is from `ends[n]`; its token from `cuts[n]`."""

    data: Bytes
    ends: Indexes
    cuts: Indexes


def _index(keys: Bytes) -> _Keys:
    ends, marks = (
        np.flatnonzero(keys == END) + 1,
        np.flatnonzero((keys == _SEPARATOR) | (keys == END)),
    )
    return _Keys(keys, ends, marks.take(marks.searchsorted(ends[:-1])))


def _completed(keys: list[str], wholes: Codes, shorts: Codes) -> Indexes:
    """Codes for short keys in the groups of whole ones. In `keys` they replace the short."""
    used = distinct(wholes)
    groups, group_codes = factorize([group_of(keys[code]) for code in used.tolist()])
    size = len(keys)
    pairs = group_codes.take(used.searchsorted(wholes)).astype(np.int64) * size + shorts
    new = distinct(pairs)
    keys += [groups[pair // size] + keys[pair % size] for pair in new.tolist()]
    for code in distinct(shorts).tolist():
        keys[code] = ""
    return size + new.searchsorted(pairs)


@inline
def _key_start(keys: _Keys, code: int, before: int) -> int:
    """Where the part of a key that must be written begins, after a cell with the code `before`."""
    start, size = keys.ends[code], keys.cuts[code] - keys.ends[code]
    same = before >= 0 and keys.data[start + size] == _SEPARATOR == keys.data[keys.cuts[before]]
    same = same and keys.cuts[before] - keys.ends[before] == size
    for at in range(size if same else 0):
        same = same and keys.data[start + at] == keys.data[keys.ends[before] + at]
    return int(start + size * same)


@loop
def _measure(keys: _Keys, cells: Cells, rows: Indexes, sizes: Indexes) -> None:
    for index, row in enumerate(rows):
        size, before = keys.ends[0] + 4, -1
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            code, value = cells.codes[cell] + 0, cells.values[cell]
            if not np.isnan(value):
                size += keys.ends[code + 1] - _key_start(keys, code, before) + 8 * (value != 1)
                before = code
        sizes[index] += size


_ONE_BITS = np.float64(1).view(np.uint64)


@loop
def _write(keys: _Keys, cells: Cells, rows: Indexes, cursors: Indexes, data: Bytes) -> None:
    for index, row in enumerate(rows):
        first = at = _copy(keys.data, 0, keys.ends[0], data, cursors[index]) + 4
        before = -1
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            code, value = cells.codes[cell] + 0, cells.values[cell]
            if np.isnan(value):
                continue
            at = _copy(keys.data, _key_start(keys, code, before), keys.ends[code + 1], data, at)
            before = code
            if value == 1:
                data[at - 1] = ONE
            else:
                _put(data, at, np.float64(value).view(np.uint64), 8)
                at += 8
        _put(data, first - 4, at - first, 4)
        cursors[index] = at


@loop
def _find(starts: Indexes, data: Bytes, name: Bytes, bounds: Indexes) -> None:
    """Note where the section's cells start and stop. No damage leads outside a row."""
    for row in range(len(bounds)):
        at, stop = starts[row], starts[row + 1]
        while at < stop:
            size, same = 0, True
            while at + size < stop and data[at + size] != END:
                same = same and size < len(name) and data[at + size] == name[size]
                size += 1
            first = at + size + 5
            if first > stop:
                break
            at = min(first + np.int64(_get(data, first - 4, 4)), stop)
            if same and size + 1 == len(name):
                bounds[row, 0], bounds[row, 1] = first, at
                break


@kernel
def _read(data: Bytes, bounds: Indexes) -> tuple[Indexes, Codes, Any, Codes]:
    """Each row's first cell; each cell's key and value, and the last cell with a whole key."""
    most = 0
    for row in range(len(bounds)):
        most += bounds[row, 1] - bounds[row, 0]
    starts = np.empty(len(bounds) + 1, np.int64)
    spans, bits = np.empty((most, 2), np.uint32), np.empty(most, np.uint64)
    whole = np.empty(most, np.uint32)
    starts[0] = count = 0
    for row in range(len(bounds)):
        at, stop = bounds[row, 0], bounds[row, 1]
        while at < stop:
            first = at
            while at < stop - 1 and data[np.uint64(at)] < ONE:
                at += 1
            spans[count, 0], spans[count, 1] = first, at - first
            is_short = count > starts[row] and data[np.uint64(first)] == _SEPARATOR
            whole[count] = whole[count - 1] if is_short else count
            has_value = data[np.uint64(at)] == END and at + 9 <= stop
            bits[count] = _get(data, at + 1, 8) if has_value else _ONE_BITS
            at, count = at + 1 + 8 * has_value, count + 1
        starts[row + 1] = count
    return starts, spans[:count], bits[:count].copy(), whole[:count]


@kernel
def _locate(starts: Indexes, data: Bytes, which: Indexes, rows: Indexes) -> tuple[Indexes, Indexes]:
    """Where rows of encoded values begin and end. One that its value lacks is empty."""
    begins, ends = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        first, stop = starts[which[index]], starts[which[index] + 1]
        size = np.int64(_get(data, first, 4)) if stop - first >= 4 else 0
        body = first + 4 * size + 8
        if row < size and body <= stop:
            begins[index] = body + np.int64(_get(data, first + 4 * row + 4, 4))
            ends[index] = min(body + np.int64(_get(data, first + 4 * row + 8, 4)), stop)
    return begins, ends


@kernel
def _take(data: Bytes, begins: Indexes, ends: Indexes) -> tuple[Indexes, Bytes]:
    starts = np.zeros(len(begins) + 1, np.int64)
    for row in range(len(begins)):
        starts[row + 1] = starts[row] + max(ends[row] - begins[row], 0)
    taken = np.empty(starts[-1], np.uint8)
    for row in range(len(begins)):
        source, target = data[begins[row] : ends[row]], taken[starts[row] :]
        for at in range(len(source)):
            target[at] = source[at]
    return starts, taken
