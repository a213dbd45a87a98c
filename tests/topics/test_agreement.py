"""One engine behind every door: a file, its topic and a worker give the same predictions."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.launcher import ForkingService
from tests.model.cases import ALL


def answers(lines):
    return [(line["prediction"], line["probabilities"]) for line in map(json.loads, lines)]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("titanic_raw.csv", {"events": {"label": "Survived", "id": "PassengerId"}}),
        (
            "airlines_2008_delayed_labels.arff",
            {"events": {"label": "ValueToPredict", "id": "instanceId", "ignore": ["timeStamp"]}},
        ),
    ],
)
def test_file_topic_and_worker_agree(name, settings, topics, shared_data, tmp_path):
    with ForkingService(topics, tmp_path, **settings) as service:
        worker = service.start()

        def replayed(*source):
            done = service.run("replay", *source, "--predictions", tmp_path / "out.jsonl")
            assert done.returncode == 0, done.stderr
            return answers((tmp_path / "out.jsonl").read_text().splitlines())

        assert service.run("produce", shared_data / name).returncode == 0
        of_file = replayed(shared_data / name)
        assert len(of_file) in (891, 7541)
        assert replayed("--topic", service.input) == of_file
        worker.wait_for(lambda: service.committed() == topics.ends(service.input)[0])
        assert answers(record.value() for record in topics.read(service.output)) == of_file


def test_the_model_cases_hold_through_the_worker(topics, tmp_path):
    """Each case needs a service of its own, which mostly waits, so several run at once."""
    with ThreadPoolExecutor(6) as threads:
        checks = {case["name"]: threads.submit(check, case, topics, tmp_path) for case in ALL}
    assert checks
    assert {name: done.exception() for name, done in checks.items() if done.exception()} == {}


def check(case, topics, tmp_path):
    refused = [case["rejected"]] if "rejected" in case else []
    events = [features | {"label": label} for features, label in case["learn"] + refused]
    asked = [case["ask"], case.get("same_as", case["ask"])]
    with ForkingService(topics, tmp_path, model=case.get("settings", {})) as service:
        topics.send(service.input, [json.dumps(event).encode() for event in events + asked])
        worker = service.start()
        worker.wait_for(lambda: service.committed() == len(events + asked))
    published = topics.read(service.output, at_least=len(case["learn"]) + 2)
    (prediction, probabilities), (_, again) = answers(record.value() for record in published[-2:])
    assert json.loads(published[-1].value())["learned"] == len(case["learn"])
    assert sum(probabilities.values()) == pytest.approx(1 if case["learn"] else 0)
    assert prediction == case.get("predict", prediction)
    assert probabilities == pytest.approx(case.get("probabilities", again))
    assert len(probabilities) == case.get("classes", len(probabilities))
    if refused:
        [letter] = topics.read(service.dead_letters, at_least=1)
        message = dict(letter.headers())["stream-nb-message"].decode()
        assert any(repr(field) in message for field in refused[0][0])
