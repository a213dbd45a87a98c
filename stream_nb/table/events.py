"""Events: a table with its ids and labels, and the way back to the records that it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stream_nb.model.arrays import Flags, Indexes
from stream_nb.table.columns import Column, Table
from stream_nb.table.envelope import Labels, Tenants
from stream_nb.table.rejection import Faults, Reason, Rejection
from stream_nb.values import id_text


@dataclass
class Events:
    """One row for each event.

    `records` has each row's record. `in_array` is None if no record held an array of events.
    `rejections` are the records and elements that never became rows; `faults` are the rows whose
    id, label or time cannot be used. `sent` are the records' bytes, if they came as bytes.
    """

    table: Table
    ids: list[Any] | None
    labels: Labels
    faults: Faults
    records: Indexes
    as_json: Callable[[], Sequence[bytes]]
    sent: Sequence[bytes | None] | None = None
    in_array: list[bool] | None = None
    rejections: list[Rejection] = field(default_factory=list)
    skipped: int = 0
    times: Indexes | None = None
    """Each row's `events.time` in milliseconds, or NO_TIME. None if that setting is not made."""
    tenants: Tenants | None = None
    """None unless `model.per` is set."""
    envelope: Sequence[str] = ()
    """The paths of the id, the label, the time and the tenant."""
    deletes: dict[int, str] = field(default_factory=dict)
    """For each record that is a tombstone or one of Debezium's deletes, the id that is gone."""
    deleted_tenants: dict[int, str] = field(default_factory=dict)
    """The tenant of each of those that names one."""
    lookup: Callable[[str], Column | None] = lambda _: None
    """The values at a path, which may also be a record's key or header."""

    def __len__(self) -> int:
        return self.table.size

    @cached_property
    def payloads(self) -> Sequence[bytes]:
        """Each event as JSON."""
        return self.as_json()

    @cached_property
    def id_texts(self) -> list[str | None]:
        """Each row's id as it is compared."""
        if self.ids is None:
            return [None] * len(self)
        as_sent = set(map(type, self.ids)) == {str} and all(self.ids)
        return self.ids if as_sent else list(map(id_text, self.ids))

    def originals(self) -> Sequence[bytes]:
        """What each row's dead letter would hold."""
        if (sent := self.sent) is None:
            return self.payloads
        whole: list[Any] = list(map(sent.__getitem__, self.records.tolist()))
        if self.in_array is None:
            return whole
        rows = zip(self.payloads, whole, self.in_array, strict=True)
        return [payload if apart else record for payload, record, apart in rows]

    def rejection(self, row: int, reason: Reason, message: str) -> Rejection:
        """The dead letter for a row: its record, or itself alone if that held an array."""
        payload = self.payloads[row] if self.in_array and self.in_array[row] else None
        return Rejection(int(self.records[row]), reason, message, payload)

    def has_only(self, rows: Indexes) -> Flags:
        """Whether each of these rows has no value outside its id, label, time and tenant."""
        return ~self.table.has_values(rows, self.envelope)
