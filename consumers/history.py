"""A topic's past, read outside any group, with its partitions merged in timestamp order."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumers.kafka import (
    EARLIEST,
    LATEST,
    Cluster,
    Headers,
    Interrupted,
    Partition,
    Reader,
    Records,
)
from stream_nb.engine.clock import FOREVER, WINDOW, ranks
from stream_nb.errors import UserError

Bound = int | datetime
"""An offset, which applies to every partition, or a time."""

CHUNK_RECORDS = 30_000
BUFFER_BYTES = 64 << 20
RECORD_BYTES = 80
"""About what a buffered record takes beside its value."""
STALL_SECONDS = 60


def parse_bound(text: str) -> Bound:
    """An offset, or an ISO 8601 time. One without a zone is in UTC.

    >>> parse_bound("120"), str(parse_bound("2026-03-01"))
    (120, '2026-03-01 00:00:00+00:00')
    """
    if re.fullmatch("[0-9]+", text := text.strip()):
        return int(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(
            f"{text!r} is neither an offset nor a time such as 2026-03-01 or 2026-03-01T09:30+01:00"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def locate(cluster: Cluster, topic: str, bound: Bound | None) -> dict[Partition, int]:
    """Where an offset or a time lies in each partition, in turn. None is the committed end."""
    partitions = [Partition(topic, number) for number in range(cluster.partitions(topic))]
    if not partitions:
        raise UserError(f"there is no topic {topic}; check its name, kafka.group and [topics]")
    ends = dict(sorted(cluster.offsets(partitions, LATEST, committed=True).items()))
    if isinstance(bound, datetime):
        found = cluster.offsets(partitions, max(round(bound.timestamp() * 1000), 0))
        return {p: end if found[p] < 0 else min(found[p], end) for p, end in ends.items()}
    if bound is None:
        return ends
    firsts = cluster.offsets(partitions, EARLIEST)
    return {p: min(max(bound, firsts[p]), end) for p, end in ends.items()}


class Merged(NamedTuple):
    """Consecutive records of the merged topic, by column. Times are in milliseconds."""

    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]
    keys: list[bytes | None]
    values: list[bytes | None]
    headers: list[Headers | None]


class History:
    """The committed records from `start` up to, but not including, `stop`.

    The range is fixed when this is made. Each partition keeps its own order, so a record that is
    stamped out of step with its neighbours stays among them. Ties go by partition.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        start: Bound | None = None,
        stop: Bound | None = None,
        *,
        may_be_empty: bool = False,
    ) -> None:
        self._cluster = cluster
        self._starts, stops = locate(cluster, topic, start or 0), locate(cluster, topic, stop)
        self._stops = {p: stops[p] for p, first in self._starts.items() if stops[p] > first}
        self.ends = [stops[partition] for partition in self._starts]
        """Each partition's offset at which reading stops."""
        if not (self._stops or may_be_empty):
            firsts, ends = locate(cluster, topic, 0), locate(cluster, topic, None)
            held = f"{min(firsts.values()):,} to {max(ends.values()) - 1:,}"
            where = "" if firsts == ends else f" in that range; it holds offsets {held}"
            raise UserError(f"the topic {topic} has no records{where}")
        self.times_of: Callable[..., NDArray[np.int64]] | None = None
        """From values, keys and headers to the times by which to merge, if not the timestamps."""
        self.fraction = 0.0
        """The share of the range that has been read."""

    def __iter__(self) -> Iterator[Merged]:
        buffers = {partition: _Buffer(partition, stop) for partition, stop in self._stops.items()}
        with closing(self._cluster.reader({p: self._starts[p] for p in buffers}, 50)) as reader:
            while not all(buffer.ended for buffer in buffers.values()):
                self._fill(reader, buffers)
                yield from _merge(list(buffers.values()))

    def _fill(self, reader: Reader, buffers: dict[Partition, _Buffer]) -> None:
        """Read until no partition holds up the merge, and it is worth making."""
        deadline, fresh = time.monotonic() + STALL_SECONDS, 0
        while reading := _throttle(reader, list(buffers.values())):
            if fresh >= CHUNK_RECORDS and all(buffer.values for buffer in reading):
                return
            for records in reader.poll(CHUNK_RECORDS // 4, 0.05):
                parts = records.values, records.keys, records.headers
                order = self.times_of(*parts) if self.times_of else records.times
                buffers[records.partition].add(records, order)
                fresh += len(records.values)
            left = 0
            for partition, position in reader.positions().items():
                buffers[partition].ended |= position >= self._stops[partition]
                left += max(self._stops[partition] - position, 0)
            fraction = 1 - left / sum(stop - self._starts[p] for p, stop in self._stops.items())
            if fraction != self.fraction:
                self.fraction, deadline = fraction, time.monotonic() + STALL_SECONDS
            elif time.monotonic() > deadline:
                stuck = reading[0].partition
                raise Interrupted(f"can't read {stuck}: nothing came for {STALL_SECONDS} s")


@dataclass
class _Buffer:
    """One partition's records that have been read but not yet merged."""

    partition: Partition
    stop: int
    ended: bool = False
    paused: bool = False
    latest: int = -1
    """The latest rank so far. The newest records have none yet: it depends on those after them."""
    nbytes: int = 0
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] = field(default_factory=list)
    columns: list[NDArray[np.int64]] = field(default_factory=list)
    """Pieces of a table whose rows are the ranks, partitions, offsets, timestamps and times."""

    def add(self, records: Records, order: NDArray[np.int64]) -> None:
        if not (count := int(np.searchsorted(records.offsets, self.stop))):
            return
        offsets, times, values = records.offsets[:count], records.times[:count], records.values
        unranked, partitions = np.full(count, FOREVER), np.full(count, self.partition.number)
        self.columns.append(np.stack([unranked, partitions, offsets, times, order[:count]]))
        self.keys += records.keys[:count]
        self.values += values[:count]
        self.headers += records.headers[:count]
        self.nbytes += sum(map(len, filter(None, values[:count]))) + RECORD_BYTES * count

    def rank(self) -> None:
        """Rank the records that can be ranked."""
        if self.values:
            self.columns = [table := np.hstack(self.columns)]
            first = table[0].searchsorted(FOREVER)
            stop = len(self.values) - WINDOW * (not self.ended)
            if first < stop:
                table[0, first:stop] = ranks(table[4, first:].copy(), self.latest)[: stop - first]
                self.latest = int(table[0, stop - 1])

    def take(
        self, slowest: _Buffer | None
    ) -> tuple[NDArray[np.int64], list[Any], list[Any], list[Any]]:
        """Remove the records that come before anything that is still to be read."""
        table, count = np.hstack(self.columns), len(self.values)
        if slowest:
            last_rank = slowest.latest - (self.partition > slowest.partition)
            count = int(np.searchsorted(table[0], last_rank, "right"))
        keys, self.keys = self.keys[:count], self.keys[count:]
        taken, self.values = self.values[:count], self.values[count:]
        headers, self.headers = self.headers[:count], self.headers[count:]
        self.columns = [table[:, count:]]
        self.nbytes = sum(map(len, filter(None, self.values))) + RECORD_BYTES * len(self.values)
        return table[:, :count], keys, taken, headers


