"""Messages to columns, with no Python statement run for each record."""

from collections.abc import Collection, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from consumers.kafka.confluent.session import Session
from consumers.kafka.interface import Headers, Partition, Records

# Unbound methods, for map(). The stubs allow None wherever a message may be an error.
message: Any = Message


class ConfluentReader:
    def __init__(self, session: Session, offsets: Mapping[Partition, int], wait_ms: int) -> None:
        self._session = session
        self._positions = dict(offsets)
        self._one_topic = len({partition.topic for partition in offsets}) == 1
        tuning = {
            "fetch.wait.max.ms": wait_ms,
            "fetch.queue.backoff.ms": 5,  # The default second stalls a fast reader.
            "fetch.error.backoff.ms": 100,
            "fetch.max.bytes": 16 << 20,
            "queued.max.messages.kbytes": 16 << 10,
            "queued.min.messages": 50_000,
            "check.crcs": True,
        }
        fixed = {"auto.offset.reset": "error"}
        with session.trying("read"):
            self._consumer = Consumer(session.consumer_config(tuning, fixed))
            self._consumer.assign([TopicPartition(*p, offset) for p, offset in offsets.items()])

    def poll(self, limit: int, timeout: float) -> list[Records]:
        with self._session.trying("read"):
            # consume() waits for all that it is asked for, so wait for one record only.
            messages = self._consumer.consume(limit, 0)
            if not messages and timeout > 0:
                messages = self._consumer.consume(1, timeout)
                if messages and limit > 1:
                    messages += self._consumer.consume(limit - 1, 0)
        if any(map(message.error, messages)):
            messages = [each for each in messages if self._is_record(each)]
        return [_columns(partition, run) for partition, run in self._by_partition(messages)]

    def _is_record(self, candidate: Message) -> bool:
        error = candidate.error()
        if error is None:
            return True
        if error.code() in (KafkaError._TRANSPORT, KafkaError.GROUP_AUTHORIZATION_FAILED):
            return False  # librdkafka reconnects; and a reader has no use for its group.
        raise self._session.explain(error, f"read {candidate.topic()}[{candidate.partition()}]")

    def _by_partition(self, messages: list[Message]) -> Iterator[tuple[Partition, list[Message]]]:
        topics = [messages] if self._one_topic else _runs(messages, message.topic)
        for of_topic in topics:
            for run in _runs(of_topic, message.partition):
                yield Partition(message.topic(run[0]), message.partition(run[0])), run

    def positions(self) -> dict[Partition, int]:
        with self._session.trying("read"):
            for each in self._consumer.position([TopicPartition(*p) for p in self._positions]):
                if each.offset >= 0:
                    self._positions[Partition(each.topic, each.partition)] = each.offset
        return dict(self._positions)

    def pause(self, partitions: Collection[Partition]) -> None:
        self._consumer.pause([TopicPartition(*partition) for partition in partitions])

    def resume(self, partitions: Collection[Partition]) -> None:
        self._consumer.resume([TopicPartition(*partition) for partition in partitions])

    def close(self) -> None:
        self._consumer.close()


def _runs(messages: list[Message], key: Any) -> Collection[list[Message]]:
    groups: dict[object, list[Message]] = {}
    for value, run in groupby(messages, key):
        groups.setdefault(value, []).extend(run)
    return groups.values()


def _columns(partition: Partition, run: list[Message]) -> Records:
    first, last, count = message.offset(run[0]), message.offset(run[-1]), len(run)
    if last - first + 1 == count:
        offsets = np.arange(first, last + 1, dtype=np.int64)
    else:
        offsets = np.fromiter(map(message.offset, run), np.int64, count)
    times = np.fromiter(map(itemgetter(1), map(message.timestamp, run)), np.int64, count)
    try:
        headers = list(map(message.headers, run))
    except UnicodeDecodeError, SystemError:
        headers = list(map(_readable_headers, run))
    keys, values = list(map(message.key, run)), list(map(message.value, run))
    return Records(partition, offsets, times, keys, values, headers)


def _readable_headers(record: Message) -> Headers | None:
    """A header name that isn't UTF-8 costs the record its headers, and nothing more."""
    try:
        headers: Headers | None = message.headers(record)
    except UnicodeDecodeError, SystemError:
        return None
    return headers
