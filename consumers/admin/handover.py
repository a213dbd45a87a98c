"""Giving a new group what a replay left: its waiting events, its windows, and its offsets."""

import time
from collections.abc import Iterator

from consumers.state.forwarding import by_id
from consumers.state.log import Progress
from consumers.state.owned import OwnedShard
from consumers.topics import Layout
from stream_nb.engine import Engine
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.records.waiting import partitions_of_rows
from stream_nb.model.saved import Handover
from stream_nb.table.times import NO_TIME


def hand_over(
    handover: Handover, engine: Engine, shards: list[OwnedShard], layout: Layout, *, is_new: bool
) -> Iterator[str]:
    """Take over what fits this service, and say what was done."""
    events = f"{handover.events:,} waiting events"
    if not is_new:
        parts = {
            events: handover.events,
            "the file's windows": handover.windows,
            "the file's offsets": handover.offsets,
        }
        left = [name for name, part in parts.items() if part]
        yield f"The group keeps its own position, so {' and '.join(left)} are left out"
        return
    for shard in shards:
        for source in shard.sources:
            if (offsets := handover.offsets.get(source.topic)) and source.number < len(offsets):
                shard.sources[source] = Progress(offsets[source.number])
    for topic in (layout.topics.input, layout.topics.labels):
        if topic in handover.offsets:
            yield f"Workers will read {topic} from where the replay ended"
    by_partition = len(handover.offsets.get(layout.topics.input, ())) == layout.shards
    if handover.windows:
        for shard in shards:
            partition = shard.number if by_partition else None
            engine.shard(shard.name).windows.inherit(handover.windows, layout.shards, partition)
        yield "The windows of [derived] go on from where the replay ended"
    if not (layout.joins or by_partition or layout.shards == 1):
        if handover.events:
            yield (
                f"The file's {events} are left out: it can't be known on which of the "
                f"{layout.shards} partitions their labels will come. Set topics.labels to keep them"
            )
        return
    for parcel in handover.waiting:
        entries = Arrivals.decode(parcel)
        entries.columns.times.clip(max=int(1000 * time.time()), out=entries.columns.times)
        for number, arrivals in _homes(entries, layout):
            engine.join(str(number), arrivals, until=NO_TIME)
    if handover.events:
        yield f"{events} go on waiting for their labels"


def _homes(arrivals: Arrivals, layout: Layout) -> Iterator[tuple[int, Arrivals]]:
    """By id, or else by the partition that each came on. What is only remembered goes to all."""
    if layout.joins or layout.shards == 1:
        yield from by_id(arrivals, layout.joins or 1)
        return
    partitions = partitions_of_rows(arrivals.carried)
    for number in range(layout.shards):
        yield number, arrivals.select((partitions == number) | (partitions < 0))
