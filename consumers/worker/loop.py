"""The worker's loop, for as long as nothing fails and the topics keep their shape."""

import gc
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing

from consumers.kafka import Claim, Cluster, Interrupted, Member
from consumers.metrics.monitor import Monitor
from consumers.state.commit import Transactions
from consumers.state.follower import Follower
from consumers.topics import Layout
from consumers.worker.assignment import Assignment
from consumers.worker.clock import Clock
from consumers.worker.end_offsets import EndOffsets, Ends
from consumers.worker.export import Exporter
from consumers.worker.first_records import FirstRecords
from consumers.worker.formats import Formats
from consumers.worker.intake import Intake
from consumers.worker.processor import Processor
from consumers.worker.progress_log import ProgressLog
from stream_nb.engine import Engine
from stream_nb.settings.service import Settings

WAIT_SECONDS = 0.2
EXPIRIES = 100_000
"""About how many waits the clock ends in one transaction."""
ABSENT_SECONDS = 5.0
"""How long surveys may fail before the worker takes the cluster for absent."""


class Loop:
    """Between two turns no transaction is open, so only there does it rebalance or keep house."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        layout: Layout,
        member: Member,
        engine: Engine,
        lock: AbstractContextManager[object],
        monitor: Monitor,
        progress_log: ProgressLog,
        identity: str,
        formats: Formats,
    ) -> None:
        self._settings, self._layout = settings.worker, layout
        self._member, self._monitor, self._progress_log = member, monitor, progress_log
        kafka = settings.kafka
        follower = Follower(cluster, layout, engine, lock)
        with ExitStack() as stack:
            self._assignment = stack.enter_context(closing(Assignment(follower, kafka, monitor)))
            self._intake = Intake(cluster, settings.topics.input, formats.decoder)
            stack.callback(self._intake.close)
            self._end_offsets = stack.enter_context(closing(EndOffsets(cluster, settings.topics)))
            self._transactions = Transactions(follower, member, kafka.group, identity)
            stack.callback(self._transactions.close)
            self.close = stack.pop_all().close
        self._processor = Processor(
            layout, engine, lock, monitor, progress_log, self._transactions, formats
        )
        self._first_records = FirstRecords(engine, settings.worker.give_up_after)
        self._clock = Clock(layout, settings.worker.idle_after)
        self._exporter = Exporter(settings, engine, lock)
        self._ends = self._end_offsets.ends
        self._followed = 0.0

    def run(self, stopping: Callable[[], bool]) -> None:
        """Return, with all work committed, when `stopping` or when a topic has grown."""

        def pulse() -> None:
            self._monitor.beat(False)
            self._member.poll()
            if stopping():
                raise Interrupted("stopped during a restore")

        while not stopping():
            self._member.poll()
            claim = self._member.claim()
            if self._outgrown(claim):
                return
            if (
                self._end_offsets.failure
                and time.time() - self._end_offsets.ends.time > ABSENT_SECONDS
            ):
                raise self._end_offsets.failure
            if claim is None:
                self._monitor.beat(False)
                time.sleep(WAIT_SECONDS / 10)
            elif self._assignment.match(claim):
                self._monitor.beat(not self._intake.is_held_up)
                self._work()
                self._keep_house()
            else:
                self._reassign(claim, pulse)
        if (claim := self._member.claim()) and self._assignment.match(claim):
            self._finish()

    def _work(self) -> None:
        """Process records until they run dry or a commit is due, and commit them."""
        poll = self._intake.poll(WAIT_SECONDS, self._first_records.remaining)
        deadline = time.monotonic() + self._settings.commit_interval
        while poll.size:
            started = time.monotonic()
            for batch in poll.batches:
                shard = self._assignment.by_source[batch.records.partition]
                outcome = self._processor.process(shard, batch, self._clock.until(shard.number))
                self._first_records.watch(outcome, batch.records)
            self._first_records.judge()
            self._intake.pace(poll, time.monotonic() - started)
            if not poll.full or time.monotonic() >= deadline:
                break
            poll = self._intake.poll(0, self._first_records.remaining)
        if not self._first_records.holds:
            self._commit(read_ahead=poll.full and self._first_records.remaining is None)
        if self._settings.commit_pause and not poll.full:
            time.sleep(self._settings.commit_pause)

    def _commit(self, read_ahead: bool = False, periodic: bool = True) -> None:
        started, monitor = time.monotonic(), self._monitor
        interval = self._settings.checkpoint_interval if periodic else math.inf
        meanwhile = self._intake.read_ahead if read_ahead else None
        entries = self._transactions.commit(self._assignment.owned.values(), interval, meanwhile)
        if entries:
            monitor.committed([entry.shard.name for entry in entries], time.monotonic() - started)
        for shard, whole, *_ in entries:
            if whole:
                log = shard.log
                monitor.checkpointed(shard.name, log.checkpoint_bytes, log.checkpoint_time)

    def _keep_house(self) -> None:
        if time.monotonic() - self._followed >= self._settings.peer_interval:
            self._followed = time.monotonic()
            self._assignment.follow_peers()
        if self._ends is not self._end_offsets.ends:
            self._ends = self._end_offsets.ends
            self._pass_markers()
            self._let_time_pass(self._ends)
            if not self._first_records.holds:
                self._commit()
            if 0 in self._assignment.owned:
                self._exporter.export_if_due()
            self._progress_log.report_if_due()
            # Batches are few objects that hold much memory, so the collector would come too late.
            gc.collect(1)

    def _pass_markers(self) -> None:
        """Or a transactional input would show a lag for ever, and seem to expire unread."""
        for source, offset in self._intake.positions().items():
            shard = self._assignment.by_source[source]
            if offset > shard.sources[source].offset:
                shard.sources[source] = shard.sources[source]._replace(offset=offset)
                shard.changed = True

    def _let_time_pass(self, ends: Ends) -> None:
        owned = self._assignment.owned
        self._clock.advance(owned, ends, self._assignment.progress())
        for shard in owned.values():
            self._processor.expire(shard, self._clock.until(shard.number), EXPIRIES // len(owned))
            lags = (ends.offsets.get(source, 0) - at.offset for source, at in shard.sources.items())
            self._monitor.lag(shard.name, sum(max(lag, 0) for lag in lags))

    def _reassign(self, claim: Claim, pulse: Callable[[], None]) -> None:
        self._monitor.beat(False)
        self._intake.close()
        self._assignment.reassign(claim, pulse)
        # The first checkpoint records where a new shard starts, and mends an expired offset.
        if (now := self._member.claim()) and self._assignment.match(now):
            self._write_checkpoints()
        sources = self._assignment.by_source
        self._intake.assign({source: s.sources[source].offset for source, s in sources.items()})

    def _finish(self) -> None:
        self._pass_markers()
        for shard in self._assignment.owned.values():
            shard.needs_checkpoint |= shard.changed or shard.log.change_bytes > 0
        self._write_checkpoints()

    def _write_checkpoints(self) -> None:
        while any(shard.needs_checkpoint for shard in self._assignment.owned.values()):
            self._commit(periodic=False)

    def _outgrown(self, claim: Claim | None) -> bool:
        layout, found = self._layout, self._end_offsets.ends.partitions
        return (
            (claim is not None and max(claim.tenures, default=0) >= layout.shards)
            or found.get(layout.topics.input, 0) > layout.shards
            or found.get(layout.topics.labels or "", 0) > layout.labels
        )
