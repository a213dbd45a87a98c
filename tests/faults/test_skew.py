"""Workers that each see a skewed slice of the stream learn as one."""

import csv
import json
import random
from itertools import pairwise

from tests.faults.launcher import ForkingService

PARTITIONS = 6
ROUNDS = [100, 400, 1500, *range(4000, 32_000, 4000)]
"""Workers catch up with each other after so many events, however slow the machine."""


def learned(worker):
    return json.loads(worker.get("/model") or "{}").get("observations")


def published(service, count):
    return [json.loads(record.value()) for record in service.topics.read(service.output, count)]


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
        records = [
            {"value": json.dumps(row), "partition": slices.index(row["relationship"])}
            for row in rows
        ]
        for start, stop in pairwise([0, *ROUNDS, len(rows)]):
            topics.send(one.input, records[start:stop])
            for worker in (*one.workers, *three.workers):
                worker.wait_for(lambda worker=worker, stop=stop: learned(worker) == stop)
        for service in (one, three):
            service.workers[0].wait_for(lambda s=service: s.committed() == len(rows))
        alone, together = published(one, len(rows)), published(three, len(rows))
    assert accuracy(alone) > 0.82
    assert abs(accuracy(together) - accuracy(alone)) < 0.005
    # By the end, each partition's predictions rest on more than any one worker has read.
    latest = {answer["partition"]: answer["learned"] for answer in together}
    assert min(latest.values()) > 0.7 * len(rows)
