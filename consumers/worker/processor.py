"""Handing records and time to the engine, and its outcome to the open transaction."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np

from consumers.kafka import Partition, Records
from consumers.metrics.monitor import Monitor
from consumers.state.commit import Transactions
from consumers.state.forwarding import unwrap_all
from consumers.state.log import Progress
from consumers.state.owned import OwnedShard
from consumers.topic_checks import labels_overwrite_events
from consumers.topics import Layout
from consumers.worker.formats import Formats
from consumers.worker.intake import FORESEEN, Batch, try_decoding
from consumers.worker.outputs import Envelopes, dead_letter
from consumers.worker.progress_log import ProgressLog
from consumers.worker.retries import Retries, Unprocessable
from stream_nb.engine import Engine, Outcome, Source
from stream_nb.engine.clock import FOREVER, advance, new_clock, ranks
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.records.input import event_times, record_times
from stream_nb.engine.records.labels import label_times
from stream_nb.formats.output import Answers
from stream_nb.model.arrays import NO_CLASS, Indexes, Structured
from stream_nb.table.events import Events
from stream_nb.table.rejection import Origin, Reason, Rejection
from stream_nb.table.times import NO_TIME

PORTION = 500_000
"""The probabilities in one call and about in one transaction, unless one record has more."""


class Processor:
    """Takes a partition's records through the engine, and publishes what comes of them."""

    def __init__(
        self,
        layout: Layout,
        engine: Engine,
        lock: AbstractContextManager[object],
        monitor: Monitor,
        progress_log: ProgressLog,
        transactions: Transactions,
        formats: Formats,
        retries: Retries,
    ) -> None:
        self._layout, self._monitor, self._transactions = layout, monitor, transactions
        self._engine, self._lock, self._retries = engine, lock, retries
        self._probabilities = 0
        self._progress_log, topics = progress_log, layout.topics
        self._output, self._decode = formats.output, formats.decode
        self._envelopes = Envelopes(formats.write, topics.keep_headers, layout.room(topics.output))
        self._clocks: dict[Partition, Structured] = defaultdict(new_clock)
        self._ranks: dict[Partition, int] = defaultdict(lambda: NO_TIME)

    @property
    def wants_commit(self) -> bool:
        """Whether the open transaction is large enough, or has set a record aside."""
        return self._probabilities >= PORTION

    def committed(self) -> None:
        self._probabilities = 0

    def portions(self, batch: Batch) -> Iterator[Batch]:
        """The batch in parts of bounded work. Process each before asking for the next."""
        records, events = batch
        size = len(records.values)
        with self._lock:
            self._engine.refresh()  # A restored model knows no class until it is merged.
        portion_size = min(PORTION, self._engine.settings.limits.probabilities)
        while len(records.values):
            most = min(size, self._retries.most_together(records))
            if most < len(batch.records.values):
                events = None
            portion = records.part(0, most)
            if events is None and portion.partition.topic != self._layout.topics.join:
                events = try_decoding(self._decode, portion)
            if (
                events
                and len(portion.values) > 1
                and (excess := self._count_probabilities(events) // portion_size)
            ):
                size, events = max(len(portion.values) // (excess + 1), 1), None
                continue
            yield Batch(portion, events)
            records, events = records.part(most), None

    def process(self, shard: OwnedShard, batch: Batch, until: int) -> Outcome:
        """Take one partition's records. Nothing forwarded ends a wait later than `until`."""
        records = batch.records
        cause = self._retries.take(records)
        try:
            if cause:
                self._probabilities += PORTION
                outcome = self._set_aside(shard, records, Reason.FAILED, cause)
            else:
                outcome = self._process(shard, batch, until)
        except FORESEEN:
            raise
        except Exception as error:
            if cause or records.partition.topic == self._layout.topics.join:
                raise  # A record there holds many events, and is the service's own.
            raise Unprocessable(records, error) from error
        self._retries.processed(set_aside=bool(cause))
        return outcome

    def _process(self, shard: OwnedShard, batch: Batch, until: int) -> Outcome:
        records, engine, layout = batch.records, self._engine, self._layout
        source, topic = _source(records), records.partition.topic
        events = batch.events
        if events is None and topic != layout.topics.join:
            events = self._decode(records)
        if events and topic == layout.topics.input:
            count, most = self._count_probabilities(events), engine.settings.limits.probabilities
            if count > most and len(records.values) == 1:
                cause = f"{count:,} probabilities are past limits.probabilities ({most:,})"
                return self._set_aside(shard, records, Reason.TOO_LARGE, cause)
            self._probabilities += count
        with self._lock:
            if events is None:
                outcome = self._join(shard, records, until if layout.joins else FOREVER)
            elif topic == layout.topics.labels:
                outcome = engine.read_labels(shard.name, events, source)
            else:
                outcome = engine.process(shard.name, events, source, relays=layout.relays)
            stamps = record_times(source) if topic == layout.topics.input else None
            self._monitor.processed(shard.name, outcome, stamps)
        if layout.compacts_input and _has_late_labels(outcome):
            raise labels_overwrite_events(layout.topics.input)
        if len(outcome.rows):
            keep, top = self._output.keep, self._output.top
            answers = Answers.of(outcome, source.partition, source.offsets, keep, top)
            self._transactions.publish(shard.number, *self._envelopes.wrap(records, answers))
        latest = shard.sources[records.partition].time
        if layout.joins and events is not None:
            times, wait = self._times(records, events, source), engine.shard(shard.name).join.wait
            latest = max(latest, advance(self._clocks[records.partition], times, wait))
        shard.sources[records.partition] = Progress(int(records.offsets[-1]) + 1, latest)
        self._keep(shard, outcome, records)
        return outcome

    def times(self, records: Records) -> Indexes:
        """Each record's time. They are decoded for it only if the settings name a field."""
        source, settings = _source(records), self._engine.settings
        is_input = records.partition.topic == self._layout.topics.input
        stated = settings.events.time or (settings.labels.time and not is_input)
        if stated and (events := try_decoding(self._decode, records)) is not None:
            return self._times(records, events, source)
        return np.asarray(record_times(source))

    def expire(self, shard: OwnedShard, until: int, most: int) -> bool:
        """End up to `most` of the waits that are over by `until`. True if there are more."""
        if not self._engine.shard(shard.name).join.is_due(until):
            return False
        with self._lock:
            outcome = self._engine.expire(shard.name, until, most)
            self._monitor.processed(shard.name, outcome)
        self._keep(shard, outcome, None)
        return outcome.unfinished

    def _count_probabilities(self, events: Events) -> int:
        return len(events) * self._engine.most_classes(events)

    def _set_aside(self, shard: OwnedShard, records: Records, reason: Reason, why: str) -> Outcome:
        """Make one record a dead letter, unread."""
        rejected = [Rejection(0, reason, why)]
        with self._lock:
            outcome = self._engine.join(shard.name, Arrivals.none(), NO_TIME, unreadable=rejected)
        before = shard.sources[records.partition]
        shard.sources[records.partition] = Progress(int(records.offsets[0]) + 1, before.time)
        self._keep(shard, outcome, records)
        return outcome

    def _times(self, records: Records, events: Events, source: Source) -> Indexes:
        """A record's time is its last event's. One that holds no event goes by its timestamp."""
        is_input = records.partition.topic == self._layout.topics.input
        stamps = record_times(source) if events.times is None or not is_input else None
        times = np.full(len(records.values), NO_TIME) if stamps is None else stamps.copy()
        times[events.records] = (event_times if is_input else label_times)(events, source)
        return times

    def _join(self, shard: OwnedShard, records: Records, until: int) -> Outcome:
        (arrivals, foreign), relays = unwrap_all(records.values, self._engine), self._layout.relays
        return self._engine.join(shard.name, arrivals, until, relays=relays, unreadable=foreign)

    def _keep(self, shard: OwnedShard, outcome: Outcome, records: Records | None) -> None:
        shard.changed = True
        if outcome.forward and records:
            order = ranks(outcome.forward.columns.times, self._ranks[records.partition])
            self._ranks[records.partition] = int(order[-1])
            shard.forward.append((outcome.forward, order))
        room = self._layout.room(self._layout.topics.dead_letters)
        unknown = Origin(*self._layout.input(shard.number), -1)
        shard.dead_letters += (dead_letter(r, records, unknown, room) for r in outcome.rejections)
        self._progress_log.note(outcome)


def _has_late_labels(outcome: Outcome) -> bool:
    events = outcome.events
    if len(outcome.delays) or events.ids is None:
        return bool(len(outcome.delays))
    return bool((outcome.batch.blank_rows() & (events.labels.codes != NO_CLASS)).any())


def _source(records: Records) -> Source:
    """A timestamp that is missing, or in the future, counts as now."""
    now = int(time.time() * 1000)
    times = np.where((records.times < 0) | (records.times > now), now, records.times)
    return Source(*records.partition, records.offsets, times, now)
