"""A batch of events as the task takes it: read by each model, and sorted for the join."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from stream_nb.engine.join.arrivals import (
    ANONYMOUS,
    DELETE,
    EVENT,
    LABEL,
    LABELLED,
    Arrivals,
    Columns,
)
from stream_nb.engine.join.hashes import Digests, hash_ids, hash_tenants
from stream_nb.engine.records.outcome import Source, per_row
from stream_nb.features.reader import Reader, Reading
from stream_nb.model.arrays import NO_CLASS, Codes, Flags, Indexes
from stream_nb.model.batch import Batch
from stream_nb.table.envelope import NO_TENANT, Tenants
from stream_nb.table.events import Events
from stream_nb.table.rejection import RejectedError, Rejection
from stream_nb.table.times import NO_TIME

_KINDS = np.array([LABELLED, EVENT, LABEL], np.uint8)


@dataclass
class Input:
    """Events, where they came from, and each model's reading of them, the champion's first."""

    events: Events
    source: Source
    readings: dict[str, Reading]
    per: str = ""
    """The champion's."""
    derive: Callable[[Indexes], None] = lambda _: None
    """Adds derived features to the readings of rows. Call it once for each that is predicted."""

    @classmethod
    def read(cls, events: Events, source: Source, readers: Mapping[str, Reader]) -> Input:
        """Read events once for each way in which models read them."""
        read = cache(partial(Reader.read, table=events.table))
        readings = {name: read(reader) for name, reader in readers.items()}
        return cls(events, source, readings, next(iter(readers.values())).rules.model.per)

    @property
    def batch(self) -> Batch:
        """The features, as the champion read them."""
        return next(iter(self.readings.values())).batch

    @cached_property
    def screened(self) -> tuple[Indexes, list[Rejection]]:
        """The rows that the champion can use, and the dead letters for all else."""
        events = self.events
        faults = next(iter(self.readings.values())).faults | events.faults
        if self.per and events.tenants and (lacks := events.tenants.codes == NO_TENANT).any():
            lacking = np.flatnonzero(lacks & ~self.late_labels).tolist()
            faults = dict.fromkeys(lacking, without_tenant(self.per)) | faults
        rows = np.delete(np.arange(len(events)), list(faults)) if faults else np.arange(len(events))
        rejected = [events.rejection(row, f.reason, str(f)) for row, f in faults.items()]
        return rows, sorted(events.rejections + rejected, key=lambda each: each.record or 0)

    @cached_property
    def times(self) -> Indexes:
        """Each row's time."""
        return event_times(self.events, self.source)

    @cached_property
    def late_labels(self) -> Flags:
        """Which rows are nothing but a label for their id."""
        events = self.events
        if events.ids is None:
            return np.zeros(len(events), np.bool_)
        flags: Flags = self.batch.blank_rows() & (events.labels.codes != NO_CLASS)
        if flags.any():
            flags[flags] = events.has_only(np.flatnonzero(flags))
        return flags

    @property
    def is_prompt(self) -> bool:
        """Whether no row is a late label, and none could wait for one."""
        codes = self.events.labels.codes[self.screened[0]]
        return self.events.ids is None or not ((codes == NO_CLASS).any() or self.late_labels.any())

    def arrivals(self) -> Arrivals:
        """The usable rows, with a delete for each record that deletes an id."""
        events, (rows, _) = self.events, self.screened
        labels, size = events.labels.codes, len(events)
        kinds, keys = np.full(size, ANONYMOUS, np.uint8), np.zeros(size, np.uint64)
        prints, tenants = np.zeros((2, size), np.uint32)
        if events.ids is not None:
            kinds = _KINDS.take((labels == NO_CLASS) + 2 * self.late_labels)
            ids: list[str] = events.id_texts  # type: ignore[assignment]
            if not all(ids):
                kinds[[not id_ for id_ in ids]] = ANONYMOUS
                ids = [id_ or "" for id_ in ids]
            keys, prints = hash_ids(ids), fingerprints(self.batch, events)
            tenants = hash_tenants(events.tenants) if self.per and events.tenants else tenants
        columns = Columns(kinds, keys, self.times, labels, prints, tenants, np.arange(size))
        arrivals = Arrivals(columns, events.labels.classes, size)
        arrivals = arrivals.select(rows) if len(rows) < size else arrivals
        records, deleted = list(events.deletes), list(events.deletes.values())
        owners = Tenants.of([events.deleted_tenants.get(r) if self.per else None for r in records])
        deletes = Arrivals.of(
            DELETE, hash_ids(deleted), np.full(len(deleted), NO_TIME), tenants=hash_tenants(owners)
        )
        return arrivals.insert(events.records[rows].searchsorted(records), deletes)


def without_tenant(per: str) -> RejectedError:
    """Why a model that has tenants cannot take an event."""
    return RejectedError(f"it names no tenant in {per!r}; see model.per")


def fingerprints(batch: Batch, events: Events) -> Codes:
    """What a producer's retry repeats: the features, and any time that the event states."""
    prints = Digests.of(batch).fingerprints
    return prints if events.times is None else prints + events.times.astype(np.uint32)


def event_times(events: Events, source: Source) -> Indexes:
    """Each row's `events.time` if that is set, and otherwise its record's."""
    times = events.times
    if times is None:
        times = per_row(record_times(source), events, NO_TIME)
    return times if source.now is None else np.minimum(times, source.now)


def record_times(source: Source) -> Indexes | None:
    """The records' timestamps in milliseconds, also where a producer gave them in seconds."""
    if source.times is None:
        return None
    times = np.asarray(source.times, np.int64)
    return np.where(in_seconds(times), 1000 * times, times)


def in_seconds(times: Indexes) -> Flags:
    """Which timestamps lie before 1973 as milliseconds, and after 2001 as seconds."""
    return (times >= 10**9) & (times < 10**11)
