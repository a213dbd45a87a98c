"""Opening the state of format 1, in which a waiting event was a *ticket* that held its JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.engine.join.arrivals import Arrivals, LabelRecord
from stream_nb.engine.join.hashes import hash_ids
from stream_nb.engine.join.join import Summary
from stream_nb.engine.join.queue import EARLY, WAITING
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.models.published import ANSWER, LEARNED, PROBABILITY
from stream_nb.engine.records.input import Input, fingerprints
from stream_nb.engine.records.waiting import pack_events
from stream_nb.engine.shards.shard import MODEL, StoredShard
from stream_nb.engine.stores.store import pack, unpack
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import NO_CLASS
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.snapshot import unpack as unpack_array
from stream_nb.table.rejection import Origin

GROUP_SIZE = 256
TICKETS_AT_ONCE = 10_000


class _Versioned(msgspec.Struct):
    version: int


class _Shard(msgspec.Struct):
    whole: bool
    models: dict[str, msgspec.Raw]
    counts: dict[str, int]
    dead_letters: dict[str, int]
    waiting: tuple[int, int, int, int]


class _Published(msgspec.Struct, array_like=True, gc=False):
    model: str
    classes: bytes
    probabilities: bytes
    predicted: int
    learned: int


class _Event(msgspec.Struct, array_like=True, tag=0, gc=False):
    id: str
    time: int
    payload: bytes
    label: str | None
    published: list[_Published]


class _Label(msgspec.Struct, array_like=True, tag=1, gc=False):
    id: str
    time: int
    payload: bytes
    label: str
    origin: Origin


Ticket = _Event | _Label
Read = Callable[[Sequence[bytes]], Input]
"""From events' JSON to each model's reading of them."""


def open_shard(data: bytes) -> StoredShard:
    """A shard's dump, of either format."""
    if unpack(data, _Versioned).version != 1:
        return unpack(data, StoredShard)
    old = unpack(data, _Shard)
    stores = {MODEL + name: {"part": bytes(part)} for name, part in old.models.items()}
    stores["counts"] = {"totals": pack(old.counts)}
    stores["dead letters"] = {"totals": pack(old.dead_letters)}
    stores["join"] = {
        "summary": pack(Summary(format_1=old.waiting[:2] if old.waiting[0] else None))
    }
    return StoredShard(2, old.whole, stores)


def open_parcel(data: bytes, read: Read) -> Arrivals:
    """A record of the join topic."""
    return _as_arrivals(unpack(data, list[Ticket]), read)


def open_waiting(
    records: Mapping[str, bytes], expected: tuple[int, int], read: Read
) -> Iterator[Arrivals]:
    """A shard's waiting tickets, oldest first. They must have the expected count and checksum."""
    tickets: list[Ticket] = []
    count = checksum = 0
    for group in sorted(int(key) for key in records if key.isdecimal()):
        _, times, packed = unpack(
            records[str(group)], tuple[list[str], list[int], list[bytes | None]]
        )
        changes = records.get(f"{group}.marks") or pack((b"\1" * len(packed), {}))
        present, labels = unpack(changes, tuple[bytes, dict[int, str]])
        for at, (time, data, here) in enumerate(zip(times, packed, present, strict=False)):
            if here and data:
                ticket: Any = unpack(data, Ticket)  # type: ignore[arg-type]
                tickets.append(ticket)
                ticket.time, ticket.label = time, labels.get(at, ticket.label)
                count, checksum = count + 1, checksum + group * GROUP_SIZE + at
        if len(tickets) >= TICKETS_AT_ONCE:
            yield _as_arrivals(tickets, read)
            tickets = []
    if (count, checksum) != expected:
        raise DamagedError(f"{count:,} waiting events were found of {expected[0]:,}")
    yield _as_arrivals(tickets, read)


def _as_arrivals(tickets: list[Ticket], read: Read) -> Arrivals:
    """Tickets as the join holds them now: an event's JSON is read into its features."""
    events = [ticket for ticket in tickets if isinstance(ticket, _Event)]
    given, rows = read([event.payload for event in events]), np.arange(len(events))
    if len(given.events) != len(events) or given.events.rejections:
        raise DamagedError("a waiting event is damaged")
    given.events.id_texts = [event.id for event in events]
    said = {name: (_predictions(name, events), rows) for name in given.readings}
    for name, (_, faults) in given.readings.items():
        starts, _, values = said[name][0].cells
        values[np.repeat(np.isin(rows, list(faults)), np.diff(starts))] = np.nan
    labels = [
        pack(LabelRecord(t.id, t.payload, t.origin)) for t in tickets if isinstance(t, _Label)
    ]
    is_label = np.array([isinstance(ticket, _Label) for ticket in tickets], np.bool_)
    order = np.argsort(np.argsort(is_label, kind="stable"))
    carried = Rows.stack([pack_events(given, rows, said), Rows.of(labels)]).take(order)
    prints = np.append(fingerprints(given.batch, given.events), np.zeros(len(labels), np.uint32))
    classes: dict[str, int] = {}
    codes = [classes.setdefault(t.label, len(classes)) if t.label else NO_CLASS for t in tickets]
    kinds, keys = np.where(is_label, EARLY, WAITING), hash_ids([t.id for t in tickets])
    times = np.array([min(max(ticket.time, 0), 2**52) for ticket in tickets], np.int64)
    return Arrivals.of(
        kinds, keys, times, np.array(codes, np.int32), list(classes), carried, prints[order]
    )


def _predictions(model: str, events: list[_Event]) -> Batch:
    """What one model said of each event, as the cells of `models/published.py`."""
    keys: dict[str, int] = {}
    starts, codes, values = [0], list[int](), list[float]()
    for event in events:
        cells = {LEARNED: 0.0}
        for said in (each for each in event.published if each.model == model):
            try:
                classes = msgspec.json.decode(said.classes, type=list[str])
            except ValueError:
                raise DamagedError("a waiting event is damaged") from None
            shares = unpack_array(said.probabilities, "<f8", len(classes)).tolist()
            cells = {PROBABILITY + name: share for name, share in zip(classes, shares, strict=True)}
            cells[LEARNED] = said.learned
            if 0 <= said.predicted < len(classes):
                cells[ANSWER + classes[said.predicted]] = 1.0
        codes += [keys.setdefault(key, len(keys)) for key in cells]
        values += cells.values()
        starts.append(len(codes))
    return Batch(
        list(keys),
        Cells(np.array(starts), np.array(codes, np.uint32), np.array(values, np.float64)),
    )
