"""Group membership through a consumer whose partitions stay paused."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from consumers.kafka.interface import Claim, Interrupted
from consumers.kafka.python.session import Session

STUCK_SECONDS = 60


class Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Reports every completed join. A rebalance listener hears only of changes."""

    def __init__(self, joined: Callable[[list[Any]], None], evicted: Callable[[], bool]) -> None:
        super().__init__()
        self._joined, self._evicted = joined, evicted

    def metadata(self, topics: set[str]) -> Any:
        if self._evicted():
            self.member_assignment = None  # Or it would claim what others own by now.
        return super().metadata(topics)

    def on_assignment(self, assignment: Any, generation: int) -> None:
        super().on_assignment(assignment, generation)
        self._joined(assignment.partitions())


class PythonMember:
    """A member of the group.

    Polls on a thread of its own, since a join that completes between polls is thrown away.
    """

    def __init__(self, session: Session, topic: str) -> None:
        self._session = session
        self._counter = itertools.count()
        self._claim: Claim | None = None
        self._member_id = ""
        self._failure: Exception | None = None
        self._polled = time.monotonic()
        self._closed = False
        session_ms = int(session.settings.session_timeout * 1000)
        tuning = {
            "client_id": session.settings.member_name,
            "heartbeat_interval_ms": min(1000, session_ms // 4),
            "max_poll_interval_ms": max(STUCK_SECONDS * 1000, session_ms),
            "metadata_max_age_ms": 5000,  # To notice added partitions.
            "retry_backoff_ms": 250,  # Also how long a poll sleeps with nothing to fetch.
        }
        fixed = {
            "group_id": session.settings.group,
            "session_timeout_ms": session_ms,
            "partition_assignment_strategy": [
                Assignor(self._joined, lambda: self._generation() < 0)
            ],
            "isolation_level": "read_uncommitted",  # Don't wait for offsets that it won't use.
        }
        self._consumer = session.consumer(tuning, fixed)
        self._consumer.subscribe([topic])
        self._thread = threading.Thread(target=self._attend, name="kafka-member", daemon=True)
        self._thread.start()

    def _attend(self) -> None:
        while not self._closed:
            if time.monotonic() - self._polled > STUCK_SECONDS:
                time.sleep(0.5)  # The seat of a stuck worker must lapse.
                continue
            try:
                with self._session.trying("join the group"):
                    self._consumer.poll(500)
            except Interrupted:
                time.sleep(0.1)
            except Exception as failure:
                self._failure = failure
                return

    def _joined(self, partitions: list[Any]) -> None:
        self._consumer.pause(*partitions)
        token = self._consumer.group_metadata()
        # An evicted member returns under a new id, and is not always told what it has lost.
        kept = self._claim.tenures if self._claim and token.member_id == self._member_id else {}
        tenures = {p.partition: kept.get(p.partition, next(self._counter)) for p in partitions}
        self._member_id, self._claim = token.member_id, Claim(tenures, token)

    def poll(self) -> None:
        self._polled = time.monotonic()
        if self._failure:
            raise self._failure

    def claim(self) -> Claim | None:
        claim: Any = self._claim
        # After an eviction the generation is -1, which the broker would not fence.
        return claim if claim and claim.token.generation_id == self._generation() >= 0 else None

    def _generation(self) -> int:
        return int(self._consumer.group_metadata().generation_id)

    def close(self) -> None:
        self._closed = True
        self._thread.join(2)
        with self._session.trying("leave the group", Exception):
            self._consumer.close(timeout_ms=2000)
