"""A topic's committed records one by one, for people to read. No group is joined."""

import re
import time
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import NamedTuple

from consumers.history import locate
from consumers.kafka import EARLIEST, Cluster, Headers, Interrupted, Partition

Offsets = Mapping[Partition, int]

RECORDS_AT_ONCE = 5000
PATIENCE_SECONDS = 60


class Record(NamedTuple):
    """One record of a topic. Its time is in milliseconds."""

    time: int
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers

    def header(self, name: str) -> str | None:
        """The text of one of our own headers, such as "reason"."""
        found = dict(self.headers).get(f"stream-nb-{name}")
        return None if found is None else found.decode(errors="replace")

    @property
    def their_headers(self) -> Headers:
        """The headers that a dead letter came with."""
        return [header for header in self.headers if not header[0].startswith("stream-nb-")]

    def number(self, name: str) -> int | None:
        """One of our own headers that holds a number, such as "offset"."""
        text = self.header(name) or ""
        return int(text) if re.fullmatch("-?[0-9]{1,19}", text) else None


def read(cluster: Cluster, starts: Offsets, stops: Offsets | None) -> Generator[list[Record]]:
    """The records up to `stops`, or else for ever. Each list is in order of time, or empty."""
    unread = {p: start for p, start in starts.items() if stops is None or start < stops[p]}
    if not unread:
        return
    moved = time.monotonic()
    with closing(cluster.reader(unread, wait_ms=50)) as reader:
        while unread:
            found = []
            for partition, offsets, times, keys, values, headers in reader.poll(
                RECORDS_AT_ONCE, 0.05
            ):
                count = offsets.searchsorted(stops[partition]) if stops else len(offsets)
                rows = zip(
                    times.tolist(), offsets[:count].tolist(), keys, values, headers, strict=False
                )
                found += [Record(t, partition.number, at, k, v, h or []) for t, at, k, v, h in rows]
            if stops:
                behind = {p: at for p, at in reader.positions().items() if at < stops[p]}
                if behind and behind == unread and time.monotonic() - moved > PATIENCE_SECONDS:
                    raise Interrupted(f"can't read {min(behind)} to its end")
                reader.pause(unread.keys() - behind.keys())
                progressed, unread = behind != unread, behind
            yield sorted(found, key=lambda record: record[:3])
            moved = time.monotonic() if stops and progressed else moved


class Latest:
    """A topic's last records. It skips all before them, however busy the topic is."""

    def __init__(self, cluster: Cluster, topic: str, most: int) -> None:
        self._cluster, self._topic, self._most = cluster, topic, most
        self._ends: Offsets = {}
        self._records: list[Record] = []

    def read(self) -> list[Record]:
        """The oldest first. It is the same list as before if nothing has come since."""
        cluster, topic = self._cluster, self._topic
        if cluster.partitions(topic) and (ends := locate(cluster, topic, None)) != self._ends:
            # Each transaction's marker takes an offset too.
            reach = 3 * max(self._most // len(ends), min(self._most, 10))
            firsts = cluster.offsets(ends, EARLIEST)
            starts = {p: max(firsts[p], self._ends.get(p, 0), ends[p] - reach) for p in ends}
            if found := [record for records in read(cluster, starts, ends) for record in records]:
                self._records = sorted(self._records + found, key=lambda r: r[:3])[-self._most :]
            self._ends = ends
        return self._records
