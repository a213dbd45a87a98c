"""Group membership through a consumer whose partitions stay paused."""

import itertools
import struct

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from consumers.kafka.confluent.session import Session
from consumers.kafka.interface import Claim
from stream_nb.errors import UserError

# How librdkafka serialises group metadata. It has no other way to tell the generation.
METADATA_START = struct.Struct("=7si")


class ConfluentMember:
    def __init__(self, session: Session, topic: str) -> None:
        self._session = session
        self._tenures: dict[int, int] = {}
        self._counter = itertools.count()
        session_ms = int(session.settings.session_timeout * 1000)
        tuning = {
            "client.id": session.settings.member_name,
            "heartbeat.interval.ms": min(500, session_ms // 4),
            "max.poll.interval.ms": max(60_000, session_ms),
            "topic.metadata.refresh.interval.ms": 5000,  # To notice added partitions.
        }
        fixed = {
            "session.timeout.ms": session_ms,
            "partition.assignment.strategy": "cooperative-sticky",
        }
        with session.trying("join the group"):
            self._consumer = Consumer(session.consumer_config(tuning, fixed))
            self._consumer.subscribe(
                [topic], on_assign=self._gain, on_revoke=self._lose, on_lost=self._lose
            )

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        unread = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions]
        consumer.incremental_assign(unread)
        consumer.pause(unread)
        self._tenures |= {each.partition: next(self._counter) for each in partitions}

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            self._tenures.pop(each.partition, None)

    def poll(self) -> None:
        with self._session.trying("join the group"):
            message = self._consumer.poll(0)
        if message is not None and (error := message.error()):
            failure = self._session.explain(error, "join the group")
            if error.fatal() or isinstance(failure, UserError):
                raise failure

    def claim(self) -> Claim | None:
        # Safe between polls: librdkafka doesn't rejoin until poll() has given up what was lost.
        token = self._consumer.consumer_group_metadata()
        _, generation = METADATA_START.unpack_from(token)
        return Claim(dict(self._tenures), token) if generation >= 0 else None

    def close(self) -> None:
        self._consumer.close()
