"""Reading and decoding the input, in batches of bounded size and duration."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from consumers.kafka import Cluster, Interrupted, Partition, Reader, Records
from stream_nb.errors import TryLater, UserError
from stream_nb.table.events import Events

log = logging.getLogger(__name__)

FORESEEN = Interrupted, TryLater, UserError
RETRY_SECONDS, WARN_SECONDS = 0.5, 30.0
FIRST_RECORDS = 500
MOST_EVENTS = 4000
"""A larger poll is slower, since it overflows the processor's cache."""
MOST_IN_ARRAYS = 12_000
"""The most events in a poll, where a record holds many."""
MOST_BYTES = 4 << 20
MOST_SECONDS = 1.0
"""What one poll may take to process, so that a slow model or decoder still commits in time."""
POLLS_AHEAD, SECONDS_AHEAD = 8, 0.025
"""The most to read during a commit. The time that decoding takes stands for its memory too."""


class Batch(NamedTuple):
    """One partition's records, with their events if those have been decoded."""

    records: Records
    events: Events | None


class Poll(NamedTuple):
    """The batches of one read from Kafka."""

    batches: list[Batch]
    size: int
    full: bool
    """Whether more records are probably ready."""
    seconds: float
    """The time that decoding took."""


def try_decoding(decode: Callable[[Records], Events | None], records: Records) -> Events | None:
    """An unforeseen error is left to happen again in processing, where its record is found."""
    try:
        return decode(records)
    except FORESEEN:
        raise
    except Exception:
        return None


class Intake:
    """Reads the owned shards' partitions. It decodes the records of `topic`, if there is one."""

    def __init__(
        self, cluster: Cluster, topic: str | None, decode: Callable[[Records], Events]
    ) -> None:
        self._cluster, self._topic, self._decoder = cluster, topic, decode
        self._reader: Reader | None = None
        self._ahead: deque[Poll] = deque()
        self.limit = FIRST_RECORDS
        """The most records in one poll."""
        self._undecoded: list[Records] = []
        self._retry_at = self._warned_at = -math.inf

    @property
    def is_held_up(self) -> bool:
        """Whether records wait for the Schema Registry, or for what the user's decoder needs."""
        return bool(self._undecoded)

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """Read from these offsets, and nothing else."""
        self.close()
        if offsets:
            self._reader = self._cluster.reader(offsets)

    def poll(self, timeout: float, most: int | None = None) -> Poll:
        if self._ahead:
            return self._ahead.popleft()
        return self._read(timeout, min(self.limit, most or MOST_EVENTS))

    def read_ahead(self, until: Future[None]) -> None:
        """Use a wait to prepare the next records."""
        while len(self._ahead) < POLLS_AHEAD and not until.done():
            poll = self._read(0, self.limit)
            if poll.size:
                self._ahead.append(poll)
            if not poll.full or sum(each.seconds for each in self._ahead) > SECONDS_AHEAD:
                return

    def pace(self, poll: Poll, seconds: float) -> None:
        """Size the next polls by this one, and by the time that processing it took."""
        events = sum(len(batch.events or ()) for batch in poll.batches)
        if poll.full or events > MOST_IN_ARRAYS or seconds + poll.seconds > MOST_SECONDS:
            sample = [value for batch in poll.batches for value in batch.records.values[::64]]
            by_size = MOST_BYTES * len(sample) // max(sum(map(len, filter(None, sample))), 1)
            by_time = int(poll.size * MOST_SECONDS / max(seconds + poll.seconds, 1e-6))
            by_count = min(MOST_IN_ARRAYS * poll.size // max(events, 1), MOST_EVENTS)
            self.limit = max(1, min(by_size, by_time, by_count, 4 * self.limit))

    def pause(self, partition: Partition) -> None:
        assert self._reader
        self._reader.pause([partition])

    def resume(self, partition: Partition) -> None:
        assert self._reader
        self._reader.resume([partition])

    def positions(self) -> dict[Partition, int]:
        """The next offsets, past transaction markers. None are known while records lie ahead."""
        behind = self._ahead or self._undecoded
        return self._reader.positions() if self._reader and not behind else {}

    def close(self) -> None:
        self._ahead.clear()
        self._undecoded = []
        if self._reader:
            self._reader.close()
            self._reader = None

    def _read(self, timeout: float, limit: int) -> Poll:
        if self._reader is None or time.monotonic() < self._retry_at:
            time.sleep(timeout)
            return Poll([], 0, False, 0.0)
        polled, self._undecoded = self._undecoded or self._reader.poll(limit, timeout), []
        started = time.monotonic()
        try:
            batches = [Batch(records, try_decoding(self._decode, records)) for records in polled]
        except TryLater as cause:
            self._undecoded, self._retry_at = polled, time.monotonic() + RETRY_SECONDS
            if started > self._warned_at + WARN_SECONDS:
                self._warned_at = started
                log.warning("Waiting to decode the next records: %s", cause)
            return Poll([], 0, False, 0.0)
        size = sum(len(records.values) for records in polled)
        return Poll(batches, size, size >= limit, time.monotonic() - started)

    def _decode(self, records: Records) -> Events | None:
        return self._decoder(records) if records.partition.topic == self._topic else None
