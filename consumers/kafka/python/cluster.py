"""Topics and groups through kafka-python's admin client."""

from collections.abc import Collection, Mapping
from contextlib import closing
from typing import Any

from kafka import IsolationLevel, KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from consumers.kafka.interface import (
    FENCING_VERSION,
    REQUEST_SECONDS,
    Member,
    Partition,
    Position,
    Reader,
    Topic,
    Writer,
)
from consumers.kafka.python.member import PythonMember
from consumers.kafka.python.reader import PythonReader
from consumers.kafka.python.session import Session
from consumers.kafka.python.writer import PythonWriter
from consumers.kafka.watchdog import within
from stream_nb.settings.kafka import KafkaSettings


class PythonCluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._session = Session(settings)
        self._trying = self._session.trying
        tuning = {"request_timeout_ms": int(REQUEST_SECONDS * 1000)}
        self._admin = self._session.client(KafkaAdminClient, tuning, {})
        self._session.connected = True

    def partitions(self, topic: str) -> int:
        with self._trying(f"look up the topic {topic}", errors.UnknownTopicOrPartitionError):
            return len(self._describe(topic)["partitions"])
        return 0

    def describe_topic(self, topic: str) -> Topic:
        with self._trying(f"look up the topic {topic}"):
            found = self._describe(topic)
        id_ = str(found.get("topic_id") or "").replace("-", "")
        replicas = min(len(partition["replica_nodes"]) for partition in found["partitions"])
        return Topic(id_ if id_.strip("0") else "", replicas)

    def fences(self) -> bool:
        versions = {key.name: known for key, known in self._admin.api_versions().items()}
        return bool(versions.get("TxnOffsetCommit", (0, 0))[1] >= FENCING_VERSION)

    def _describe(self, topic: str) -> Any:
        [found] = within(REQUEST_SECONDS, self._admin.describe_topics, [topic])
        if found["error_code"]:
            raise errors.for_code(found["error_code"])()
        return found

    def create_topic(
        self, topic: str, partitions: int = -1, replicas: int = -1, config: Mapping[str, str] = {}
    ) -> None:
        new = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        with self._trying(f"create the topic {topic}", errors.TopicAlreadyExistsError):
            within(REQUEST_SECONDS, self._admin.create_topics, {topic: new})

    def grow_topic(self, topic: str, partitions: int) -> None:
        with self._trying(f"add partitions to {topic}", errors.InvalidPartitionsError):
            within(REQUEST_SECONDS, self._admin.create_partitions, {topic: partitions})

    def topic_config(self, topic: str) -> dict[str, str]:
        asked = [ConfigResource(ConfigResourceType.TOPIC, topic)]
        with self._trying(f"read the configuration of {topic}", errors.IncompatibleBrokerVersion):
            found = within(REQUEST_SECONDS, self._admin.describe_configs, asked, False, "all")
            return {name: entry["value"] for name, entry in found["topic"][topic].items()}
        return {}

    def offsets(
        self, partitions: Collection[Partition], at: int, committed: bool = False
    ) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): at for partition in partitions}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        with self._trying("look up offsets"):
            found = within(REQUEST_SECONDS, self._admin.list_partition_offsets, asked, level)
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def group_positions(
        self, partitions: Collection[Partition], stable: bool
    ) -> dict[Partition, Position]:
        fixed = {
            "group_id": self._session.settings.group,
            "isolation_level": "read_committed" if stable else "read_uncommitted",
        }
        with (
            self._trying("read the group's offsets"),
            closing(self._session.consumer({"retry_backoff_ms": 50}, fixed)) as consumer,
        ):
            found = {
                partition: consumer.committed(
                    TopicPartition(*partition), metadata=True, timeout_ms=REQUEST_SECONDS * 1000
                )
                for partition in partitions
            }
        return {
            where: Position(at.offset, (at.metadata or "").removesuffix("\0"))
            for where, at in found.items()
            if at
        }

    def group_members(self) -> dict[str, list[Partition]]:
        group = self._session.settings.group
        with self._trying(f"describe the group {group}"):
            found = within(REQUEST_SECONDS, self._admin.describe_groups, [group])[group]
            if found["error"] and "GroupIdNotFound" not in found["error"]:
                raise errors.KafkaError(found["error"])
        return {
            member["member_id"]: [
                Partition(each["topic"], number)
                for each in (member["member_assignment"] or {}).get("assigned_partitions", [])
                for number in each["partitions"]
            ]
            for member in found["members"]
        }

    def reader(self, offsets: Mapping[Partition, int], wait_ms: int = 250) -> Reader:
        return PythonReader(self._session, offsets, wait_ms)

    def member(self, topic: str) -> Member:
        return PythonMember(self._session, topic)

    def writer(
        self, transactional_id: str | None = None, limits: Collection[int] = (1 << 20,)
    ) -> Writer:
        return PythonWriter(self._session, transactional_id, limits)

    def close(self) -> None:
        self._admin.close()
