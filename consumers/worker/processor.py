"""Handing records and time to the engine, and its outcome to the open transaction."""

import time
from contextlib import AbstractContextManager

import numpy as np

from consumers.kafka import Records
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
from stream_nb.engine.tickets import Ticket
from stream_nb.formats.output import Answers
from stream_nb.settings.engine import parse_duration
from stream_nb.table.rejection import Origin, Reason, Rejection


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
        self._output = formats.output
        self._envelopes = Envelopes(formats.write, topics.keep_headers, layout.room(topics.output))

    def process(self, shard: OwnedShard, batch: Batch, until: int) -> Outcome:
        """Take one partition's records. No forwarded ticket ends a wait later than `until`."""
        records, events = batch
        now = int(time.time() * 1000)
        times = np.where((records.times < 0) | (records.times > now), now, records.times)
        source = Source(*records.partition, records.offsets, times)
        with self._lock:
            if events is not None:
                outcome = self._engine.process(shard.name, events, source)
            elif source.topic == self._layout.topics.labels:
                outcome = self._engine.read_labels(shard.name, records.values, source)
            else:
                outcome = self._join(shard, records, until)
            self._monitor.processed(shard.name, outcome, None if events is None else times)
        if len(outcome.rows):
            keep, top = self._output.keep, self._output.top
            answers = Answers.of(outcome, source.partition, source.offsets, keep, top)
            self._transactions.publish(shard.number, *self._envelopes.wrap(records, answers))
        latest = max(shard.sources[records.partition].time, int(times.max()))
        shard.sources[records.partition] = Progress(int(records.offsets[-1]) + 1, latest)
        self._keep(shard, outcome, records)
        return outcome

    def expire(self, shard: OwnedShard, until: int, most: int) -> None:
        """End the waits that are over by `until`, or about the first `most` of them."""
        own = self._engine.shard(shard.name)
        if (oldest := own.waiting.oldest()) and until >= own.join.deadline:
            if len(own.waiting) > most:
                since, span = oldest[1], own.waiting.register.latest - oldest[1]
                wait = parse_duration(self._engine.settings.labels.wait)
                until = min(until, since + wait + span * most // len(own.waiting))
            with self._lock:
                outcome = self._engine.expire(shard.name, until)
                self._monitor.processed(shard.name, outcome)
            self._keep(shard, outcome, None)

    def _join(self, shard: OwnedShard, records: Records, until: int) -> Outcome:
        tickets: list[Ticket] = []
        foreign = []
        for at, value in enumerate(records.values):
            try:
                tickets += unwrap(value)
            except Damaged as damage:
                foreign.append(Rejection(at, Reason.UNDECODABLE, str(damage)))
                self._engine.shard(shard.name).dead_letters[Reason.UNDECODABLE.value] += 1
        outcome = self._engine.join(shard.name, tickets, until)
        outcome.rejections += foreign
        return outcome

    def _keep(self, shard: OwnedShard, outcome: Outcome, records: Records | None) -> None:
        shard.changed = True
        shard.tickets += outcome.forward
        room = self._layout.room(self._layout.topics.dead_letters)
        unknown = Origin(*self._layout.input(shard.number), -1)
        shard.dead_letters += (dead_letter(r, records, unknown, room) for r in outcome.rejections)
        self._progress_log.note(outcome)
