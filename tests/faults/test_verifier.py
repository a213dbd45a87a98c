"""The verifier must fail when a guarantee is broken: in the evidence, or in a real worker."""

import json

import pytest

from consumers.kafka import Interrupted
from consumers.state.commit import Transactions
from stream_nb.engine import Engine
from tests.faults.campaign import Campaign
from tests.faults.traps import around
from tests.faults.verifier import gather, violations


def run(topics, folder, sabotage=None, trap=None):
    """The evidence of one worker on a short stream, whatever it shows."""
    with Campaign(topics, folder, "confluent", labels_topic=False, seed=0) as campaign:
        campaign.sabotage = sabotage
        if trap:
            campaign.set_trap(*trap)
        campaign.feed.send(1500)
        campaign.feed.conclude()
        campaign.hire()
        campaign.await_progress()
        if not sabotage:
            return campaign.verify()
        assert campaign.dismiss().stop() == 0
        return gather(campaign)


def kinds(evidence):
    return {line.partition(":")[0] for line in violations(evidence)}


@pytest.fixture(scope="module")
def honest(topics, tmp_path_factory):
    return run(topics, tmp_path_factory.mktemp("honest"), trap=("state", "error"))


def test_a_lost_or_repeated_record_is_seen(honest):
    for name in ("predictions", "dead_letters"):
        records, what = getattr(honest, name), name.replace("_", " ")
        assert f"{what} missing" in kinds(honest._replace(**{name: records[:-1]}))
        assert kinds(honest._replace(**{name: records + records[-1:]})) == {f"{what} surplus"}


def test_an_altered_dead_letter_is_seen(honest):
    first, *rest = honest.dead_letters
    altered = honest._replace(dead_letters=[first._replace(value=first.value + b" "), *rest])
    assert kinds(altered) == {"dead letters missing", "dead letters surplus"}


@pytest.mark.parametrize(
    ("table", "key", "change"),
    [
        ("classes", "ant", lambda count: count + 1),
        ("counts", ("bee", "colour", "hue3"), lambda count: count - 1),
        ("counts", ("cat", "note", "w20"), lambda count: count + 1),
        ("moments", ("dog", "size"), lambda m: (m[0] + 1, m[1], m[2])),
        ("moments", ("dog", "size"), lambda m: (m[0], m[1] * (1 + 1e-8), m[2])),
        ("moments", ("dog", "far"), lambda m: (m[0], m[1], m[2] * (1 + 1e-8))),
    ],
)
def test_the_least_error_in_the_model_is_seen(honest, table, key, change):
    values = getattr(honest.model, table)
    model = honest.model._replace(**{table: values | {key: change(values[key])}})
    assert kinds(honest._replace(model=model)) == {"statistics differ from one pass"}


def test_a_score_of_another_prediction_than_was_published_is_seen(honest):
    def changed(record):
        return record._replace(value=json.dumps(json.loads(record.value) | {"prediction": "ant"}))

    evidence = honest._replace(predictions=list(map(changed, honest.predictions)))
    assert kinds(evidence) == {"scores differ from the published predictions"}


def commit_predictions_early():
    """Predictions commit by themselves, and the first time the worker fails right after."""
    failures = [Interrupted("a failure between two commits")]

    def commit(transactions, *_):
        transactions._writer.commit()
        if failures:
            raise failures.pop()
        transactions._writer.begin()

    around(Transactions, "publish", after=commit)


def learn_before_predicting():
    around(Engine, "process", before=Engine.process)


def test_a_worker_that_publishes_outside_its_commit_is_caught(topics, tmp_path):
    evidence = run(topics, tmp_path, commit_predictions_early)
    assert "predictions surplus" in kinds(evidence)


def test_a_worker_that_peeks_at_labels_is_caught(topics, tmp_path):
    found = kinds(run(topics, tmp_path, learn_before_predicting))
    assert found >= {"predictions saw their own label", "statistics differ from one pass"}
