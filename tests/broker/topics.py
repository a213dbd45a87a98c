"""Make, fill and read topics with the plain client, independently of the product's code."""

import time
import uuid
from collections import deque
from contextlib import closing
from functools import lru_cache

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from kafka import KafkaAdminClient, errors

PATIENCE = 300
"""Seconds that only a failing test uses up. A busy machine may have kernels to compile first."""


def wait_for(condition, seconds=PATIENCE, what=None, every=0.05):
    """Return the first true result of `condition()`, or raise TimeoutError."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what or condition}")
        time.sleep(every)
    return result


class Topics:
    """A view of one cluster's topics."""

    def __init__(self, bootstrap):
        self.bootstrap = bootstrap
        self.client = {"bootstrap.servers": bootstrap, "log_level": 0}
        self.admin = AdminClient(self.client)
        at_once = self.client | {"isolation.level": "read_uncommitted", "enable.auto.commit": False}
        self._onlooker = lru_cache(8)(lambda group: Consumer(at_once | {"group.id": group}))
        # Each send has a new producer, which knows no stale metadata. A few are made ahead,
        # because librdkafka waits half a second before it asks for a producer's id.
        self._producers = deque()

    def create(self, name=None, partitions=1, config=None):
        """Make a topic, by default under a new name, and return its name once it is served."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result(60)
        wait_for(lambda: len(self.ends(name)) == partitions, what=f"topic {name}")
        return name

    def delete(self, *names):
        for deletion in self.admin.delete_topics(list(names)).values():
            deletion.result(60)

    def names(self):
        return set(self.admin.list_topics(timeout=30).topics)

    def ends(self, topic):
        """Each partition's high watermark. Empty while the topic is absent or has no leader."""
        partitions = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
        if not partitions:
            return {}
        asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in partitions}
        answers = self.admin.list_offsets(asked)
        try:
            return {at.partition: answer.result(60).offset for at, answer in answers.items()}
        except KafkaException:
            return {}

    def _producer(self):
        failures = []
        config = {
            "enable.idempotence": True,
            "message.max.bytes": 16 << 20,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
        return Producer(self.client | config), failures

    def send(self, topic, values, **fields):
        """Send each of `values`: bytes, None, or a dict of `Producer.produce`'s arguments."""
        self._producers.extend(self._producer() for _ in range(max(1, 4 - len(self._producers))))
        producer, failures = self._producers.popleft()
        for count, value in enumerate(values, 1):
            producer.produce(topic, **fields | (value if type(value) is dict else {"value": value}))
            if count % 50_000 == 0:
                producer.flush()
        if producer.flush(120) or failures:
            raise RuntimeError(f"records for {topic} were not delivered: {failures[:1]}")

    def reader(self, topic, isolation="read_committed", **config):
        """A consumer outside any group, at the beginning of every partition."""
        consumer = Consumer(
            self.client
            | {
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "isolation.level": isolation,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 50,
                "fetch.queue.backoff.ms": 5,
            }
            | config
        )
        partitions = wait_for(lambda: self.ends(topic), what=f"topic {topic}")
        consumer.assign([TopicPartition(topic, number, 0) for number in partitions])
        return consumer

    def read(self, topic, at_least=0, seconds=PATIENCE, isolation="read_committed"):
        """Every readable record, as confluent-kafka messages, once there are `at_least`."""
        consumer = self.reader(topic, isolation, **{"enable.partition.eof": True})
        unfinished = {at.partition for at in consumer.assignment()}
        records = []

        def finished():
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    records.append(message)
                    unfinished.add(message.partition())
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
            return not unfinished and len(records) >= at_least

        try:
            wait_for(finished, seconds, every=0)
        except TimeoutError:
            raise TimeoutError(f"{topic} has {len(records)} of {at_least} records") from None
        finally:
            consumer.close()
        return records

    # librdkafka's admin client can abort the process if it asks about a group while the group's
    # coordinator is starting or moving. So these two ask in other ways.

    def committed(self, group, topic):
        """The group's committed offset in each partition that has one."""
        numbers = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
        asked = [TopicPartition(topic, number) for number in numbers]

        def ask():
            try:
                return self._onlooker(group).committed(asked, 30)
            except KafkaException as error:
                if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                    raise

        found = wait_for(ask, what="the group's coordinator") if asked else []
        return {at.partition: at.offset for at in found if at.offset >= 0}

    def members(self, group):
        """How many partitions each client id has. None during a rebalance or an outage."""
        try:
            with closing(KafkaAdminClient(bootstrap_servers=self.bootstrap)) as admin:
                found = admin.describe_groups([group])[group]
        except errors.KafkaError:
            return None
        if found["group_state"] not in ("Stable", "Empty"):
            return None
        return {
            member["client_id"]: sum(
                len(each["partitions"])
                for each in (member["member_assignment"] or {}).get("assigned_partitions", [])
            )
            for member in found["members"]
        }
