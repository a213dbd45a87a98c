"""Tables: events' values before any meaning is given to them."""

import struct
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, repeat
from math import nan
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import Codes, Flags, Floats, Indexes
from stream_nb.values import LARGEST, as_json_type

FEW_ROWS = 12
"""Fewer rows than this are read faster one by one than by columns."""
_PACKED_FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])


class Coded(NamedTuple):
    """A column as its distinct values, and the position of each row's value among them."""

    distinct: list[Any]
    codes: Codes


class Strings(ABC):
    """A column of strings that a library holds, and converts only as far as is asked."""

    @abstractmethod
    def __getitem__(self, row: int) -> str | None: ...

    @abstractmethod
    def tolist(self) -> list[Any]:
        """Each row's string, or None."""

    @abstractmethod
    def coded(self) -> Coded:
        """The distinct strings."""

    @abstractmethod
    def numbers_and_rest(self) -> "tuple[Floats, Strings] | None":
        """If many rows spell numbers: those, and the rest. Each has gaps for the other."""


Column = NDArray[Any] | Coded | Strings | list[Any]
"""An array holds numbers only, with NaN for a gap. A list holds anything."""


@dataclass(frozen=True)
class Columns:
    """Events that mostly share their fields."""

    size: int
    columns: dict[Any, Column]

    def lookup(self, path: str) -> Column | None:
        """The values at a dotted path, or None if no event has any."""
        if path in self.columns:
            return self.columns[path]
        above = (
            [name for name in self.columns if path.startswith(f"{name}.")] if "." in path else []
        )
        if not above:
            return None
        return [dig({above[0]: value}, path) for value in as_list(self.columns[above[0]])]

    def row(self, row: int) -> dict[Any, Any]:
        """One event."""
        return {
            name: column.distinct[column.codes[row]] if isinstance(column, Coded) else column[row]
            for name, column in self.columns.items()
        }


@dataclass(frozen=True)
class Rows:
    """Events that are few, or whose fields vary."""

    events: Sequence[dict[Any, Any]]

    @property
    def size(self) -> int:
        """How many events there are."""
        return len(self.events)

    def lookup(self, path: str) -> Column | None:
        """The values at a dotted path."""
        if "." in path:
            return [dig(event, path) for event in self.events]
        return list(map(dict.get, self.events, repeat(path)))

    def row(self, row: int) -> dict[Any, Any]:
        """One event."""
        return self.events[row]


Table = Columns | Rows


def tabulate(events: Sequence[dict[Any, Any]]) -> Table:
    """Dicts as the table that is quickest to read."""
    if len(events) < FEW_ROWS:
        return Rows(events)
    for sample in (events[:200], events):
        names = dict.fromkeys(chain.from_iterable(sample))
        if not is_dense(len(names), sum(map(len, sample)) / len(sample)):
            return Rows(events)
    return Columns(len(events), {n: list(map(dict.get, events, repeat(n))) for n in names})


def is_dense(names: int, per_event: float) -> bool:
    """Whether a column for each name is worth its gaps."""
    return names <= 4 * per_event + 16


def dig(event: Any, path: str) -> Any:
    """The value at a dotted path, whether its dots are nesting or part of a name."""
    if not isinstance(event, dict):
        return None
    if path in event:
        return event[path]
    for at, letter in enumerate(path):
        if letter == "." and path[:at] in event:
            return dig(event[path[:at]], path[at + 1 :])
    return None


def has_values(table: Table, rows: Indexes, outside: Sequence[str]) -> Flags:
    """Whether each of these rows has any value outside some paths."""
    if isinstance(table, Rows):
        return np.array([_has_value(table.events[r], "", outside) for r in rows.tolist()], bool)
    found = np.zeros(len(rows), bool)
    for name, column in table.columns.items():
        if name in outside:
            continue
        if isinstance(column, np.ndarray):
            found |= ~np.isnan(column[rows])
            continue
        values = list(map(as_list(column).__getitem__, rows.tolist()))
        if values.count(None) < len(values):
            found |= [_has_value(value, f"{name}.", outside) for value in values]
    return found


