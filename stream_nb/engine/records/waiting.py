"""What a waiting event's row holds, and the way from the join's references to rows and records.

The sections are a stored format: the id, any tenant, the champion's features, those of each
model that reads them otherwise, and each model's prediction.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.engine.join.arrivals import NO_ROW, Arrivals, LabelRecord
from stream_nb.engine.join.blocks import Blocks
from stream_nb.engine.join.context import (
    AMBIGUOUS,
    AMBIGUOUS_TENANT,
    DUPLICATE,
    EVICTED,
    EXPIRED,
    NOBODY,
)
from stream_nb.engine.join.rows import Rows, Section
from stream_nb.engine.records.input import Input
from stream_nb.engine.records.outcome import per_row
from stream_nb.engine.stores.store import pack, unpack
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Flags, Indexes
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.keys import Kind, field_of, token_of
from stream_nb.model.strings import END
from stream_nb.table.envelope import NO_TENANT, Tenants
from stream_nb.table.rejection import Origin, Reason, Rejection

ID, TENANT, FEATURES, PREDICTION = "i", "t", "x", "p"
EVENT_START = ID.encode() + bytes([END])
"""How an event's row begins. A label's is its record."""

_REFUSALS = {
    DUPLICATE: (Reason.DUPLICATE_LABEL, "{!r} already has a label, or its wait has ended"),
    AMBIGUOUS: (
        Reason.AMBIGUOUS_LABEL,
        "several different events wait under the id {!r}; if they are versions of one thing, "
        "set labels.updates = true",
    ),
    AMBIGUOUS_TENANT: (
        Reason.AMBIGUOUS_LABEL,
        "several tenants have the id {!r}; give the label its tenant, and see labels.tenant",
    ),
    EXPIRED: (Reason.UNMATCHED_LABEL, "no event {!r} was waiting for this label (expired)"),
    EVICTED: (Reason.UNMATCHED_LABEL, "{!r} was evicted: see limits.waiting_bytes"),
}


def pack_events(
    given: Input, rows: Indexes, predictions: Mapping[str, tuple[Batch, Indexes]]
) -> Rows:
    """Some of a batch's events, each with a row of each model's predictions."""
    events, source = given.events, given.source
    ids = [id_ or "" for id_ in map(events.id_texts.__getitem__, rows.tolist())]
    partitions = per_row(source.partitions, events, source.partition)[rows].astype(np.float64)
    each = np.arange(len(rows))
    cells = Cells(np.arange(len(rows) + 1), each.astype(np.uint32), partitions)
    sections: list[Section] = [(ID, Batch(ids, cells), each), (FEATURES, given.batch, rows)]
    if tenants := events.tenants:
        codes = tenants.codes[rows]
        named = Cells(cells.starts, codes.clip(0).astype(np.uint32), np.where(codes < 0, np.nan, 1))
        sections.append((TENANT, Batch(tenants.names or [""], named), each))
    for name, (batch, _) in given.readings.items():
        if batch is not given.batch:
            sections.append((FEATURES + name, batch, rows))
        sections.append((PREDICTION + name, *predictions[name]))
    return Rows.pack(sections)


def tenants_of_rows(rows: Rows) -> Tenants:
    """The tenant of each event."""
    batch, _ = rows.unpack(TENANT)
    codes = np.full(rows.size, NO_TENANT, np.int32)
    codes[np.diff(batch.cells.starts) > 0] = batch.cells.codes
    return Tenants(list(batch.keys), codes)


def partitions_of_rows(rows: Rows) -> Indexes:
    """The partition that each event or label came on, or -1 if its row is empty."""
    batch, found = rows.unpack(ID)
    partitions = np.full(rows.size, -1)
    partitions[found] = batch.cells.values
    for row in np.flatnonzero(~found & (np.diff(rows.starts) > 0)).tolist():
        partitions[row] = unpack(rows.row(row), LabelRecord).origin.partition
    return partitions


class References:
    """Finds what the join's references stand for: a row of the batch, or a packed row."""

    def __init__(self, given: Input, arrivals: Arrivals, blocks: Blocks) -> None:
        self._given, self._arrivals, self._blocks = given, arrivals, blocks
        self._rows = np.append(arrivals.columns.rows, NO_ROW)

    def in_batch(self, references: Indexes) -> Indexes:
        """The batch's row for each reference, or NO_ROW."""
        rows = self._rows.take(np.maximum(references, -1))
        return np.where(rows < self._arrivals.events, rows, NO_ROW)

    def packed(self, references: Indexes, others: Sequence[tuple[Flags, Rows]] = ()) -> Rows:
        """Each one's row. That of one in the batch is empty, unless it is among `others`."""
        rows = self._rows.take(np.maximum(references, -1)) - self._arrivals.events
        stored, carried = (references < 0) & (references != NOBODY), rows >= 0
        parts = list(others)
        if stored.any():
            parts.append((stored, self._blocks.read(~references[stored])))
        if carried.any():
            parts.append((carried, self._arrivals.carried.take(rows[carried])))
        if len(parts) == 1 and parts[0][0].all():
            return parts[0][1]
        order, first = np.full(len(references), NO_ROW), 0
        for which, part in parts:
            order[which], first = np.arange(first, first + part.size), first + part.size
        return (parts[0][1] if len(parts) == 1 else Rows.stack([p for _, p in parts])).take(order)

    def refusals(self, refusals: Indexes, classes: Sequence[str]) -> list[Rejection]:
        """The dead letters for labels that the join has turned away."""
        references, whys, labels = refusals.T
        causes = [_REFUSALS[why] for why in whys.tolist()]
        return self.dead_letters(references, causes, [classes[n] for n in labels.tolist()])

    def dead_letters(
        self, references: Indexes, causes: Sequence[tuple[Reason, str]], labels: Sequence[str]
    ) -> list[Rejection]:
        """One for each reference. Its id takes the place of {!r} in the message."""
        events, packed = self._given.events, self.packed(references)
        letters = []
        for at, row in enumerate(self.in_batch(references).tolist()):
            reason, message = causes[at]
            record = _as_record(packed.row(at), labels[at]) if row == NO_ROW else None
            message = message.replace("{!r}", repr(record.id if record else events.id_texts[row]))
            if record:
                letters.append(Rejection(None, reason, message, record.payload, record.origin))
            else:
                letters.append(events.rejection(row, reason, message))
        return letters


