"""The Table: events by column, in the one form that every format is decoded to.

A value gets its type here, and its meaning later, from `stream_nb.features`.

>>> table = tabulate([{"x": n, "device": {"os": "ios"}} for n in range(20)])
>>> table.lookup("x").numbers[:3], table.lookup("device.os").coded().distinct
(array([0., 1., 2.]), ['ios'])
"""

import struct
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import chain, repeat
from math import nan
from operator import iadd
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import Flags, Floats, Indexes
from stream_nb.table.coded import Coded, code_numbers, code_objects
from stream_nb.table.paths import ancestors, dig, leaves, overlap
from stream_nb.values import LARGEST

FEW_ROWS = 12
"""Fewer rows than this are read faster one by one than by columns."""
DEEPEST_TABLE = 8
_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])


@dataclass
class Column:
    """One field of many events: its values as they came, and by type where they are regular."""

    source: NDArray[Any] | Callable[[], list[Any]]
    """The values exactly. A format that has no Python objects makes them only on demand."""
    numbers: NDArray[Any] | None = None
    """The values that are numbers, or spell them. Other rows have NaN."""
    others: Coded | None = None
    """The values that are not among `numbers`, if there are any or the format had codes."""
    members: Table | None = None
    """The parts of values that are objects, or arrays of numbers that are equally long."""
    times: Floats | None = None
    """The milliseconds since 1970 of values that the format declares to be times."""

    @classmethod
    def of(cls, values: list[Any] | NDArray[Any] | Coded, depth: int = 0) -> Self:
        """Python values, or an array of numbers with NaN for the gaps."""
        if isinstance(values, np.ndarray):
            return cls(values, values)
        if isinstance(values, Coded):
            return cls(values.tolist, others=values)
        if (floats := _as_floats(values)) is not None:
            return cls.of(floats[0])
        if (numbers := as_numbers(values)) is not None:
            return cls(lambda: values, numbers)
        return cls(lambda: values, members=_members(values, depth + 1))

    @cached_property
    def values(self) -> list[Any]:
        """Each row's value."""
        return self.source() if callable(self.source) else self.source.tolist()

    def coded(self) -> Coded:
        """Each row's value, as a code."""
        if self.others and self.numbers is None:
            return self.others
        return code_objects(self.values) if callable(self.source) else code_numbers(self.source)


@dataclass(frozen=True)
class Table:
    """Events, as a column for each field.

    Events that are too few or too unlike for columns to pay stay whole, in `dicts`.
    """

    size: int
    columns: dict[Any, Column] = field(default_factory=dict)
    dicts: Sequence[dict[Any, Any]] | None = None

    def lookup(self, path: str) -> Column | None:
        """The values at a dotted path, or None if no event can have any."""
        if self.dicts is not None:
            get: Any = dig if "." in path else dict.get
            return Column(list(map(get, self.dicts, repeat(path))).copy)
        if path in self.columns:
            return self.columns[path]
        for above in ancestors(path):
            if column := self.columns.get(above):
                rest = path[len(above) + 1 :]
                if column.members is None:
                    return Column.of([dig(value, rest) for value in column.values])
                if found := column.members.lookup(rest):
                    return found
        return None

    def row(self, row: int) -> dict[Any, Any]:
        """One event."""
        if self.dicts is not None:
            return self.dicts[row]
        return {name: column.values[row] for name, column in self.columns.items()}

    def rows(self) -> list[dict[Any, Any]]:
        """Every event."""
        if not self.columns:
            return list(map(self.row, range(self.size)))
        values = zip(*(column.values for column in self.columns.values()), strict=True)
        return list(map(dict, map(zip, repeat(self.columns), values)))

    def has_values(self, rows: Indexes, outside: Collection[str], prefix: str = "") -> Flags:
        """Whether each of these rows has any value outside some paths."""

        def each(values: Sequence[Any], path: str) -> Flags:
            chosen = list(map(values.__getitem__, rows.tolist()))
            if chosen.count(None) == len(chosen):
                return np.zeros(len(rows), bool)
            paths = (leaves(value, path, bool(path)) for value in chosen)
            return np.array([any(path not in outside for path in its) for its in paths])

        if self.dicts is not None:
            return each(self.dicts, prefix[:-1])
        found = np.zeros(len(rows), bool)
        for name, column in self.columns.items():
            if (path := f"{prefix}{name}") in outside or found.all():
                pass
            elif column.members:
                found |= column.members.has_values(rows, outside, f"{path}.")
            elif column.numbers is not None and not column.others:
                found |= ~np.isnan(column.numbers[rows])
            else:
                found |= each(column.values, path or ".")
        return found


