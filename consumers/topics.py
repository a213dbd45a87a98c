"""The service's topics: made with the right configuration, checked, and shared among shards."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from consumers.kafka import Cluster, ConfigRefused, Interrupted, Partition
from consumers.topic_checks import check_brokers, check_topics, compacts_soon
from stream_nb.errors import UserError
from stream_nb.settings.topics import TopicSettings

log = logging.getLogger(__name__)

DEFAULT_SIZE_LIMIT = 1_000_000
LEAST_SIZE_LIMIT = 4096
FRAMING_BYTES = 256
"""More than Kafka adds around one record's key, value and headers."""

# Compaction never touches the active segment, so segments roll often. The lag keeps it from
# overtaking a reader of recent commits, and the deadline bounds how long dropped data stays.
COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": "600000",
    "segment.bytes": str(128 << 20),
    "min.compaction.lag.ms": "300000",
    "max.compaction.lag.ms": "86400000",
}
# A waiting event holds its predictions too, so it may be larger than the record that it came from.
JOIN = {"cleanup.policy": "delete", "retention.ms": "604800000", "max.message.bytes": str(8 << 20)}
NEEDED = {"cleanup.policy", "retention.ms", "max.message.bytes"}
"""What a topic keeps of its configuration where a managed service refuses the rest."""


@dataclass(frozen=True)
class Layout:
    """The topics as found. Shard n has partition n of the input, state and waiting topics."""

    topics: TopicSettings
    shards: int
    stored: int
    """Partitions of the state topic: more than `shards` if the input was made anew, smaller."""
    outputs: int
    labels: int
    joins: int
    """Partitions of the join topic, or 0. Ids are hashed over them, so they never grow."""
    limits: Mapping[str, int]
    """The size limit of each topic that the service writes."""
    relays: bool = False
    """Whether the input has grown, so that a label on it may have to look for its event."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """The id of each topic that the service reads."""
    compacts_input: bool = False
    """Whether a late label on the input could overwrite its event before that is read."""

    @property
    def placement(self) -> tuple[int, int]:
        """The partitions over which ids are hashed, and the shards that a label may visit."""
        return self.joins, self.shards * self.relays

    def input(self, shard: int) -> Partition:
        return Partition(self.topics.input, shard)

    def state(self, shard: int) -> Partition:
        return Partition(self.topics.state, shard)

    def waiting(self, shard: int) -> Partition:
        return Partition(self.topics.waiting, shard)

    def sources(self, shard: int) -> list[Partition]:
        """The partitions that a shard reads, its input first."""
        if shard >= self.shards:
            return []
        if self.relays:
            return [self.input(shard), Partition(self.topics.join, shard)]
        if self.topics.labels is None or shard >= self.joins:
            return [self.input(shard)]
        labels = (Partition(self.topics.labels, n) for n in range(shard, self.labels, self.joins))
        return [self.input(shard), Partition(self.topics.join, shard), *labels]

    def room(self, topic: str) -> int:
        """The most that a record's key, value and headers may add up to."""
        return self.limits[topic] - FRAMING_BYTES


