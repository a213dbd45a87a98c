"""Real data on one partition: kills change no prediction and no statistic."""

import json
import random
import time
from itertools import pairwise

import pytest

from tests.faults.campaign import short_timeouts
from tests.faults.launcher import ForkingService
from tests.faults.verifier import gather, violations
from tests.topics.test_agreement import answers

EVENTS, KILLS = 45_312, 10
SETTINGS = {"events": {"label": "class"}, "worker": {"checkpoint_interval": 1}}


def finish(service, worker):
    worker.wait_for(lambda: service.committed() == EVENTS)
    assert worker.stop() == 0
    return gather(service)


@pytest.fixture(scope="module")
def undisturbed(topics, shared_data, tmp_path_factory):
    with ForkingService(topics, tmp_path_factory.mktemp("calm"), **SETTINGS) as service:
        assert service.run("produce", shared_data / "elec2.csv").returncode == 0
        return finish(service, service.start())


def test_undisturbed(undisturbed):
    assert violations(undisturbed) == []
    assert len(undisturbed.predictions) == EVENTS
    assert len(undisturbed.model.moments) == 2 * 8
    assert undisturbed.correct / undisturbed.scored == pytest.approx(0.733, abs=0.001)
    learned = [json.loads(record.value)["learned"] for record in undisturbed.predictions]
    assert learned == list(range(EVENTS))


@pytest.mark.parametrize("client", ["confluent", "kafka-python"])
def test_killed_at_random_moments(undisturbed, client, topics, tmp_path):
    draw = random.Random(client)
    values = [record.value for record in undisturbed.inputs]
    cuts = [0, *sorted(draw.sample(range(1, EVENTS // 1000), KILLS))]
    kafka = short_timeouts(client) | {"session_timeout": 1, "transaction_timeout": 2}
    with ForkingService(topics, tmp_path, kafka=kafka, **SETTINGS) as service:
        for first, last in pairwise(cuts):
            worker = service.start()
            worker.wait_for(lambda w=worker: "owned: 0" in w.output())
            before = topics.ends(service.output)
            topics.send(service.input, values[1000 * first : 1000 * last])
            # Strike soon after it has begun to publish, which is mostly within a transaction.
            worker.wait_for(lambda before=before: topics.ends(service.output) != before, every=0)
            time.sleep(draw.expovariate(50))
            worker.kill()
        topics.send(service.input, values[1000 * cuts[-1] :])
        evidence = finish(service, service.start())
    assert [p.value for p in evidence.predictions] == [p.value for p in undisturbed.predictions]
    assert evidence.model == undisturbed.model
    assert (evidence.correct, evidence.dead_letters) == (undisturbed.correct, [])


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("elec2.csv", {"label": "class"}),
        (
            "airlines_2008_delayed_labels.arff",
            {"label": "ValueToPredict", "id": "instanceId", "ignore": ["timeStamp"]},
        ),
    ],
)
def test_kills_leave_the_predictions_of_a_replay(name, events, topics, shared_data, tmp_path):
    kafka = short_timeouts("confluent") | {"session_timeout": 1, "transaction_timeout": 2}
    with ForkingService(topics, tmp_path, kafka=kafka, events=events) as service:
        done = service.run("replay", shared_data / name, "--predictions", tmp_path / "out.jsonl")
        assert done.returncode == 0, done.stderr
        whole = topics.create()
        service.run("produce", shared_data / name, topics={"input": whole})
        values = [record.value() for record in topics.read(whole)]
        for first in range(0, len(values), size := len(values) // 3 + 1):
            worker = service.start()
            worker.wait_for(lambda w=worker: "owned: 0" in w.output())
            before = service.committed()
            topics.send(service.input, values[first : first + size])
            worker.wait_for(lambda before=before: service.committed() > before, every=0)
            worker.kill()
        service.start().wait_for(lambda: service.committed() == len(values))
        published = answers(record.value() for record in topics.read(service.output))
    assert published == answers((tmp_path / "out.jsonl").read_text().splitlines())
    assert len(published) in (EVENTS, 7541)
