"""Who is in the service's group."""

import re
from collections.abc import Mapping
from contextlib import closing

from consumers.kafka import Cluster, Interrupted, KafkaSettings, Partition, connect
from stream_nb.errors import UserError

MEMBER_SUFFIX = re.compile(r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")

Workers = dict[str, list[int]]
"""Each worker's name, and the partitions that it owns."""


def by_name(members: Mapping[str, list[Partition]]) -> Workers:
    """A group's members, under the names that they gave themselves."""
    workers: Workers = {}
    for member, owned in sorted(members.items()):
        name = MEMBER_SUFFIX.sub("", member)
        workers[member if name in workers else name] = sorted(p.number for p in owned)
    return workers


def through_kafka_python(kafka: KafkaSettings) -> KafkaSettings:
    """The same brokers and log-in, for what only that client can ask safely."""
    other = {"client": "kafka-python", "options": {}}
    return kafka if kafka.client == "kafka-python" else kafka.model_copy(update=other)


def current_workers(cluster: Cluster, kafka: KafkaSettings) -> Workers:
    """Ask once, through kafka-python as `GroupMembers` does.

    `cluster` is asked only if its log-in, such as one in `kafka.options`, is beyond that client.
    """
    if kafka.client == "kafka-python":
        return by_name(cluster.group_members())
    try:
        safe = connect(through_kafka_python(kafka))
    except (Interrupted, UserError) as error:
        if isinstance(error, Interrupted) and not kafka.options:
            raise
        return by_name(cluster.group_members())
    with closing(safe):
        return by_name(safe.group_members())


class GroupMembers:
    """Asks for the group's members again and again, also through an outage.

    It always asks through kafka-python: librdkafka aborts the process if the group's coordinator
    comes or goes meanwhile.
    """

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = through_kafka_python(kafka)
        self._cluster: Cluster | None = None

    def workers(self) -> Workers | str:
        """The workers, or why they are not known. A killed one stays until its session ends."""
        try:
            self._cluster = self._cluster or connect(self._kafka)
            return by_name(self._cluster.group_members())
        except (Interrupted, UserError) as error:
            self.close()  # The client would ask the same coordinator for ever.
            return str(error)

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
        self._cluster = None
