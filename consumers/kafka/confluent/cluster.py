"""Topics and groups through librdkafka's admin client."""

import struct
import time
from collections.abc import Collection, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from consumers.kafka.confluent.member import ConfluentMember
from consumers.kafka.confluent.reader import ConfluentReader
from consumers.kafka.confluent.session import VERSION_LOG, Session
from consumers.kafka.confluent.writer import ConfluentWriter
from consumers.kafka.interface import (
    EARLIEST,
    LATEST,
    REQUEST_SECONDS,
    Interrupted,
    Member,
    Partition,
    Position,
    Reader,
    Topic,
    Writer,
)
from stream_nb.errors import UserError
from stream_nb.settings.kafka import KafkaSettings


class ConfluentCluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._session = Session(settings)
        self._trying = self._session.trying
        with self._trying("use the [kafka] settings"):
            self._admin = AdminClient(self._session.config({}, {}) | VERSION_LOG)
        self._connect(f"connect to {settings.bootstrap_servers}")

    def _connect(self, action: str) -> None:
        """Requests only time out. The cause, such as a wrong password, comes to a callback."""
        failure: Exception = Interrupted(f"can't {action}: no broker answers")
        deadline = time.monotonic() + REQUEST_SECONDS
        while time.monotonic() < deadline and not isinstance(failure, UserError):
            try:
                self._admin.list_topics("__consumer_offsets", timeout=1)
            except KafkaException:
                self._admin.poll(0)
                if self._session.connection_error:
                    failure = self._session.explain(self._session.connection_error, action)
            else:
                self._session.connected = True
                return
        raise failure

    def partitions(self, topic: str) -> int:
        self._admin.poll(0)  # Or its queue of connection errors would grow without end.
        with self._trying(f"look up the topic {topic}", KafkaError.UNKNOWN_TOPIC_OR_PART):
            found = self._admin.list_topics(topic, timeout=REQUEST_SECONDS).topics[topic]
            if found.error:
                raise KafkaException(found.error)
            return len(found.partitions)
        return 0

    def describe_topic(self, topic: str) -> Topic:
        with self._trying(f"look up the topic {topic}"):
            if not self._has_controller(topic):
                return Topic("", 1)
            asked = TopicCollection([topic])
            found = self._admin.describe_topics(asked, request_timeout=REQUEST_SECONDS)[
                topic
            ].result()
        halves = (
            found.topic_id.get_most_significant_bits(),
            found.topic_id.get_least_significant_bits(),
        )
        id_ = struct.pack(">qq", *halves).hex() if any(halves) else ""
        return Topic(id_, min(len(partition.replicas) for partition in found.partitions))

    def fences(self) -> bool:
        self._admin.poll(0)
        return self._session.fences

    def _has_controller(self, topic: str) -> bool:
        """The embedded cluster has none to ask."""
        metadata = self._admin.list_topics(topic, timeout=REQUEST_SECONDS)
        return metadata.controller_id in metadata.brokers

    def create_topic(
        self, topic: str, partitions: int = -1, replicas: int = -1, config: Mapping[str, str] = {}
    ) -> None:
        new = NewTopic(topic, partitions, replicas, config=dict(config))
        with self._trying(f"create the topic {topic}", KafkaError.TOPIC_ALREADY_EXISTS):
            self._admin.create_topics([new], request_timeout=REQUEST_SECONDS)[topic].result()

    def grow_topic(self, topic: str, partitions: int) -> None:
        new = NewPartitions(topic, partitions)
        with self._trying(f"add partitions to {topic}", KafkaError.INVALID_PARTITIONS):
            self._admin.create_partitions([new], request_timeout=REQUEST_SECONDS)[topic].result()

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        untold = KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._UNSUPPORTED_FEATURE
        with self._trying(f"read the configuration of {topic}", *untold):
            if not self._has_controller(topic):
                return {}
            answers = self._admin.describe_configs([resource], request_timeout=REQUEST_SECONDS)
            return {name: entry.value for name, entry in answers[resource].result().items()}
        return {}

    def offsets(
        self, partitions: Collection[Partition], at: int, committed: bool = False
    ) -> dict[Partition, int]:
        if not partitions:
            return {}
        ends: dict[int, Any] = {EARLIEST: OffsetSpec.earliest, LATEST: OffsetSpec.latest}
        spec = ends[at]() if at in ends else OffsetSpec.for_timestamp(at)
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        with self._trying("look up offsets"):
            answers = self._admin.list_offsets(
                {TopicPartition(*partition): spec for partition in partitions},
                isolation_level=level,
                request_timeout=REQUEST_SECONDS,
            )
            return {
                Partition(asked.topic, asked.partition): answer.result().offset
                for asked, answer in answers.items()
            }

    def group_positions(
        self, partitions: Collection[Partition], stable: bool
    ) -> dict[Partition, Position]:
        if not partitions:
            return {}
        level = {"isolation.level": "read_committed" if stable else "read_uncommitted"}
        with (
            self._trying("read the group's offsets"),
            closing(Consumer(self._session.consumer_config({}, level))) as consumer,
        ):
            found = consumer.committed([TopicPartition(*p) for p in partitions], REQUEST_SECONDS)
            for each in found:
                if each.error:
                    raise KafkaException(each.error)
        return {
            Partition(each.topic, each.partition): Position(each.offset, _metadata(each))
            for each in found
            if each.offset >= 0
        }

    def group_members(self) -> dict[str, list[Partition]]:
        group = self._session.settings.group
        with self._trying(f"describe the group {group}", KafkaError.GROUP_ID_NOT_FOUND):
            answers = self._admin.describe_consumer_groups([group], request_timeout=REQUEST_SECONDS)
            return {
                member.member_id: [
                    Partition(each.topic, each.partition)
                    for each in member.assignment.topic_partitions
                ]
                for member in answers[group].result().members
            }
        return {}

    def reader(self, offsets: Mapping[Partition, int], wait_ms: int = 100) -> Reader:
        return ConfluentReader(self._session, offsets, wait_ms)

    def member(self, topic: str) -> Member:
        return ConfluentMember(self._session, topic)

    def writer(
        self, transactional_id: str | None = None, limits: Collection[int] = (1 << 20,)
    ) -> Writer:
        return ConfluentWriter(self._session, transactional_id, limits)

    def close(self) -> None:
        """The admin client has no close: it ends when it is collected."""


def _metadata(committed: TopicPartition) -> str:
    """What another program committed lacks the final NUL, and may come with stray bytes."""
    try:
        return committed.metadata or ""
    except UnicodeDecodeError:
        return ""