def prepare_topics(cluster: Cluster, topics: TopicSettings) -> Layout:
    """Create what is missing, and give state and waiting a partition for each of the input's."""
    check_brokers(cluster)
    if cluster.partitions(topics.state) and not cluster.partitions(topics.input):
        # Someone may be making it anew, with partitions and settings of their choice.
        raise Interrupted(f"the input topic {topics.input} doesn't exist")
    shards = ensure_topic(cluster, topics, topics.input)
    written = [topics.output, topics.dead_letters, topics.state, topics.waiting]
    outputs = ensure_topic(cluster, topics, topics.output, shards)
    ensure_topic(cluster, topics, topics.dead_letters, 1)
    stored = max(shards, cluster.partitions(topics.state))
    # Before the state topic grows, which is what shows that the input has.
    grown = 0 < cluster.partitions(topics.state) < shards or cluster.partitions(topics.join)
    if relays := bool(grown and shards > 1 and not topics.labels):
        if ensure_topic(cluster, topics, topics.join, shards, JOIN) < shards:
            cluster.grow_topic(topics.join, shards)
            _await_partitions(cluster, topics.join, shards)
        written.append(topics.join)
    for topic in (topics.state, topics.waiting):
        if ensure_topic(cluster, topics, topic, stored, COMPACTED) < stored:
            cluster.grow_topic(topic, stored)
            _await_partitions(cluster, topic, stored)
    labels = joins = 0
    if topics.labels:
        labels = ensure_topic(cluster, topics, topics.labels)
        joins = min(shards, ensure_topic(cluster, topics, topics.join, shards, JOIN))
        written.append(topics.join)
    check_topics(cluster, topics, written)
    limits = {topic: size_limit(cluster, topic) for topic in written}
    read = [topics.input, *([topics.labels] if topics.labels else []), *{topics.join} & {*written}]
    ids = {topic: cluster.describe_topic(topic).id for topic in read}
    compacts = not topics.labels and compacts_soon(cluster, topics.input)
    return Layout(topics, shards, stored, outputs, labels, joins, limits, relays, ids, compacts)


def find_topics(cluster: Cluster, topics: TopicSettings) -> Layout:
    """The layout, for a command that only reads. It creates nothing."""
    stored = cluster.partitions(topics.state)
    if not stored:
        raise UserError(
            f"there is no topic {topics.state}: no worker has run with these settings. "
            "Check kafka.group, or start one: stream-nb worker"
        )
    shards = min(cluster.partitions(topics.input), stored)
    labels = cluster.partitions(topics.labels) if topics.labels else 0
    joins = min(shards, cluster.partitions(topics.join)) if topics.labels else 0
    return Layout(topics, shards, stored, cluster.partitions(topics.output), labels, joins, {})


def ensure_topic(
    cluster: Cluster,
    topics: TopicSettings,
    name: str,
    partitions: int | None = None,
    config: Mapping[str, str] = {},
) -> int:
    """Create the topic if it is missing, and return how many partitions it has."""
    if found := cluster.partitions(name):
        return found
    replicas, given = topics.replicas, topics.config_of(name)
    tuning = {"unclean.leader.election.enable": "false", **config}
    if not replicas and cluster.partitions(topics.input):
        # Beside an input with one replica, the broker's default can only be safer.
        replicas = found if (found := cluster.describe_topic(topics.input).replicas) > 1 else None
        if replicas and (in_sync := cluster.topic_config(topics.input).get("min.insync.replicas")):
            tuning["min.insync.replicas"] = in_sync
    shape = name, partitions or topics.partitions or -1, replicas or -1
    try:
        cluster.create_topic(*shape, tuning | given)
    except ConfigRefused as refusal:
        cluster.create_topic(*shape, {key: config[key] for key in config.keys() & NEEDED} | given)
        log.warning(
            "The topic %s goes without its tuning, since the cluster said: %s", name, refusal
        )
    log.info("Created the topic %s", name)
    return _await_partitions(cluster, name, 1)


def size_limit(cluster: Cluster, topic: str) -> int:
    """The largest batch that the broker takes for this topic, in bytes."""
    config = cluster.topic_config(topic)
    limit = int(config.get("max.message.bytes", DEFAULT_SIZE_LIMIT))
    if limit < LEAST_SIZE_LIMIT:
        raise UserError(
            f"the topic {topic} takes records of {limit} bytes; "
            f"raise its max.message.bytes to {LEAST_SIZE_LIMIT} or more"
        )
    # The broker compresses it anew, which makes random bytes larger.
    recompressed = config.get("compression.type", "producer") not in ("producer", "uncompressed")
    return limit - recompressed * (limit // 100 + 100)


def _await_partitions(cluster: Cluster, topic: str, least: int) -> int:
    """Brokers learn of a change a moment after the controller has accepted it."""
    for _ in range(250):
        if (found := cluster.partitions(topic)) >= least:
            return found
        time.sleep(0.02)
    raise Interrupted(f"the topic {topic} is not ready yet")