def _throttle(reader: Reader, buffers: list[_Buffer]) -> list[_Buffer]:
    """Pause the partitions that have ended or run too far ahead, and return the others.

    A pause throws away what the client has fetched, so none comes before the buffer is full.
    """
    share = BUFFER_BYTES / len(buffers)
    full = sum(buffer.nbytes for buffer in buffers) > BUFFER_BYTES
    for buffer in buffers:
        ranked = len(buffer.values) > WINDOW
        if not buffer.paused and (buffer.ended or (full and buffer.nbytes > share and ranked)):
            reader.pause([buffer.partition])
            buffer.paused = True
        elif buffer.paused and not buffer.ended and (buffer.nbytes < share / 2 or not ranked):
            reader.resume([buffer.partition])
            buffer.paused = False
    return [buffer for buffer in buffers if not buffer.paused]


def _merge(buffers: list[_Buffer]) -> Iterator[Merged]:
    for buffer in buffers:
        buffer.rank()
    unread = [buffer for buffer in buffers if not buffer.ended]
    slowest = min(unread, key=lambda buffer: (buffer.latest, buffer.partition), default=None)
    if not (taken := [buffer.take(slowest) for buffer in buffers if buffer.values]):
        return
    table = np.hstack([table for table, *_ in taken])
    parts = [np.fromiter(chain.from_iterable(part[n] for part in taken), object) for n in (1, 2, 3)]
    order = np.argsort(table[0], kind="stable")
    for first in range(0, len(order), 2 * CHUNK_RECORDS):
        chosen = order[first : first + 2 * CHUNK_RECORDS]
        _, partitions, offsets, times, _ = table[:, chosen]
        yield Merged(partitions, offsets, times, *(part[chosen].tolist() for part in parts))
