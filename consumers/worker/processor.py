"""Handing records and time to the engine, and its outcome to the open transaction."""

import time
from collections import defaultdict
from contextlib import AbstractContextManager

import numpy as np

from consumers.kafka import Partition, Records
from consumers.metrics.monitor import Monitor
from consumers.state.commit import Transactions
from consumers.state.forwarding import unwrap
from consumers.state.log import Progress
from consumers.state.owned import OwnedShard
from consumers.state.pieces import Damaged
from consumers.topics import Layout
from consumers.worker.formats import Formats
from consumers.worker.intake import Batch
from consumers.worker.outputs import Envelopes, dead_letter
from consumers.worker.progress_log import ProgressLog
from stream_nb.engine import Engine, Outcome, Source
from stream_nb.engine.clock import FOREVER, advance, new_clock, ranks
from stream_nb.engine.input import event_times, record_times
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.label_records import label_times
from stream_nb.formats.output import Answers
from stream_nb.model.arrays import Indexes, Structured
from stream_nb.table.events import Events
from stream_nb.table.rejection import Origin, Reason, Rejection
from stream_nb.table.times import NO_TIME


class Processor:
    def __init__(
        self,
        layout: Layout,
        engine: Engine,
        lock: AbstractContextManager[object],
        monitor: Monitor,
        progress_log: ProgressLog,
        transactions: Transactions,
        formats: Formats,
    ) -> None:
        self._layout, self._monitor, self._transactions = layout, monitor, transactions
        self._engine, self._lock = engine, lock
        self._progress_log, topics = progress_log, layout.topics
        self._output, self._decode = formats.output, formats.decode
        self._envelopes = Envelopes(formats.write, topics.keep_headers, layout.room(topics.output))
        self._clocks: dict[Partition, Structured] = defaultdict(new_clock)
        self._ranks: dict[Partition, int] = defaultdict(lambda: NO_TIME)

    def process(self, shard: OwnedShard, batch: Batch, until: int) -> Outcome:
        """Take one partition's records. Nothing forwarded ends a wait later than `until`."""
        records, engine, layout = batch.records, self._engine, self._layout
        source, topic = _source(records), records.partition.topic
        events = batch.events
        if events is None and topic != layout.topics.join:
            events = self._decode(records)
        with self._lock:
            if events is None:
                outcome = self._join(shard, records, until if layout.joins else FOREVER)
            elif topic == layout.topics.labels:
                outcome = engine.read_labels(shard.name, events, source)
            else:
                outcome = engine.process(shard.name, events, source, relays=layout.relays)
            stamps = record_times(source) if topic == layout.topics.input else None
            self._monitor.processed(shard.name, outcome, stamps)
        if len(outcome.rows):
            keep, top = self._output.keep, self._output.top
            answers = Answers.of(outcome, source.partition, source.offsets, keep, top)
            self._transactions.publish(shard.number, *self._envelopes.wrap(records, answers))
        latest = shard.sources[records.partition].time
        if layout.joins and events is not None:
            times = self._times(records, events, source)
            latest = max(latest, advance(self._clocks[records.partition], times))
        shard.sources[records.partition] = Progress(int(records.offsets[-1]) + 1, latest)
        self._keep(shard, outcome, records)
        return outcome

    def times(self, records: Records) -> Indexes:
        """Each record's time. They are decoded for it only if the settings name a field."""
        source, settings = _source(records), self._engine.settings
        is_input = records.partition.topic == self._layout.topics.input
        if settings.events.time or (settings.labels.time and not is_input):
            return self._times(records, self._decode(records), source)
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

    def _times(self, records: Records, events: Events, source: Source) -> Indexes:
        """A record's time is its last event's. One that holds no event goes by its timestamp."""
        is_input = records.partition.topic == self._layout.topics.input
        stamps = record_times(source) if events.times is None or not is_input else None
        times = np.full(len(records.values), NO_TIME) if stamps is None else stamps.copy()
        times[events.records] = (event_times if is_input else label_times)(events, source)
        return times

    def _join(self, shard: OwnedShard, records: Records, until: int) -> Outcome:
        parts, foreign = [], []
        for at, value in enumerate(records.values):
            try:
                parts.append(unwrap(value, self._engine))
            except Damaged as damage:
                foreign.append(Rejection(at, Reason.UNDECODABLE, str(damage)))
        arrivals, relays = Arrivals.chain(parts), self._layout.relays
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


def _source(records: Records) -> Source:
    """A timestamp that is missing, or in the future, counts as now."""
    now = int(time.time() * 1000)
    times = np.where((records.times < 0) | (records.times > now), now, records.times)
    return Source(*records.partition, records.offsets, times, now)
