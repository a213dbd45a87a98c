"""No retry without end: work that fails again is made smaller, or its record is set aside."""

import time
from collections.abc import Collection

from consumers.kafka import Interrupted, Partition, Records, TooLarge
from stream_nb.errors import UserError

SHRINK = 8
QUICK_SECONDS, CAUTION_SECONDS = 1.0, 60.0
"""After a quick commit the next may be twice as large, but for a while not near one that failed."""
LEAST_CEILING = 1000
"""A smaller transaction than this has more likely failed for the brokers' sake than its size."""
MOST_SET_ASIDE = 10
"""So many records in a row that can't be processed show a fault that is not theirs."""
MOST_HALVINGS = 8


class Unprocessable(Interrupted):
    """Processing these records raised an error, and left the engine in an unknown state."""

    def __init__(self, records: Records, error: Exception) -> None:
        self.partition = records.partition
        self.offsets = range(int(records.offsets[0]), int(records.offsets[-1]) + 1)
        self.cause = f"{type(error).__name__}: {error}"
        super().__init__(f"{self.partition} failed from offset {self.offsets[0]}: {self.cause}")


class Retries:
    """Decides what to do differently after a failure. Loops tell it what transactions hold."""

    def __init__(self) -> None:
        self.most_records: int | None = None
        """In one transaction, since a larger one has failed twice."""
        self.share = 1.0
        """Of their usual size, for the transactions that hold no records."""
        self.halvings = 0
        """Of the topics' size limits, since brokers refused what should have fitted."""
        self.has_written = False
        """Whether the attempt that is ending got as far as a transaction."""
        self._failures, self._cause = 0, ""
        self._ceiling, self._failed_at = 0, 0.0
        self._open: dict[Partition, int] = {}  # where the open transaction starts
        self._size = self._set_aside = 0
        self._stuck: dict[Partition, int] = {}  # where those that failed did
        self._suspects: dict[Partition, range] = {}
        self._culprits: dict[tuple[Partition, int], str] = {}

    @property
    def stall(self) -> str | None:
        """Why the worker makes no progress, if it doesn't."""
        return f"the same work has failed again: {self._cause}" if self._failures > 1 else None

    @property
    def is_full(self) -> bool:
        """Whether the open transaction should take no more."""
        return self.most_records is not None and self._size >= self.most_records

    def most_together(self, records: Records) -> int:
        """How many of these records may be processed in one call. Suspects go one by one."""
        suspects = self._suspects.get(records.partition)
        if suspects and records.offsets[0] < suspects.stop:
            return max(int(records.offsets.searchsorted(suspects.start)), 1)
        if self.most_records is None:
            return len(records.values)
        return self.most_records - self._size * (not self.is_full)

    def take(self, records: Records) -> str | None:
        """Add records to the open transaction. For one that can't be processed, returns why."""
        self._open.setdefault(records.partition, first := int(records.offsets[0]))
        self._size += len(records.values)
        cause = self._culprits.get((records.partition, first)) if self._culprits else None
        if cause and self._set_aside >= MOST_SET_ASIDE:
            raise UserError(
                f"{MOST_SET_ASIDE} records in a row could not be processed and are dead letters. "
                f"Nor can {records.partition} offset {first}: {cause}"
            )
        return cause

    def processed(self, set_aside: bool) -> None:
        self._set_aside = self._set_aside + 1 if set_aside else 0

    def committed(self, seconds: float) -> None:
        if not self._open:
            return
        if self.is_full and seconds < QUICK_SECONDS:
            cautious = time.monotonic() < self._failed_at + CAUTION_SECONDS
            self.most_records = min(2 * self._size, self._ceiling) if cautious else 2 * self._size
        self.keep(self._stuck.keys() - self._open.keys())
        self._open, self._size = {}, 0

    def keep(self, partitions: Collection[Partition]) -> None:
        """Only these partitions can still be stuck: the others have moved on, or have left."""
        self._stuck = {p: offset for p, offset in self._stuck.items() if p in partitions}
        if not self._stuck:
            self._failures, self.share = 0, 1.0

    def failed(self, failure: Exception) -> None:
        """Raises UserError where nothing smaller is left to try."""
        again = {p: offset for p, offset in self._open.items() if self._stuck.get(p) == offset}
        self._failures = 1 if self._open and not again else self._failures + 1
        self._stuck, self._cause = again or self._open or self._stuck, str(failure)
        if isinstance(failure, Unprocessable):
            self._suspect(failure)
        elif isinstance(failure, TooLarge) and self._failures > 1:
            self.halvings += 1
            if self.halvings > MOST_HALVINGS:
                raise UserError(f"{failure}. Raise max.message.bytes on the service's topics")
        elif again and isinstance(failure, Interrupted):
            self.most_records = max(self._size // SHRINK, 1)
            self._ceiling, self._failed_at = max(self._size // 2, LEAST_CEILING), time.monotonic()
        elif self.has_written and not self._open and self._failures > 1:
            self.share = max(self.share / SHRINK, SHRINK**-2)
        self._open, self._size, self.has_written = {}, 0, False

    def _suspect(self, failure: Unprocessable) -> None:
        partition, offsets = failure.partition, failure.offsets
        known = self._suspects.get(partition, range(0))
        if offsets.start not in known:
            self._suspects[partition] = offsets
            self._culprits = {at: why for at, why in self._culprits.items() if at[0] != partition}
        elif len(offsets) == 1:
            self._culprits[partition, offsets.start] = failure.cause
            self._suspects[partition] = range(known.start, offsets.stop)
