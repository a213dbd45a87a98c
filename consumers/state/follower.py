"""Reading shards' state logs into an engine, and keeping up with them."""

import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext

from consumers.hanging import REMEDY
from consumers.kafka import EARLIEST, LATEST, Cluster, Interrupted, Partition, Reader
from consumers.state.log import LogReader, Note
from consumers.state.stops import Stop
from consumers.topics import Layout
from stream_nb.engine import Engine
from stream_nb.errors import MisfitError, UserError

RECORDS_AT_ONCE = 1000
UNAPPLIED_BYTES = 16 << 20
PATIENCE_SECONDS = 60
"""How long a reader may stand still. A dead worker's transaction ends well within it."""

Pulse = Callable[[], None]
"""Called often during a long wait, to show life. It raises to end the wait."""


class Follower:
    """Follows the shards that this process doesn't own. Taking one over is then reading on.

    `edit` may change each of the engine's dumps before it is applied.
    """

    def __init__(
        self,
        cluster: Cluster,
        layout: Layout,
        engine: Engine,
        lock: AbstractContextManager[object] | None = None,
        edit: Callable[[bytes], bytes] = bytes,
    ) -> None:
        self.cluster, self.layout, self.engine = cluster, layout, engine
        self.lock = lock or nullcontext()
        self.logs: dict[int, LogReader] = {}
        self.founders = layout.shards
        """The input's partitions when the group began, as far as any shard has told."""
        self._edit = edit
        self._reader: Reader | None = None

    def follow(self, shards: Collection[int], pulse: Pulse = lambda: None) -> None:
        """Load shards from their last checkpoints. No open transaction is waited for."""
        if not shards:
            return
        layout, cluster = self.layout, self.cluster
        inputs = [layout.input(shard) for shard in shards if shard < layout.shards]
        positions = cluster.group_positions(inputs, stable=False)
        states = [layout.state(shard) for shard in shards]
        firsts, ends = cluster.offsets(states, EARLIEST), cluster.offsets(states, LATEST)
        self.close()
        for state in states:
            note = Note.of(positions.get(layout.input(state.number)))
            named = note.checkpoint if note and 0 <= note.checkpoint < ends[state] else 0
            complete = note is not None and note.checkpoint == named >= firsts[state]
            self.logs[state.number] = LogReader(max(named, firsts[state]), complete)
        self.catch_up(cluster.offsets(states, LATEST, committed=True), pulse)

    def catch_up(self, ends: Mapping[Partition, int], pulse: Pulse = lambda: None) -> None:
        """Read up to these offsets."""

        def take(timeout: float) -> dict[Partition, int]:
            self._read(timeout)
            if sum(log.unapplied_bytes for log in self.logs.values()) > UNAPPLIED_BYTES:
                self._apply()
            return {state: self.logs[state.number].offset for state in ends}

        read_to(ends, take, pulse)
        self._apply()
        for shard, log in self.logs.items():
            if log.damage and not log.last:
                with self.lock:
                    self.engine.drop(str(shard))  # Part of a checkpoint is no model.

    def poll(self) -> None:
        """Apply what has been committed since the last call, without waiting."""
        if self.logs:
            self._read(0)
            self._apply()

    def leave(self, shard: int) -> LogReader:
        """Stop following a shard. The engine keeps it."""
        self.close()
        return self.logs.pop(shard)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _read(self, timeout: float) -> None:
        if self._reader is None:
            offsets = {self.layout.state(shard): log.offset for shard, log in self.logs.items()}
            self._reader = self.cluster.reader(offsets)
        while batches := self._reader.poll(RECORDS_AT_ONCE, timeout):
            for records in batches:
                self.logs[records.partition.number].read(records)
            if timeout or sum(len(records.values) for records in batches) < RECORDS_AT_ONCE:
                break
        for state, offset in self._reader.positions().items():
            self.logs[state.number].offset = offset

    def _apply(self) -> None:
        for shard, log in self.logs.items():
            if log.last:
                self.founders = min(self.founders, log.last.founders)
            with self.lock:
                try:
                    dumps = deque(log.dumps())
                    while dumps:
                        self.engine.apply(str(shard), self._edit(dumps.popleft()))
                except MisfitError as misfit:
                    choice = "Undo the change, or to forget all that was learned"
                    raise Stop(f"{misfit}. {choice}", "reset") from None
                except UserError as damage:
                    self.engine.drop(str(shard))
                    log.distrust(str(damage))


def read_to(
    ends: Mapping[Partition, int], take: Callable[[float], Mapping[Partition, int]], pulse: Pulse
) -> None:
    """Call `take`, which reads for some seconds and returns its positions, until it is at `ends`.

    Positions decide, not records: markers and compaction leave the last offsets without one.
    """
    before: Mapping[Partition, int] = {}
    moved = time.monotonic()
    while ends:
        positions = take(0.02)
        behind = {p: positions[p] for p, end in ends.items() if positions[p] < end}
        if not behind:
            return
        if behind != before:
            before, moved = behind, time.monotonic()
        elif time.monotonic() - moved > PATIENCE_SECONDS:
            raise Interrupted(f"can't read {min(behind)} to its end. {REMEDY}")
        pulse()
