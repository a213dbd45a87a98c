"""Where data that an edit has dropped from the state can still be read, and for how long."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta

from consumers.kafka import connect
from stream_nb.settings.service import Settings

NEVER = 10**13
"""Kafka says "no limit" by -1, or by a number of milliseconds far above this."""


def remaining_copies(settings: Settings) -> Iterator[str]:
    """A line for each place, by the topics' own configuration."""
    topics, now = settings.topics, datetime.now(UTC)
    theirs = topics.input, topics.labels, topics.output, topics.dead_letters
    with closing(connect(settings.kafka)) as cluster:
        for topic in (topics.state, topics.waiting):
            yield f"{topic}: {until_compacted(topic, cluster.topic_config(topic), now)}"
        for topic in filter(None, (topics.join, *theirs)):
            if cluster.partitions(topic):
                yield f"{topic}: {until_expired(cluster.topic_config(topic), now)}"
    folder = f", such as those in {settings.export.folder}" if settings.export.folder else ""
    yield f"saved models{folder}: until you delete them, or edit each with --file"


def until_compacted(topic: str, config: Mapping[str, str], now: datetime) -> str:
    """The cleaner leaves the newest segment alone, and only a write starts another."""
    if not config:
        return "until it is compacted; its configuration can't be read"
    if (lag := _milliseconds(config, "max.compaction.lag.ms")) is None:
        return (
            "until it is compacted, for which it has no deadline. To set one, run: "
            f"kafka-configs.sh --bootstrap-server BROKER --alter --topic {topic} "
            "--add-config max.compaction.lag.ms=86400000"
        )
    roll = min(_milliseconds(config, "segment.ms") or lag, lag)
    return (
        f"until it is compacted. That is due by {_after(now, lag + roll)}, or at a partition's "
        f"first write after {_after(now, roll)} if that is later"
    )


def until_expired(config: Mapping[str, str], now: datetime) -> str:
    """A segment goes when its newest record has expired."""
    if not config:
        return "until its records expire; its configuration can't be read"
    kept, roll = _milliseconds(config, "retention.ms"), _milliseconds(config, "segment.ms")
    if kept is None or roll is None or "delete" not in config.get("cleanup.policy", "delete"):
        return "until you delete its records, since they don't expire"
    return f"until its records expire, by {_after(now, kept + roll)}"


def _milliseconds(config: Mapping[str, str], name: str) -> int | None:
    value = int(config.get(name, -1))
    return value if 0 <= value < NEVER else None


def _after(now: datetime, milliseconds: int) -> str:
    """Rounded up to a minute."""
    return f"{now + timedelta(minutes=1, milliseconds=milliseconds):%Y-%m-%d %H:%M} UTC"
