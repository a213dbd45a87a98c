"""Brokers and topics that would break a guarantee: a stop, or a warning where none can tell."""

import logging
from collections.abc import Iterable
from functools import lru_cache

from consumers.kafka import Cluster
from stream_nb.errors import UserError
from stream_nb.settings.topics import TopicSettings

log = logging.getLogger(__name__)

UNCLEAN = "unclean.leader.election.enable"


def check_brokers(cluster: Cluster) -> None:
    if not cluster.fences():
        raise UserError(
            "a broker is older than Kafka 2.5, so it would let a stalled worker commit what "
            "another has done already. Upgrade the brokers"
        )


def check_topics(cluster: Cluster, topics: TopicSettings, written: Iterable[str]) -> None:
    """Check the input and the topics that the service writes."""
    wanted = cluster.describe_topic(topics.input).replicas
    unchecked = []
    for topic in (topics.input, *written):
        config, replicas = cluster.topic_config(topic), cluster.describe_topic(topic).replicas
        policy = config.get("cleanup.policy", "compact")
        if topic in (topics.state, topics.waiting) and policy != "compact":
            problem = f"has cleanup.policy={policy}, which would delete what was learned"
            raise _misconfigured(topic, problem, "cleanup.policy=compact")
        if replicas > 1 and config.get(UNCLEAN) == "true":
            problem = "allows unclean leader elections, which lose committed records"
            raise _misconfigured(topic, problem, f"{UNCLEAN}=false")
        if replicas < min(wanted, topics.replicas or wanted):
            _warn_once(
                f"The topic {topic} has fewer replicas ({replicas}) than the input ({wanted}), so "
                "it is the first to stall or be lost. Add some with kafka-reassign-partitions.sh"
            )
        if not config:
            unchecked.append(topic)
    if unchecked:
        _warn_once(
            f"The configuration of {', '.join(unchecked)} can't be read, so it is not checked. "
            f"The guarantees need {UNCLEAN}=false, cleanup.policy=compact on the state and "
            "waiting topics, and no compaction of an input that carries late labels"
        )


def compacts_soon(cluster: Cluster, topic: str) -> bool:
    """Whether a record may be compacted away within an hour."""
    config = cluster.topic_config(topic)
    lag = int(config.get("min.compaction.lag.ms", 0))
    return "compact" in config.get("cleanup.policy", "") and lag < 3_600_000


def labels_overwrite_events(topic: str) -> UserError:
    """The stop for a late label on such a topic."""
    problem = "is compacted and carries late labels, which would overwrite events not yet read"
    return _misconfigured(topic, problem, "min.compaction.lag.ms=604800000")


def _misconfigured(topic: str, problem: str, remedy: str) -> UserError:
    return UserError(
        f"the topic {topic} {problem}. Run: kafka-configs.sh --bootstrap-server BROKER --alter "
        f"--topic {topic} --add-config {remedy}"
    )


@lru_cache(64)
def _warn_once(message: str) -> None:
    """Topics are checked again after each interruption."""
    log.warning("%s", message)
