"""One narrow interface to Kafka, over confluent-kafka or kafka-python."""

from consumers.kafka.interface import (
    EARLIEST,
    LATEST,
    Claim,
    Cluster,
    ConfigRefused,
    Headers,
    Interrupted,
    Member,
    OutOfRange,
    Partition,
    Position,
    Reader,
    Records,
    TooLarge,
    Topic,
    Writer,
)
from stream_nb.settings.kafka import KafkaSettings

__all__ = [
    "EARLIEST",
    "LATEST",
    "Claim",
    "Cluster",
    "ConfigRefused",
    "Headers",
    "Interrupted",
    "KafkaSettings",
    "Member",
    "OutOfRange",
    "Partition",
    "Position",
    "Reader",
    "Records",
    "TooLarge",
    "Topic",
    "Writer",
    "connect",
]


def connect(settings: KafkaSettings) -> Cluster:
    """Reach the cluster with the chosen client. Raises Interrupted if no broker answers."""
    if settings.client == "confluent":
        from consumers.kafka.confluent.cluster import ConfluentCluster

        return ConfluentCluster(settings)
    from consumers.kafka.python.cluster import PythonCluster

    return PythonCluster(settings)
