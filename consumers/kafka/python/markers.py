"""Ending a hanging transaction in a partition, the way that its coordinator has ended it.

librdkafka has none of these requests, so they go through kafka-python whichever client is chosen.
"""

from collections.abc import Collection
from contextlib import closing
from typing import Any

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import AbortTransactionSpec

from consumers.kafka.interface import REQUEST_SECONDS, Partition
from consumers.kafka.python.session import Session
from consumers.kafka.watchdog import within
from stream_nb.errors import UserError
from stream_nb.settings.kafka import KafkaSettings

OFFSETS_TOPIC = "__consumer_offsets"
SKEW_MS = 1000
"""How long after a transaction's last record its coordinator may seem to have begun it."""


class _Admin(KafkaAdminClient):  # type: ignore[misc]
    """Its `abort_transaction` can commit too: the two markers differ in one field."""

    commits = False

    def _abort_transaction_request(self, spec: Any) -> Any:
        request = super()._abort_transaction_request(spec)
        request.markers[0].transaction_result = self.commits
        return request


def write_lost_markers(
    settings: KafkaSettings, partitions: Collection[Partition], offsets: bool
) -> dict[Partition, bool]:
    """End what this group's stopped workers left hanging, with `offsets` in Kafka's own topic too.

    Returns whether it had committed, for each partition that had one.
    """
    own = settings.client == "kafka-python"
    session = Session(settings if own else settings.model_copy(update={"options": {}}))
    ended = {}
    with (
        session.trying("end a hanging transaction"),
        closing(session.client(_Admin, {}, {})) as admin,
    ):
        asked = [TopicPartition(*partition) for partition in partitions]
        if offsets:
            [topic] = within(REQUEST_SECONDS, admin.describe_topics, [OFFSETS_TOPIC])
            asked += (TopicPartition(OFFSETS_TOPIC, n) for n in range(len(topic["partitions"])))
        for where, found in within(REQUEST_SECONDS, admin.describe_producers, asked).items():
            for producer in found.active_producers:
                if producer.current_transaction_start_offset < 0:
                    continue
                partition = Partition(*where)
                if (commits := _outcome(admin, settings.group, partition, producer)) is not None:
                    admin.commits = ended[partition] = commits
                    whose = (
                        producer.producer_id,
                        producer.producer_epoch,
                        producer.coordinator_epoch,
                    )
                    within(
                        REQUEST_SECONDS,
                        admin.abort_transaction,
                        AbortTransactionSpec(where, *whose),
                    )
    return ended


def _outcome(admin: Any, group: str, partition: Partition, producer: Any) -> bool | None:
    """Whether an open transaction had committed. None if it is another's, or is not over yet."""
    listed = within(REQUEST_SECONDS, admin.list_transactions, None, [producer.producer_id])
    ids = [each.transactional_id for of_broker in listed.values() for each in of_broker]
    if not ids or ids[0].rpartition("-")[0] != group:
        return None
    last = within(REQUEST_SECONDS, admin.describe_transactions, ids)[ids[0]]
    if last.state == "Empty":
        raise UserError(
            f"a transaction hangs in {partition}, and Kafka has forgotten whether it committed. "
            f"Copy the records from offset {producer.current_transaction_start_offset} on with "
            "isolation.level=read_uncommitted, and then end it with: kafka-transactions.sh abort"
        )
    if last.state == "CompleteAbort":
        # A worker begins another under the same id only after a commit, or if none hangs.
        return bool(last.transaction_start_time_ms > producer.last_timestamp + SKEW_MS)
    return True if last.state == "CompleteCommit" else None
