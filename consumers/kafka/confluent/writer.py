"""An idempotent producer, with or without transactions."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from consumers.kafka.confluent.session import Session
from consumers.kafka.interface import (
    UNSENT_BYTES,
    Claim,
    Headers,
    Interrupted,
    Partition,
    Position,
)
from consumers.kafka.watchdog import within

UNSENT_RECORDS = 200_000
ANY_PARTITION = -1


class ConfluentWriter:
    def __init__(
        self, session: Session, transactional_id: str | None, limits: Collection[int]
    ) -> None:
        self._trying = session.trying
        self._timeout = session.settings.transaction_timeout
        self._failures: list[KafkaError] = []
        self._unsent = 0
        self._open = False
        tuning = {
            "linger.ms": 10,
            "retry.backoff.ms": 5,  # Each transaction meets the end of the last one, and retries.
            "compression.type": session.settings.compression,
        }
        fixed: dict[str, Any] = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "message.max.bytes": min(max(*limits, 1000), 1_000_000_000),
            "batch.size": session.settings.batch_size(limits, 1_000_000),
            "queue.buffering.max.messages": 0,  # send() keeps the bound.
        }
        if transactional_id:
            # A failed delivery fails the commit, so no report is needed for each record.
            fixed["transactional.id"] = transactional_id
            fixed["transaction.timeout.ms"] = int(self._timeout * 1000)
            # Starting over from the bootstrap servers strands a request to a coordinator for good.
            tuning["metadata.recovery.strategy"] = "none"
        else:
            self._timeout = 60
            fixed["delivery.report.only.error"] = True
            fixed["on_delivery"] = lambda error, _, note=self._failures.append: note(error)
        with self._trying("start a producer"):
            self._producer: Any = Producer(session.config(tuning, fixed))
            if transactional_id:
                self._producer.init_transactions(self._timeout)

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
        times: Sequence[int] | None = None,
    ) -> None:
        self._make_room(values)
        produce = self._producer.produce
        number = ANY_PARTITION if partition is None else partition
        columns: list[Iterable[Any]] = [repeat(topic), values, keys, repeat(number)]
        if headers or times:  # They come after the two names of the callback. 0 is the present.
            columns += repeat(None), repeat(None), times or repeat(0), headers or repeat(None)
        with self._trying(f"write to {topic}"):
            deque(map(produce, *columns), maxlen=0)

    def append(self, partition: Partition, key: bytes, value: bytes | None) -> Callable[[], int]:
        self._make_room([value])
        offsets: list[Any] = []

        def delivered(error: KafkaError | None, record: Message) -> None:
            if error:
                self._failures.append(error)
            offsets.append(record.offset())

        with self._trying(f"write to {partition}"):
            self._producer.produce(partition.topic, value, key, partition.number, delivered)
        return lambda: int(offsets[0])

    def _make_room(self, values: Sequence[bytes | None]) -> None:
        if self._unsent > UNSENT_BYTES or len(self._producer) > UNSENT_RECORDS:
            self.flush()
        self._unsent += sum(map(len, filter(None, values)))

    def flush(self) -> None:
        with self._trying("write"):
            undelivered = self._producer.flush(self._timeout)
            if self._failures:
                raise KafkaException(self._failures[0])
        if undelivered:
            raise Interrupted(f"can't write: no broker took the records in {self._timeout:g} s")
        self._unsent = 0

    def begin(self) -> None:
        with self._trying("begin a transaction"):
            self._producer.begin_transaction()
        self._open = True

    def send_offsets(self, positions: Mapping[Partition, Position], claim: Claim) -> None:
        offsets = [TopicPartition(*where, *position) for where, position in positions.items()]
        send = self._producer.send_offsets_to_transaction
        # It ignores its own timeout for as long as it can't reach the group's coordinator.
        with self._trying("commit offsets"):
            within(self._timeout + 1, send, offsets, claim.token, self._timeout)

    def commit(self) -> None:
        with self._trying("commit"):
            self._producer.commit_transaction(self._timeout)
        self._open = False
        self._unsent = 0

    def close(self) -> None:
        with suppress(KafkaException, SystemError):  # See Session.trying.
            if self._open:
                self._open = False
                self._producer.abort_transaction(2)
        with suppress(KafkaException, SystemError):
            self._producer.purge()
            self._producer.poll(0)
