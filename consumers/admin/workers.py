"""Who is in the service's group."""

import re

from consumers.kafka import Cluster, KafkaSettings, connect

MEMBER_SUFFIX = re.compile(r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")

Workers = dict[str, list[int]]
"""Each worker's name, and the partitions that it owns."""


class Roster:
    """Asks for the group's members, and connects when it first does.

    It always asks through kafka-python: librdkafka aborts the process if the group's coordinator
    comes or goes meanwhile.
    """

    def __init__(self, kafka: KafkaSettings) -> None:
        other = {"client": "kafka-python", "options": {}}
        self._kafka = kafka if kafka.client == "kafka-python" else kafka.model_copy(update=other)
        self._cluster: Cluster | None = None

    def workers(self) -> Workers:
        """One that was killed stays until its session times out."""
        self._cluster = self._cluster or connect(self._kafka)
        workers: Workers = {}
        for member, owned in sorted(self._cluster.group_members().items()):
            name = MEMBER_SUFFIX.sub("", member)
            workers[member if name in workers else name] = sorted(p.number for p in owned)
        return workers

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
