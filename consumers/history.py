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
    """An offset, or an ISO 8601 time. One without a zone is in UTC."""
    if re.fullmatch("[0-9]+", text := text.strip()):
        return int(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(
            f"{text!r} is neither an offset nor a time such as 2026-03-01 or 2026-03-01T09:30+01:00"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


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
        partitions = [Partition(topic, number) for number in range(cluster.partitions(topic))]
        if not partitions:
            raise UserError(f"there is no topic {topic}")
        self._first = cluster.offsets(partitions, EARLIEST)
        self._last = cluster.offsets(partitions, LATEST, committed=True)
        self._starts = self._first if start is None else self._locate(start)
        stops = self._last if stop is None else self._locate(stop)
        self._stops = {p: stops[p] for p in partitions if stops[p] > self._starts[p]}
        self.ends = [stops[partition] for partition in partitions]
        """Each partition's offset at which reading stops."""
        if not (self._stops or may_be_empty):
            held = f"{min(self._first.values()):,} to {max(self._last.values()) - 1:,}"
            where = "" if self._first == self._last else f" in that range; it holds offsets {held}"
            raise UserError(f"the topic {topic} has no records{where}")
        self.times_of: Callable[..., NDArray[np.int64]] | None = None
        """From values, keys and headers to the times by which to merge, if not the timestamps."""
        self.fraction = 0.0
        """The share of the range that has been read."""

    def _locate(self, bound: Bound) -> dict[Partition, int]:
        if isinstance(bound, datetime):
            found = self._cluster.offsets(list(self._last), max(round(bound.timestamp() * 1e3), 0))
        else:
            found = dict.fromkeys(self._last, bound)
        return {
            p: last if found[p] < 0 else min(max(found[p], self._first[p]), last)
            for p, last in self._last.items()
        }

    def __iter__(self) -> Iterator[Merged]:
        lanes = {partition: _Lane(partition, stop) for partition, stop in self._stops.items()}
        with closing(self._cluster.reader({p: self._starts[p] for p in lanes}, 50)) as reader:
            while not all(lane.ended for lane in lanes.values()):
                self._fill(reader, lanes)
                yield from _merge(list(lanes.values()))

    def _fill(self, reader: Reader, lanes: dict[Partition, "_Lane"]) -> None:
        """Read until no partition holds up the merge, and it is worth making."""
        deadline, fresh = time.monotonic() + STALL_SECONDS, 0
        while reading := _steer(reader, list(lanes.values())):
            if fresh >= CHUNK_RECORDS and all(lane.values for lane in reading):
                return
            for records in reader.poll(CHUNK_RECORDS // 4, 0.05):
                parts = records.values, records.keys, records.headers
                order = self.times_of(*parts) if self.times_of else records.times
                lanes[records.partition].add(records, order)
                fresh += len(records.values)
            left = 0
            for partition, position in reader.positions().items():
                lanes[partition].ended |= position >= self._stops[partition]
                left += max(self._stops[partition] - position, 0)
            fraction = 1 - left / sum(stop - self._starts[p] for p, stop in self._stops.items())
            if fraction != self.fraction:
                self.fraction, deadline = fraction, time.monotonic() + STALL_SECONDS
            elif time.monotonic() > deadline:
                stuck = reading[0].partition
                raise Interrupted(f"can't read {stuck}: nothing came for {STALL_SECONDS} s")


@dataclass
class _Lane:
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
        self.columns.append(
            np.stack(
                [
                    np.full(count, FOREVER),
                    np.full(count, self.partition.number),
                    offsets,
                    times,
                    order[:count],
                ]
            )
        )
        self.keys += records.keys[:count]
        self.values += values[:count]
        self.headers += records.headers[:count]
        self.nbytes += sum(map(len, filter(None, values[:count]))) + RECORD_BYTES * count

    def rank(self) -> None:
        """Rank the records that can be ranked."""
        if self.values:
            self.columns = [table := np.hstack(self.columns)]
            first, stop = (
                table[0].searchsorted(FOREVER),
                len(self.values) - WINDOW * (not self.ended),
            )
            if first < stop:
                table[0, first:stop] = ranks(table[4, first:].copy(), self.latest)[: stop - first]
                self.latest = int(table[0, stop - 1])

    def take(
        self, slowest: "_Lane | None"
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


def _steer(reader: Reader, lanes: list[_Lane]) -> list[_Lane]:
    """Pause the partitions that have ended or run too far ahead, and return the others.

    A pause throws away what the client has fetched, so none comes before the buffer is full.
    """
    share = BUFFER_BYTES / len(lanes)
    full = sum(lane.nbytes for lane in lanes) > BUFFER_BYTES
    for lane in lanes:
        ranked = len(lane.values) > WINDOW
        if not lane.paused and (lane.ended or (full and lane.nbytes > share and ranked)):
            reader.pause([lane.partition])
            lane.paused = True
        elif lane.paused and not lane.ended and (lane.nbytes < share / 2 or not ranked):
            reader.resume([lane.partition])
            lane.paused = False
    return [lane for lane in lanes if not lane.paused]


def _merge(lanes: list[_Lane]) -> Iterator[Merged]:
    for lane in lanes:
        lane.rank()
    unread = [lane for lane in lanes if not lane.ended]
    slowest = min(unread, key=lambda lane: (lane.latest, lane.partition), default=None)
    if not (taken := [lane.take(slowest) for lane in lanes if lane.values]):
        return
    table = np.hstack([table for table, *_ in taken])
    parts = [np.fromiter(chain.from_iterable(part[n] for part in taken), object) for n in (1, 2, 3)]
    order = np.argsort(table[0], kind="stable")
    for first in range(0, len(order), 2 * CHUNK_RECORDS):
        chosen = order[first : first + 2 * CHUNK_RECORDS]
        _, partitions, offsets, times, _ = table[:, chosen]
        yield Merged(partitions, offsets, times, *(part[chosen].tolist() for part in parts))
