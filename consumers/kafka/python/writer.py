"""An idempotent producer, with or without transactions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from consumers.kafka.interface import UNSENT_BYTES, Claim, Headers, Partition, Position
from consumers.kafka.python.session import Session
from consumers.kafka.watchdog import within

UNSENT_RECORDS = 50_000


class PythonWriter:
    def __init__(
        self, session: Session, transactional_id: str | None, limits: Collection[int]
    ) -> None:
        settings = session.settings
        self._trying = session.trying
        self._timeout = settings.transaction_timeout if transactional_id else 60
        self._sends: list[Any] = []
        self._unsent = 0
        self._open = False
        tuning = {
            "linger_ms": 50,
            "retry_backoff_ms": 5,  # Each transaction meets the end of the last one, and retries.
            "max_block_ms": self._timeout * 1000,
            "compression_type": None if settings.compression == "none" else settings.compression,
        }
        fixed = {
            "enable_idempotence": True,
            "transactional_id": transactional_id,
            "transaction_timeout_ms": int(self._timeout * 1000),
            "max_request_size": max(limits),
            "batch_size": settings.batch_size(limits, 1 << 19),
        }
        self._producer = session.client(KafkaProducer, tuning, fixed)
        try:
            if transactional_id:
                with self._trying("start a producer"):
                    self._producer.init_transactions()
        except Exception:
            self.close()
            raise

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
        times: Sequence[int] | None = None,
    ) -> None:
        if self._unsent > UNSENT_BYTES or len(self._sends) > UNSENT_RECORDS:
            self.flush()
        self._unsent += sum(map(len, filter(None, values)))
        # kafka-python can read a header without a value, but not write one.
        written = [h and [(name, value or b"") for name, value in h] for h in headers or ()]
        columns = repeat(topic), values, keys, written or repeat(None), repeat(partition)
        with self._trying(f"write to {topic}"):
            self._sends.extend(map(self._producer.send, *columns, times or repeat(None)))

    def append(self, partition: Partition, key: bytes, value: bytes | None) -> Callable[[], int]:
        self.send(partition.topic, [value], [key], partition=partition.number)
        sent = self._sends[-1]
        return lambda: int(sent.value.offset)

    def flush(self) -> None:
        """kafka-python's flush and commit are silent about lost records, so ask each send."""
        with self._trying("write"):
            self._producer.flush(self._timeout)
            for sent in self._sends:
                if not sent.succeeded():
                    sent.get(self._timeout)
        self._sends.clear()
        self._unsent = 0

    def begin(self) -> None:
        with self._trying("begin a transaction"):
            self._producer.begin_transaction()
        self._open = True

    def send_offsets(self, positions: Mapping[Partition, Position], claim: Claim) -> None:
        # confluent-kafka ends its metadata with a NUL, and reads past the end of any without one.
        offsets = {
            TopicPartition(*where): OffsetAndMetadata(offset, f"{metadata}\0")
            for where, (offset, metadata) in positions.items()
        }
        with self._trying("commit offsets"):
            within(self._timeout, self._producer.send_offsets_to_transaction, offsets, claim.token)

    def commit(self) -> None:
        self.flush()
        with self._trying("commit"):
            within(self._timeout, self._producer.commit_transaction)
        self._open = False

    def close(self) -> None:
        with suppress(errors.KafkaError, TimeoutError):
            if self._open:
                self._open = False
                within(2, self._producer.abort_transaction)
        # close() flushes first, and gives up closing if that fails.
        with suppress(errors.KafkaError):
            self._producer.flush = lambda timeout: None
            self._producer.close(timeout=0)
