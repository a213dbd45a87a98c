"""A cluster on which a worker's preparation of topics can be tried, with nothing changed."""

from collections.abc import Mapping
from typing import Any

from consumers.kafka import Cluster
from consumers.kafka.interface import Topic
from consumers.kafka.python.permissions import Permissions


class DryRun:
    """Stands in for a Cluster. The brokers judge each new topic, but it exists only here."""

    def __init__(self, cluster: Cluster, permissions: Permissions) -> None:
        self._cluster, self._permissions = cluster, permissions
        self.created: dict[str, tuple[int, Mapping[str, str]]] = {}
        self.grown: dict[str, int] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cluster, name)

    def partitions(self, topic: str) -> int:
        return self.grown.get(topic) or self._cluster.partitions(topic)

    def create_topic(
        self, topic: str, partitions: int = -1, replicas: int = -1, config: Mapping[str, str] = {}
    ) -> None:
        self._permissions.try_creating(topic, partitions, replicas, config)
        self.created[topic], self.grown[topic] = (max(replicas, 1), config), max(partitions, 1)

    def grow_topic(self, topic: str, partitions: int) -> None:
        self.grown[topic] = partitions

    def describe_topic(self, topic: str) -> Topic:
        if topic in self.created:
            return Topic("", self.created[topic][0])
        return self._cluster.describe_topic(topic)

    def topic_config(self, topic: str) -> dict[str, str]:
        if topic in self.created:
            return dict(self.created[topic][1])
        return self._cluster.topic_config(topic)