def _has_value(value: Any, prefix: str, outside: Sequence[str]) -> bool:
    if not isinstance(value, dict):
        return value is not None and (value := as_json_type(value)) == value and value != ""
    members = ((f"{prefix}{name}", member) for name, member in value.items())
    return prefix.count(".") > 32 or any(
        path not in outside and _has_value(member, f"{path}.", outside) for path, member in members
    )


def as_list(column: Column) -> list[Any]:
    """Each row's value."""
    if isinstance(column, Coded):
        return list(map(column.distinct.__getitem__, column.codes.tolist()))
    return column if isinstance(column, list) else column.tolist()


def factorize(values: Sequence[Any]) -> Coded:
    """Code hashable values. Those that compare equal, such as 1 and True, become one."""
    codes: dict[Any, int] = defaultdict(count().__next__)
    found = itemgetter(*values)(codes) if len(values) > 1 else [codes[value] for value in values]
    if len(codes) <= 256:
        return Coded(list(codes), np.frombuffer(bytes(found), np.uint8).astype(np.uint32))
    return Coded(list(codes), np.fromiter(found, np.uint32, len(found)))


def encode(column: Column) -> Coded:
    """Any column as few distinct values as is safe. They may include some that no row has."""
    if isinstance(column, Coded):
        return column
    if isinstance(column, Strings):
        return column.coded()
    if isinstance(column, list):
        with suppress(TypeError):
            coded = factorize(column)
            # Only numbers and booleans are equal across types.
            if set(map(type, coded.distinct)) <= {str, type(None)}:
                return coded
            kinds = set(map(type, column))
            if kinds <= {str, int, float, type(None)} or kinds <= {str, bool, type(None)}:
                return coded
        return Coded(column, np.arange(len(column), dtype=np.uint32))
    if column.dtype.kind in "iu" and len(column):
        column = np.ascontiguousarray(column)
        low, high = int(column.min()), int(column.max())
        if high - low < min(len(column), 256) and high < 2**63:
            codes = np.subtract(column, low, dtype=np.int64, casting="unsafe") if low else column
            return Coded(list(range(low, high + 1)), codes.astype(np.uint32))
    distinct, codes = np.unique(column, return_inverse=True)
    return Coded(distinct.tolist(), codes.astype(np.uint32))


def as_numbers(column: Column) -> Floats | None:
    """The column as an array, if it holds only numbers and gaps."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    if not isinstance(column, list):
        return None
    with suppress(TypeError, ValueError, OverflowError, RecursionError):
        if len(column) > 100 and set(map(type, column[:8])) == {float}:
            # MessagePack is the quickest way from floats to an array that also checks each type.
            header = 3 if len(column) < 2**16 else 5
            floats = np.frombuffer(msgspec.msgpack.encode(column), _PACKED_FLOAT, offset=header)
            if len(floats) == len(column) and (floats["tag"] == 0xCB).all():
                return floats["value"].astype(np.float64)
        if len(column) > FEW_ROWS and type(column[0]) is str:
            spelled = np.array(msgspec.convert(column, list[float], strict=False))
            if (np.abs(spelled) <= LARGEST).all():
                return spelled
    with suppress(msgspec.ValidationError, OverflowError):
        numbers = msgspec.convert(column, list[float | None])
        pack = struct.Struct(f"{len(numbers)}d").pack
        with suppress(struct.error):  # It takes no gaps.
            return np.frombuffer(pack(*numbers))
        return np.frombuffer(pack(*[nan if number is None else number for number in numbers]))
    return None


def as_table(column: list[Any]) -> Table | None:
    """The members of a column of objects, or of arrays of numbers that are equally long."""
    first = next((value for value in column if value is not None), None)
    if type(first) is dict and set(map(type, column)) <= {dict, type(None)}:
        return tabulate([value or {} for value in column])
    if type(first) is list and 0 < len(first) <= 100 * len(column):
        with suppress(ValueError, OverflowError):
            msgspec.convert(column, list[list[float | None]])
            positions = enumerate(zip(*column, strict=True))
            return Columns(len(column), {at: list(values) for at, values in positions})
    return None
