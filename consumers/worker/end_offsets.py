"""Where the topics end, looked up in the background so that a slow broker never stalls the loop."""

import threading
import time
from typing import NamedTuple

from consumers.kafka import LATEST, Cluster, Partition
from stream_nb.settings.topics import TopicSettings

LOOKUP_SECONDS = 1.0


class Ends(NamedTuple):
    """A reader at `offsets` has seen every record written before `time`, in Unix seconds.

    `since` says when each offset was first seen.
    """

    time: float
    offsets: dict[Partition, int]
    since: dict[Partition, float]
    partitions: dict[str, int]


class EndOffsets:
    """Keeps `ends` fresh for every topic that the service reads, or else sets `failure`."""

    def __init__(self, cluster: Cluster, topics: TopicSettings) -> None:
        self.ends = Ends(0.0, {}, {}, {})
        self.failure: Exception | None = None
        self._cluster = cluster
        self._topics = [topics.input, *([topics.labels, topics.join] if topics.labels else [])]
        self._closed, self._wanted = False, threading.Event()
        self._thread = threading.Thread(target=self._run, name="end offsets", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closed:
            self._wanted.clear()
            try:
                self.ends, self.failure = self._look(), None
            except Exception as failure:
                self.failure = failure
            self._wanted.wait(LOOKUP_SECONDS)

    def hurry(self) -> None:
        """Look again now."""
        self._wanted.set()

    def _look(self) -> Ends:
        started, before = time.time(), self.ends
        counts = {topic: self._cluster.partitions(topic) for topic in self._topics}
        partitions = [Partition(topic, n) for topic, count in counts.items() for n in range(count)]
        offsets = self._cluster.offsets(partitions, LATEST)
        since = {
            partition: before.since[partition] if before.offsets.get(partition) == end else started
            for partition, end in offsets.items()
        }
        return Ends(started, offsets, since, counts)

    def close(self) -> None:
        self._closed = True
        self.hurry()
        self._thread.join(1)
