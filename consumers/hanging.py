"""Transactions that stay open in a topic that the service writes, and hold up its readers.

Some Kafka releases lose a transaction's marker in a partition that has no leader (KAFKA-20734).
The coordinator still knows how it ended, until its transactional id is used again.
"""

import time
from collections.abc import Collection

from consumers.kafka import LATEST, Cluster, Interrupted, Partition
from consumers.topics import Layout
from stream_nb.settings.kafka import KafkaSettings

SWEEP_SECONDS = 15.0
"""A stock broker ends a transaction within this of its timeout."""
SETTLE_SECONDS = 2.0
REMEDY = "If it stays, stop the workers and run: stream-nb model repair"


class HangWatch:
    """Notices a partition whose readers have stood at one open transaction for too long."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._patience = settings.transaction_timeout + SWEEP_SECONDS
        self._since: dict[tuple[Partition, int], float] = {}

    def look(self, cluster: Cluster, layout: Layout) -> str | None:
        """What hangs, in words. Call it every few seconds."""
        now, ends = time.monotonic(), cluster.offsets(_written(cluster, layout), LATEST)
        self._since = {at: self._since.get(at, now) for at in _open_before(cluster, ends).items()}
        for (partition, offset), since in self._since.items():
            if now - since > self._patience:
                return (
                    f"a transaction hangs in {partition} from offset {offset}, "
                    f"so nothing after it can be read. {REMEDY}"
                )
        return None


def all_ended(cluster: Cluster, layout: Layout) -> bool:
    """Whether every transaction that is open now ends within a moment."""
    return not _open_partitions(cluster, layout) and _offsets_are_stable(cluster, layout)


def end_hanging(cluster: Cluster, layout: Layout, settings: KafkaSettings) -> list[str]:
    """Commit or abort what hangs, as was decided. Workers must be stopped. Says what it did."""
    partitions, stable = _open_partitions(cluster, layout), _offsets_are_stable(cluster, layout)
    if stable and not partitions:
        return []
    from consumers.kafka.python.markers import write_lost_markers

    return [
        f"{'Committed' if commits else 'Aborted'} the transaction that hung in {partition}"
        for partition, commits in write_lost_markers(settings, partitions, not stable).items()
    ]


def _written(cluster: Cluster, layout: Layout) -> list[Partition]:
    return [
        Partition(topic, n) for topic in layout.limits for n in range(cluster.partitions(topic))
    ]


def _open_before(cluster: Cluster, ends: dict[Partition, int]) -> dict[Partition, int]:
    """Where an open transaction starts, in each partition that has one before these offsets."""
    stable = cluster.offsets(ends, LATEST, committed=True)
    return {partition: at for partition, at in stable.items() if at < ends[partition]}


def _open_partitions(cluster: Cluster, layout: Layout) -> Collection[Partition]:
    ends = cluster.offsets(_written(cluster, layout), LATEST)
    deadline = time.monotonic() + SETTLE_SECONDS
    while (found := _open_before(cluster, ends)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def _offsets_are_stable(cluster: Cluster, layout: Layout) -> bool:
    try:
        cluster.group_positions([layout.input(n) for n in range(layout.shards)], stable=True)
    except Interrupted:
        return False
    return True
