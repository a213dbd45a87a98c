"""Up to what time a shard may end waits: only as far as every label and event has been read."""

import time
from collections.abc import Iterable, Mapping

from consumers.kafka import Partition
from consumers.state.log import Progress
from consumers.topics import Layout
from consumers.worker.end_offsets import Ends
from stream_nb.engine.clock import FOREVER


class Clock:
    """The time up to which each owned shard may end waits.

    A partition's time is its stream's, or the present once it is read and idle.

    With a topic of labels, a shard hears from every input and label partition through the join
    topic. So it takes the time of the slowest, once it has read all that they had forwarded.
    """

    def __init__(self, layout: Layout, idle_after: float) -> None:
        self._layout, self._idle_after = layout, idle_after
        self._forwarded = 0
        self._noted = 0.0
        self._targets: dict[int, tuple[int, int]] = {}  # a join offset, and the time that it proves
        self._until: dict[int, int] = {}

    def until(self, shard: int) -> int:
        """In milliseconds."""
        return self._until.get(shard, 0)

    def advance(
        self, shards: Iterable[int], ends: Ends, committed: Mapping[Partition, Progress]
    ) -> None:
        """Move the owned shards on, given every shard's committed progress."""
        layout = self._layout
        if not layout.joins:
            # The engine goes by the records' times itself.
            self._until = {n: self._idle(layout.input(n), ends, committed) for n in shards}
            return
        sources = (source for source in ends.offsets if source.topic != layout.topics.join)
        slowest = min((self._time(source, ends, committed) for source in sources), default=0)
        for shard in shards:
            join = Partition(layout.topics.join, shard)
            if join not in committed or join not in ends.offsets:
                continue
            if shard not in self._targets and ends.time >= self._noted:
                self._targets[shard] = ends.offsets[join], self._forwarded
            if shard in self._targets and committed[join].offset >= self._targets[shard][0]:
                self._until[shard] = self._targets.pop(shard)[1]
            # An idle partition may wake with old records.
            self._until[shard] = min(self.until(shard), slowest)
        if ends.time >= self._noted:
            self._forwarded, self._noted = slowest, time.time()

    def of_inputs(
        self, shards: Iterable[int], ends: Ends, committed: Mapping[Partition, Progress]
    ) -> int:
        """The time of the slowest of these shards' inputs, among those that have more to read."""
        inputs = ((p, committed.get(p, Progress(0))) for p in map(self._layout.input, shards))
        return min(
            (at.time for p, at in inputs if at.offset < ends.offsets.get(p, 1)), default=FOREVER
        )

    def _idle(self, source: Partition, ends: Ends, committed: Mapping[Partition, Progress]) -> int:
        """The lookup's time if a partition is read to its end and idle, and otherwise 0."""
        if source not in committed or committed[source].offset != ends.offsets.get(source):
            return 0
        return int(ends.time * 1000) if ends.time - ends.since[source] >= self._idle_after else 0

    def _time(self, source: Partition, ends: Ends, committed: Mapping[Partition, Progress]) -> int:
        return self._idle(source, ends, committed) or committed.get(source, Progress(0)).time