def label_records(given: Input, rows: Indexes) -> Rows:
    """Some of a batch's rows, as the labels that they are."""
    events, source, sent = given.events, given.source, given.events.originals()
    partitions = per_row(source.partitions, events, source.partition)[rows].tolist()
    places = zip(
        rows.tolist(), partitions, per_row(source.offsets, events)[rows].tolist(), strict=True
    )
    return Rows.of(
        [
            pack((events.id_texts[row], sent[row], (source.topic, partition, offset)))
            for row, partition, offset in places
        ]
    )


def _as_record(row: bytes, label: str) -> LabelRecord:
    """A label's record. An event's is gone, so its features stand in for it."""
    if row and not row.startswith(EVENT_START):
        try:
            return unpack(row, LabelRecord)
        except DamagedError:
            row = b""
    rows = Rows.of([row])
    ids, features = rows.unpack(ID)[0].keys, rows.unpack(FEATURES)[0]
    event: dict[str, Any] = {}
    for code, value in zip(
        features.cells.codes.tolist(), features.cells.values.tolist(), strict=True
    ):
        key = features.keys[code]
        if key[:1] in (Kind.GAUSSIAN, Kind.COUNTS):
            event[field_of(key)] = value
        else:
            event[field_of(key)] = f"{event.get(field_of(key), '')} {token_of(key)}".lstrip()
    tenant = {"tenant": names[0]} if (names := tenants_of_rows(rows).names) else {}
    payload = msgspec.json.encode({"id": "".join(ids), **tenant, "label": label, "features": event})
    return LabelRecord("".join(ids), payload, Origin("", -1, -1))
