"""A new service that can use none of its input is set up wrongly, and must not eat it all."""

import time

from consumers.kafka import Records
from stream_nb.engine import Engine, Outcome
from stream_nb.errors import UserError

HOLD_SECONDS = 2.0


class FirstRecords:
    """Lasts until any worker has accepted a record.

    Dead letters are held back while they keep coming, so that giving up commits nothing. Once the
    input pauses they are committed, and still count.
    """

    def __init__(self, engine: Engine, limit: int) -> None:
        self._engine, self._limit = engine, limit
        self._passed = limit == 0
        self._first = ""
        self._failed_at = 0.0

    @property
    def remaining(self) -> int | None:
        """How many more failures end the worker: None once it has passed."""
        if self._passed:
            return None
        shards = self._engine.shards.values()
        self._passed = any(shard.counts["predicted"] or len(shard.join) for shard in shards)
        failures = sum(shard.dead_letters.total() for shard in shards)
        return None if self._passed else max(self._limit - failures, 0)

    @property
    def holds(self) -> bool:
        """Whether the commit must wait."""
        return time.monotonic() - self._failed_at < HOLD_SECONDS and self.remaining is not None

    def watch(self, outcome: Outcome, records: Records) -> None:
        self._passed |= bool(outcome.forward)
        if self.remaining is None or not outcome.rejections:
            return
        first, self._failed_at = outcome.rejections[0], time.monotonic()
        where = f"{records.partition} offset {records.offsets[first.record or 0]}"
        self._first = self._first or f"{where}: {first.message}"

    def judge(self) -> None:
        if self._first and self.remaining == 0:
            raise UserError(
                f"the first {self._limit:,} records were all rejected, such as {self._first}. "
                "Check topics.input and [events]. "
                "To dead-letter them and go on, run: stream-nb worker --set worker.give_up_after=0"
            )
