"""Workers that each see a skewed slice of the stream learn as one."""

import csv
import json
import random
import time

from confluent_kafka import Producer

from tests.faults.launcher import ForkingService

PARTITIONS, EVENTS_A_SECOND = 6, 3000


def published(service):
    return [json.loads(record.value()) for record in service.topics.read(service.output)]


def accuracy(answers):
    return sum(answer["prediction"] == answer["label"] for answer in answers) / len(answers)


def test_three_workers_are_as_accurate_as_one(topics, shared_data, tmp_path):
    with (shared_data / "adult.csv").open() as file:
        rows = list(csv.DictReader(file))
    random.Random(0).shuffle(rows)
    # From 1% of one partition's people to 48% of another's earn much.
    slices = sorted({row["relationship"] for row in rows})
    settings = {"topics": {"input": topics.create(None, PARTITIONS)}, "events": {"label": "income"}}
    with (
        ForkingService(topics, tmp_path, None, **settings) as one,
        ForkingService(topics, tmp_path, None, **settings) as three,
    ):
        for service in (one, three, three, three):
            service.start()
        for service in (one, three):
            service.workers[0].wait_for(lambda s=service: s.is_shared_by(s.workers, PARTITIONS))
            for worker in service.workers:
                worker.wait_ready()
        producer, started = Producer(topics.client), time.monotonic()
        for number, row in enumerate(rows):
            if number % 20 == 0:
                time.sleep(max(started + number / EVENTS_A_SECOND - time.monotonic(), 0))
            producer.produce(
                one.input, json.dumps(row), partition=slices.index(row["relationship"])
            )
        assert producer.flush(60) == 0
        for service in (one, three):
            service.workers[0].wait_for(lambda s=service: s.committed() == len(rows))
        alone, together = published(one), published(three)
    assert accuracy(alone) > 0.82
    assert abs(accuracy(together) - accuracy(alone)) < 0.005
    # By the end, each partition's predictions rest on more than any one worker has read.
    latest = {answer["partition"]: answer["learned"] for answer in together}
    assert min(latest.values()) > 0.7 * len(rows)
