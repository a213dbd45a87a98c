"""The worker's loop, for as long as nothing fails and the topics keep their shape."""

import gc
import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing

import numpy as np

from consumers.hanging import HangWatch
from consumers.kafka import Claim, Cluster, Interrupted, Member, Partition
from consumers.metrics.monitor import Monitor
from consumers.state.commit import Transactions
from consumers.state.follower import Follower
from consumers.state.log import Progress
from consumers.state.owned import LARGE_BYTES, OwnedShard, Phase
from consumers.topics import Layout
from consumers.worker.assignment import Assignment
from consumers.worker.clock import Clock
from consumers.worker.end_offsets import EndOffsets, Ends
from consumers.worker.export import Exporter
from consumers.worker.first_records import FirstRecords
from consumers.worker.formats import Formats
from consumers.worker.inspector import Inspector
from consumers.worker.intake import MOST_SECONDS, Batch, Intake
from consumers.worker.processor import Processor
from consumers.worker.progress_log import ProgressLog
from consumers.worker.retries import Retries
from consumers.worker.time_order import TimeOrder
from consumers.worker.trial import TAKEOVERS
from stream_nb.engine import Engine
from stream_nb.engine.clock import FOREVER
from stream_nb.settings.durations import parse_duration
from stream_nb.settings.service import Settings

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.2
EXPIRIES = 20_000
"""The most waits that the clock ends, or that move to other shards, in one transaction."""
ABSENT_SECONDS = 5.0
"""How long lookups may fail before the worker takes the cluster for absent."""
JOIN_SECONDS = 15.0
"""How much longer than a dead member's session a rebalance may take."""


class JoinTimeout(Interrupted):
    """The member has been outside the group for too long. A new one may do better."""


