"""Reading events and a topic of labels in the order of their times, as if they came live.

In a backlog, the input is also kept from running far ahead of the join. Otherwise all of it would
be predicted before anything was learned.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from consumers.kafka import Partition, Records
from consumers.state.log import Progress
from consumers.worker.intake import Batch, Intake, Poll
from stream_nb.engine.clock import FOREVER, WINDOW, ranks
from stream_nb.model.arrays import Indexes
from stream_nb.table.times import NO_TIME

BUFFER_RECORDS, BUFFER_BYTES = 200_000, 64 << 20
FEWEST_AHEAD, SHARE_AHEAD = 1_000, 20
"""At each step of the join, the input may go on by so many records, or one in so many of all."""
LIVE = 60_000
"""A record that is younger than this many milliseconds is never held back for the join."""
SILENT_SECONDS, PATIENCE_SECONDS = 3.0, 10.0
"""How long a partition that delivers nothing, and a join that stands still, hold up the rest."""


@dataclass
class _Lane:
    """A partition's records that have been read and not yet handed on."""

    floor: int
    end: int
    """The offset after the last record that was read."""
    heard: float = field(default_factory=time.monotonic)
    paused: bool = False
    parts: list[Records] = field(default_factory=list)
    times: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    ranks: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    record_bytes: float = 0

    def add(self, records: Records, times: Indexes) -> None:
        settled, floor = max(len(self.times) - WINDOW, 0), self.reach
        self.parts.append(records)
        self.times = np.append(self.times, times)
        self.ranks = np.append(self.ranks[:settled], ranks(self.times[settled:], floor))
        self.end, self.heard = int(records.offsets[-1]) + 1, time.monotonic()
        self.record_bytes = sum(map(len, filter(None, records.values))) / len(times)

    @property
    def reach(self) -> int:
        """No record that is still to be read can rank below this."""
        return int(self.ranks[-WINDOW - 1]) if len(self.ranks) > WINDOW else self.floor

    def take(self, count: int) -> list[Records]:
        self.floor = max(self.floor, min(int(self.ranks[count - 1]), self.reach))
        self.times, self.ranks, taken = self.times[count:], self.ranks[count:], []
        while count:
            first: Any = self.parts.pop(0)
            partition, *columns = first
            taken.append(Records._make([partition, *(column[:count] for column in columns)]))
            if count < len(columns[0]):
                self.parts.insert(0, Records._make([partition, *(c[count:] for c in columns)]))
            count -= len(taken[-1].values)
        return taken


class TimeOrder:
    """Stands between the intake and the loop. `times` gives each record's time."""

    def __init__(
        self,
        intake: Intake,
        starts: Mapping[Partition, Progress],
        labels: str,
        times: Callable[[Records], Indexes],
        slack: int,
    ) -> None:
        self._intake, self._labels, self._times, self._slack = intake, labels, times, slack
        self._lanes = {source: _Lane(at.time, at.offset) for source, at in starts.items()}
        self.proven: dict[Partition, int] = {}
        """For partitions that are held back: a time before which all has been handed on."""
        self.is_held = False
        """Whether records wait for the join or for another worker."""
        self._ends: Mapping[Partition, int] = {}
        self._joined, self._peers, self._allowed = NO_TIME, NO_TIME, FEWEST_AHEAD
        self._moved = time.monotonic()

    def update(self, ends: Mapping[Partition, int], joined: int, peers: int, events: int) -> None:
        """Take the partitions' ends, the times of the join and of peers' input, and the events."""
        if joined > self._joined:
            self._allowed, self._moved = max(FEWEST_AHEAD, events // SHARE_AHEAD), time.monotonic()
        self._ends, self._joined, self._peers = ends, max(joined, self._joined), peers

    def holds(self, source: Partition) -> bool:
        """Whether records of this partition have been read and not handed on."""
        return source in self._lanes and bool(self._lanes[source].parts)

    def poll(self, timeout: float, most: int | None = None) -> Poll:
        """The join topic's records as they come, and of the others those that are due."""
        holds = any(lane.parts for lane in self._lanes.values())
        poll, passed = self._intake.poll(min(timeout, 0.005) if holds else timeout), []
        for batch in poll.batches:
            if lane := self._lanes.get(batch.records.partition):
                lane.add(batch.records, self._times(batch.records))
            else:
                passed.append(batch)
        limit = min(self._intake.limit, most or FOREVER)
        due = self._due(limit)
        self._steer()
        size = sum(len(records.values) for records in due)
        batches = passed + [Batch(records, None) for records in due]
        total = size + sum(len(batch.records.values) for batch in passed)
        return Poll(batches, total, poll.full or size >= limit, poll.seconds)

    def _due(self, most: int) -> list[Records]:
        lanes = self._lanes
        self.is_held = False
        if not any(lane.parts for lane in lanes.values()):
            return []
        horizon = min((lane.reach for lane in self._unread()), default=FOREVER)
        free = FOREVER
        inputs = [lane.ranks[:most] for p, lane in lanes.items() if p.topic != self._labels]
        first = np.sort(np.concatenate([np.empty(0, np.int64), *inputs]))
        if len(first) > most:
            horizon = min(horizon, int(first[most - 1]))
        now = time.time() * 1000
        if (
            len(first)
            and first[0] < now - LIVE
            and time.monotonic() - self._moved < PATIENCE_SECONDS
        ):
            free = self._joined + self._slack
            if (allowed := int(first.searchsorted(free, "right")) + self._allowed) < len(first):
                self.is_held, horizon = True, min(horizon, max(int(first[allowed]) - 1, free))
        due = []
        for source, lane in lanes.items():
            own = (
                min(horizon, self._peers + self._slack) if source.topic == self._labels else horizon
            )
            self.is_held |= own < horizon and bool(lane.parts)
            if count := min(int(lane.ranks.searchsorted(own, "right")), most):
                if source.topic != self._labels:
                    self._allowed -= count - int(lane.ranks[:count].searchsorted(free, "right"))
                due += lane.take(count)
            if lane.parts:
                self.proven[source] = min(own, int(lane.ranks[0]))
        self._allowed = max(self._allowed, 0)
        return due

    def _unread(self) -> list[_Lane]:
        """The partitions that have more to deliver, unless they have been silent for long."""
        now, ends = time.monotonic(), self._ends
        behind = {p: lane for p, lane in self._lanes.items() if lane.end < ends.get(p, FOREVER)}
        at = self._intake.positions() if behind else {}
        return [
            lane
            for p, lane in behind.items()
            if at.get(p, 0) < ends.get(p, FOREVER)
            and (lane.paused or now - lane.heard < SILENT_SECONDS)
        ]

    def _steer(self) -> None:
        """Pause a partition whose lane is full. That throws away what the client has fetched."""
        for source, lane in self._lanes.items():
            room = min(BUFFER_RECORDS, BUFFER_BYTES / max(lane.record_bytes, 1)) / len(self._lanes)
            held = len(lane.ranks) - WINDOW
            if held > (room / 2 if lane.paused else room):
                if not lane.paused:
                    self._intake.pause(source)
                lane.paused = True
            elif lane.paused:
                self._intake.resume(source)
                lane.paused, lane.heard = False, time.monotonic()
