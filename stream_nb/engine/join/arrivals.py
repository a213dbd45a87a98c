"""Arrivals: records as the join sees them, whether from the input, a topic of labels or a peer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np

from stream_nb.engine.join.hashes import Keys
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.stores.store import pack, unpack
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import NO_CLASS, Bytes, Classes, Codes, Flags, Indexes
from stream_nb.table.rejection import Origin

# The kinds of arrival. Those below are the states of an entry, which has moved here as it was.
ANONYMOUS = 6  # an event without an id, so it cannot wait
EVENT = 7  # one with an id and no label
LABELLED = 8  # one with both
LABEL = 9  # an id and a label, on the input
TIMED_LABEL = 10  # one from elsewhere, so that its time, not its place, says whether it is late
FINAL_LABEL = 11  # one whose id never comes again, so that nothing need be remembered
DELETE = 12
RECEIPT = 13  # an early label's copy has found its event on another shard

NO_ROW = -1
_TYPES = ("u1", "<u8", "<i8", "<i4", "<u4", "<u4")


class Columns(NamedTuple):
    """Arrivals as arrays.

    `labels` are positions among some classes, and `rows` say where to find the rest.
    """

    kinds: Bytes
    keys: Keys
    times: Indexes
    labels: Classes
    fingerprints: Codes
    tenants: Codes  # as `hash_tenants` gives them
    rows: Indexes

    def select(self, which: Indexes | Flags | slice) -> Self:
        """Some of the arrivals."""
        return type(self)._make(column[which] for column in self)


class LabelRecord(msgspec.Struct, array_like=True, gc=False):
    """A label's row: the record as it was sent, for the dead letter that it may become."""

    id: str
    payload: bytes
    origin: Origin


class _Parcel(msgspec.Struct):
    columns: list[bytes]
    classes: list[str]
    rows: bytes


@dataclass(frozen=True)
class Arrivals:
    """Records in the order in which the join takes them.

    A row below `events` is one of the batch at hand. Those from there on are `carried` here: an
    event that was predicted elsewhere, or a LabelRecord.
    """

    columns: Columns
    classes: Sequence[str] = ()
    events: int = 0
    carried: Rows = Rows.of([])  # noqa: RUF009

    def __len__(self) -> int:
        return len(self.columns.kinds)

    @classmethod
    def of(
        cls,
        kinds: Bytes | int,
        keys: Keys,
        times: Indexes,
        labels: Classes | int = NO_CLASS,
        classes: Sequence[str] = (),
        carried: Rows | None = None,
        fingerprints: Codes | int = 0,
        tenants: Codes | int = 0,
    ) -> Self:
        """Arrivals that each carry a row, or that have none."""
        size = len(keys)
        rows = np.full(size, NO_ROW) if carried is None else np.arange(size)
        given = kinds, keys, times, labels, fingerprints, tenants
        columns = (np.full(size, column, kind) for column, kind in zip(given, _TYPES, strict=True))
        return cls(
            Columns._make([*columns, rows]), classes, 0, Rows.of([]) if carried is None else carried
        )

    @classmethod
    def none(cls) -> Self:
        """No arrivals."""
        return cls.of(EVENT, np.empty(0, np.uint64), np.empty(0, np.int64))

    def select(self, which: Indexes | Flags | slice) -> Self:
        """Some of the arrivals."""
        return replace(self, columns=self.columns.select(which))

    def compact(self) -> Self:
        """The same arrivals, which are not of a batch, with only the rows that they carry."""
        carried, rows = self.carried.take(self.columns.rows), np.arange(len(self))
        return replace(self, columns=self.columns._replace(rows=rows), carried=carried)

    @classmethod
    def chain(cls, parts: Sequence[Self]) -> Self:
        """Each part's arrivals in turn. Only the first part may be of a batch."""
        if len(parts) < 2:
            return parts[0] if parts else cls.none()
        classes: dict[str, int] = {}
        moved, shift = [], 0
        for part in parts:
            codes = [classes.setdefault(name, len(classes)) for name in part.classes]
            labels, rows = np.array([*codes, NO_CLASS], np.int32), part.columns.rows
            rows = np.where(rows == NO_ROW, NO_ROW, rows + shift) if shift else rows
            moved.append(part.columns._replace(labels=labels.take(part.columns.labels), rows=rows))
            shift += part.events + part.carried.size
        columns = Columns._make(map(np.concatenate, zip(*moved, strict=True)))
        return cls(columns, list(classes), parts[0].events, Rows.stack([p.carried for p in parts]))

    def insert(self, before: Indexes, other: Self) -> Self:
        """With others among them, which are not of a batch. `before` never falls."""
        if not len(other):
            return self
        order = np.insert(np.arange(len(self)), before, len(self) + np.arange(len(other)))
        return self.chain([self, other]).select(order)

    def encode(self) -> bytes:
        """Arrivals that are not of a batch, to be sent or saved. A stored format."""
        columns = [column.tobytes() for column in self.columns[:-1]]
        return pack(_Parcel(columns, list(self.classes), self.compact().carried.encode()))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """What `encode` was given, checked, since the join trusts every number."""
        parcel = unpack(data, _Parcel)
        rows = Rows.decode(parcel.rows)
        try:
            kinds, keys, times, labels, fingerprints, tenants = (
                np.frombuffer(column, kind).reshape(rows.size)
                for column, kind in zip(parcel.columns, _TYPES, strict=True)
            )
        except ValueError:
            raise DamagedError("its columns are not equally long") from None
        if ((kinds > RECEIPT) | (labels < NO_CLASS) | (labels >= len(parcel.classes))).any():
            raise DamagedError("it holds an impossible number")
        return cls.of(kinds, keys, times, labels, parcel.classes, rows, fingerprints, tenants)