class Loop:
    """Polls, processes and commits, again and again.

    Between two turns no transaction is open, so rebalances and housekeeping happen only there.
    """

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
        retries: Retries,
    ) -> None:
        self._settings, self._layout = settings.worker, layout
        self._member, self._monitor, self._progress_log = member, monitor, progress_log
        kafka, self._retries = settings.kafka, retries
        self._join_seconds = kafka.session_timeout + JOIN_SECONDS
        self._expiries = max(int(EXPIRIES * retries.share), 1)
        follower = Follower(cluster, layout, engine, lock)
        with ExitStack() as stack:
            self._assignment = stack.enter_context(closing(Assignment(follower, kafka, monitor)))
            decoded = None if layout.joins else settings.topics.input  # Else once it is due.
            self._intake = Intake(cluster, decoded, formats.decode)
            stack.callback(self._intake.close)
            self._end_offsets = stack.enter_context(closing(EndOffsets(cluster, settings.topics)))
            self._inspector = stack.enter_context(
                closing(Inspector(cluster, layout, HangWatch(kafka)))
            )
            self._transactions = Transactions(
                follower, member, kafka.group, identity, retries.share
            )
            stack.callback(self._transactions.close)
            self.close = stack.pop_all().close
        self._processor = Processor(
            layout, engine, lock, monitor, progress_log, self._transactions, formats, retries
        )
        self._first_records = FirstRecords(engine, settings.worker.give_up_after)
        self._clock = Clock(layout, settings.worker.idle_after)
        self._exporter = Exporter(settings, engine, lock)
        self._ends = self._end_offsets.ends
        self._engine, self._lock, self._trial = engine, lock, formats.trial
        self._order: TimeOrder | None = None
        self._followed = 0.0
        self._learned_bytes = 0
        self._longest_interval = max(kafka.transaction_timeout / 8, self._settings.commit_interval)
        self._expiring = False

    @property
    def has_written(self) -> bool:
        """Whether any transaction has begun."""
        return self._transactions.has_begun

    def run(self, stopping: Callable[[], bool]) -> None:
        """Return, with all work committed, when `stopping` or when a topic has changed."""

        def pulse() -> None:
            self._monitor.beat(False)
            self._member.poll()
            if stopping():
                raise Interrupted("stopped during a restore")

        in_group = time.monotonic()
        while not stopping():
            self._member.poll()
            claim = self._member.claim()
            if self._has_new_partitions(claim) or self._inspector.made_anew:
                return
            failure = self._end_offsets.failure
            if failure and time.time() - self._end_offsets.ends.time > ABSENT_SECONDS:
                raise failure
            in_group = time.monotonic() if claim else in_group
            if time.monotonic() - in_group > self._join_seconds:
                raise JoinTimeout(f"can't join the group in {self._join_seconds:g} s")
            if claim is None:
                self._monitor.beat(False)
                time.sleep(WAIT_SECONDS / 10)
            elif self._assignment.match(claim) and self._assignment.is_running:
                self._heartbeat()
                self._work()
                self._housekeeping()
            else:
                self._reassign(claim, pulse)
        if (claim := self._member.claim()) and self._assignment.match(claim):
            self._finish()

    @property
    def _commit_interval(self) -> float:
        """Behind a backlog, commits that write much of the model come less often.

        More events then change each statistic before it is written, and none waits longer for it.
        """
        stretch = min(max(self._learned_bytes / LARGE_BYTES, 1), 10)
        return min(self._settings.commit_interval * stretch, self._longest_interval)

    def _work(self) -> None:
        """Process records until they run dry or a commit is due, and commit them."""
        intake = self._order or self._intake
        poll = intake.poll(0 if self._expiring else WAIT_SECONDS, self._first_records.remaining)
        deadline = time.monotonic() + self._commit_interval
        while poll.size:
            started = time.monotonic()
            for batch in poll.batches:
                self._process(batch)
            self._first_records.judge()
            self._intake.pace(poll, time.monotonic() - started)
            if not poll.full or time.monotonic() >= deadline or self._retries.is_full:
                break
            poll = intake.poll(0, self._first_records.remaining)
        for source, proven in self._order.proven.items() if self._order else ():
            self._advance(source, time=proven)
        if not self._first_records.holds:
            ahead = poll.full and self._first_records.remaining is None and not self._order
            self._commit(read_ahead=ahead)
        if self._settings.commit_pause and not poll.full:
            time.sleep(self._settings.commit_pause)

    def _process(self, batch: Batch) -> None:
        """Process a batch. One that must go in portions is committed in them too."""
        shard = self._assignment.by_source[batch.records.partition]
        deadline = time.monotonic() + MOST_SECONDS
        for portion in self._processor.portions(batch):
            is_full = self._retries.is_full or self._processor.wants_commit
            if (is_full or time.monotonic() > deadline) and not self._first_records.holds:
                self._commit(periodic=False)
                self._member.poll()
                self._heartbeat()
                deadline = time.monotonic() + MOST_SECONDS
            outcome = self._processor.process(shard, portion, self._clock.until(shard.number))
            self._first_records.watch(outcome, portion.records)

    def _heartbeat(self) -> None:
        stall = self._inspector.hanging or self._retries.stall
        if stall and stall != self._monitor.stall:
            log.error("Not ready: %s", stall)
        self._monitor.stall = stall
        self._monitor.beat(not self._intake.is_held_up)

    def _commit(self, read_ahead: bool = False, periodic: bool = True) -> None:
        started, monitor = time.monotonic(), self._monitor
        interval = self._settings.checkpoint_interval if periodic else math.inf
        meanwhile = self._intake.read_ahead if read_ahead else None
        owned = self._assignment.owned.values()
        entries = self._transactions.commit(
            owned, interval, meanwhile, lambda: monitor.beat(monitor.ready)
        )
        self._retries.committed(time.monotonic() - started)
        self._processor.committed()
        if changes := [len(entry.learned) for entry in entries if not entry.whole]:
            self._learned_bytes = sum(changes)
        if entries:
            monitor.committed([entry.shard.name for entry in entries], time.monotonic() - started)
        for shard, whole, *_ in entries:
            if whole:
                monitor.checkpointed(
                    shard.name, shard.log.checkpoint_bytes, shard.log.checkpoint_time
                )
        waited = periodic and not all(entry.whole for entry in entries)
        if waited and any(shard.checkpoint_due(time.time(), interval) for shard in owned):
            self._commit()  # A large checkpoint goes after the work, in transactions of its own.

    def _housekeeping(self) -> None:
        """Follow the peers, end waits by the clock, export and log, each when it is due."""
        held = bool(self._order and self._order.is_held)
        if held:
            self._end_offsets.hurry()
        if held or time.monotonic() - self._followed >= self._settings.peer_interval:
            self._followed = time.monotonic()
            self._assignment.follow_peers()
        if self._ends is not self._end_offsets.ends or self._expiring:
            self._ends = self._end_offsets.ends
            self._skip_markers()
            self._advance_time(self._ends)
            if not self._first_records.holds:
                self._commit()
                self._retries.keep(
                    self._assignment.by_source if any(self._monitor.lags.values()) else ()
                )
            if 0 in self._assignment.owned:
                self._exporter.export_if_due()
            self._progress_log.report_if_due()
            # Batches are few objects that hold much memory, so the collector would come too late.
            gc.collect(1)

    def _skip_markers(self) -> None:
        """Count transaction markers as read, or an input would lag for ever and seem to expire."""
        for source, offset in self._intake.positions().items():
            if not (self._order and self._order.holds(source)):
                self._advance(source, offset)

    def _advance(self, source: Partition, offset: int = 0, time: int = 0) -> None:
        shard = self._assignment.by_source[source]
        before = shard.sources[source]
        after = Progress(offset) if offset > before.offset else before
        shard.sources[source] = after._replace(time=max(before.time, time))
        shard.changed |= shard.sources[source] != before

    def _advance_time(self, ends: Ends) -> None:
        owned, clock, progress = self._assignment.owned, self._clock, self._assignment.progress()
        clock.advance(owned, ends, progress)
        self._expiring = False
        for shard in owned.values():
            most = max(self._expiries // len(owned), 1)
            self._expiring |= self._processor.expire(shard, clock.until(shard.number), most)
            lags = (ends.offsets.get(source, 0) - at.offset for source, at in shard.sources.items())
            self._monitor.lag(shard.name, sum(max(lag, 0) for lag in lags))
        if self._order:
            joined = min((clock.until(n) for n in owned if n < self._layout.joins), default=FOREVER)
            peers = clock.of_inputs(set(range(self._layout.shards)) - owned.keys(), ends, progress)
            events = sum(self._engine.shard(s.name).counts["predicted"] for s in owned.values())
            self._order.update(ends.offsets, joined, peers, events)

    def _reassign(self, claim: Claim, pulse: Callable[[], None]) -> None:
        self._monitor.beat(False)
        self._intake.close()
        self._assignment.reassign(claim, pulse)
        for source, shard in self._assignment.by_source.items():
            shard.sources[source] = self._trial.take_over(source, shard.sources[source])
        # The first checkpoint records where a new shard starts, and mends an expired offset.
        # A shard reads nothing until it is written, so if the group has moved on, try again.
        if (now := self._member.claim()) and self._assignment.match(now):
            self._write_checkpoints()
            for shard in self._assignment.owned.values():
                while shard.phase is Phase.MOVING:
                    self._forward_waiting(shard)
                    pulse()
        starts = {source: s.sources[source] for source, s in self._assignment.by_source.items()}
        for source, at in starts.items():
            if at.takeovers >= TAKEOVERS:
                self._trial.begin(source, at.offset)
        self._intake.assign({source: at.offset for source, at in starts.items()})
        if labels := self._layout.topics.labels:
            ordered = {p: at for p, at in starts.items() if p.topic != self._layout.topics.join}
            slack = parse_duration(self._engine.settings.labels.wait) // 64
            self._order = TimeOrder(self._intake, ordered, labels, self._processor.times, slack)
            self._end_offsets.hurry()

    def _forward_waiting(self, shard: OwnedShard) -> None:
        """Commit the move of some of what waits: to its id's shard, or round all of them."""
        with self._lock:
            join = self._engine.shard(shard.name).join
            relays = self._layout.relays  # Only labels since the growth have come to a wrong shard.
            moved = join.early_labels(10 * EXPIRIES) if relays else join.give_up(EXPIRIES)
        if len(moved):
            shard.forward.append((moved, np.arange(len(moved))))
        if relays or not len(moved):
            shard.joins, shard.visited = self._layout.placement
            shard.phase = Phase.RUNNING
        shard.changed = True
        self._commit()

    def _finish(self) -> None:
        self._skip_markers()
        self._commit(periodic=False)
        for shard in self._assignment.owned.values():
            shard.needs_checkpoint |= shard.log.change_bytes > 0
        self._write_checkpoints()

    def _write_checkpoints(self) -> None:
        while any(shard.needs_checkpoint for shard in self._assignment.owned.values()):
            self._commit(periodic=False)

    def _has_new_partitions(self, claim: Claim | None) -> bool:
        layout, found = self._layout, self._end_offsets.ends.partitions
        return (
            (claim is not None and max(claim.tenures, default=0) >= layout.shards)
            or found.get(layout.topics.input, 0) > layout.shards
            or found.get(layout.topics.labels or "", 0) > layout.labels
        )