def tabulate(events: Sequence[dict[Any, Any]], depth: int = 0) -> Table:
    """Dicts as a table.

    A column can't tell null from absent, which matters beside a dotted name: see `Field.members`.
    """
    whole = Table(len(events), dicts=events)
    if len(events) < FEW_ROWS:
        return whole
    for sample in (events[:200], events):
        names = dict.fromkeys(chain.from_iterable(sample))
        if not is_dense(len(names), sum(map(len, sample)) / len(sample)) or overlap(names):
            return whole
    columns = {name: Column.of(list(map(dict.get, events, repeat(name))), depth) for name in names}
    return Table(len(events), columns)


def stack(tables: Sequence[Table]) -> Table:
    """The events of each table in turn."""
    if len(tables) == 1:
        return tables[0]
    names = tables[0].columns.keys() if tables else None
    if not names or any(table.columns.keys() != names for table in tables):
        return tabulate([row for table in tables for row in table.rows()])
    columns = {name: _stack([table.columns[name] for table in tables]) for name in names}
    return Table(sum(table.size for table in tables), columns)


def _stack(parts: list[Column]) -> Column:
    def values() -> list[Any]:
        return reduce(iadd, (part.values for part in parts), [])

    if all(part.numbers is not None and not part.others for part in parts):
        return Column(values, np.concatenate([part.numbers for part in parts]))
    if all(part.members for part in parts):
        return Column(values, members=stack([part.members for part in parts if part.members]))
    return Column.of(values())


def is_dense(names: int, per_event: float) -> bool:
    """Whether a column for each name is worth its gaps."""
    return names <= 4 * per_event + 16


def split_rows(values: list[Any], floats: Sequence[bool]) -> list[Column]:
    """The columns of rows that lie end to end in `values`, which is used up.

    Those that are expected to be `floats` are converted together, in the order of memory.
    """
    width, size = len(floats), len(values) // len(floats)
    others = {at: values[at::width] for at in range(width) if not floats[at]}
    matrix = None
    if len(others) < width / 2:
        for at in others:
            values[at::width] = [0.0] * size
        matrix = _as_floats(values, width)
    rest = (lambda at: values[at::width]) if matrix is None else matrix.__getitem__
    return [Column.of(others[at] if at in others else rest(at)) for at in range(width)]


def _as_floats(values: list[Any], width: int = 1) -> Floats | None:
    """An array for each column, if all values are floats.

    MessagePack is the quickest way from floats to an array that also checks each type.
    """
    with suppress(TypeError, ValueError, OverflowError, RecursionError):
        if len(values) > 100 and set(map(type, values[:8])) == {float}:
            header = 3 if len(values) < 2**16 else 5
            floats = np.frombuffer(msgspec.msgpack.encode(values), _PACKED_FLOAT, offset=header)
            if len(floats) == len(values) and (floats["tag"] == 0xCB).all():
                return floats["value"].reshape(-1, width).T.astype(np.float64, order="C")
    return None


def as_numbers(values: list[Any]) -> Floats | None:
    """The values as an array, if they are only numbers and gaps, or all spell numbers."""
    with suppress(TypeError, ValueError, OverflowError, RecursionError):
        if len(values) > FEW_ROWS and type(values[0]) is str:
            spelled = np.array(msgspec.convert(values, list[float], strict=False))
            return spelled if (np.abs(spelled) <= LARGEST).all() else None
    with suppress(msgspec.ValidationError, OverflowError):
        numbers = msgspec.convert(values, list[float | None])
        pack = struct.Struct(f"{len(numbers)}d").pack
        with suppress(struct.error):  # It takes no gaps.
            return np.frombuffer(pack(*numbers))
        return np.frombuffer(pack(*[nan if number is None else number for number in numbers]))
    return None


def _members(values: list[Any], depth: int) -> Table | None:
    """A field that few events have stays whole, so that no odd event makes columns for all."""
    first = next((value for value in values if value is not None), None)
    if type(first) not in (dict, list) or depth > DEEPEST_TABLE:
        return None
    if set(map(type, values)) <= {dict, type(None)} and values.count(None) < 0.9 * len(values):
        return tabulate([value or {} for value in values], depth)
    if type(first) is list and 0 < len(first) <= 100 * len(values):
        with suppress(ValueError, OverflowError):
            msgspec.convert(values, list[list[float | None]])
            places = enumerate(zip(*values, strict=True))
            return Table(len(values), {at: Column.of(list(its)) for at, its in places})
    return None
