"""A tenant's predictions are those of a model that saw only its events."""

import random

import pytest

from tests.engine.driver import Driver
from tests.tenants.streams import tickets, with_late_labels

CASES = {
    "plain": {},
    "forgetting": {"half_life": 40.0, "explain": 3},
    "deciding": {"thresholds": {"bugs": 0.2}, "min_confidence": 0.7, "outliers": "keep"},
    "flagging": {"flag_rate": {"bugs": 0.1}, "explain": 2},
    "limited": {"limits": {"classes": 3, "categories": 4, "words": 9, "features": 4}},
    "small": {"limits": {"model_bytes": 5000}},
    "silence": {"labels": {"default": "bugs", "wait": "30ms"}},
    "own prediction": {"labels": {"default": "prediction", "wait": "30ms"}},
    "adaptive": {"kind": "adaptive", "explain": 2},
}


def in_batches(driver, records, seed, restarts=True):
    rng, at = random.Random(seed), 0
    while at < len(records):
        size = rng.choice([1, 7, 60, 300])
        driver.send(records[at : at + size], time=list(range(at, at + size))[: len(records) - at])
        at += size
        driver.commit()
        if restarts and rng.random() < 0.3:
            driver.restart()
    return driver


def assert_same(answer, alone):
    assert answer["probabilities"] == pytest.approx(alone["probabilities"], rel=1e-9, abs=1e-300)
    assert list(answer["probabilities"]) == list(alone["probabilities"])
    for field in ("id", "prediction", "learned", "abstained"):
        assert answer.get(field) == alone.get(field)
    why, its = answer.get("explanation"), alone.get("explanation")
    assert why == (its and its | {"contributions": pytest.approx(its["contributions"], abs=1e-9)})


@pytest.mark.parametrize("late", [False, True], ids=["prompt", "late"])
@pytest.mark.parametrize("case", CASES)
def test_each_tenant_has_the_predictions_of_a_model_of_its_own(case, late):
    seed, settings = len(case) + late, CASES[case]
    records = list(tickets(seed, 1200, tenants=4))
    records = with_late_labels(records, seed, 0.2 * (case != "silence")) if late else records
    together = in_batches(Driver(per="tenant", **settings), records, seed)
    scores = {each.tenant: each for each in together.engine.tenants["default"].scores()}
    for tenant in sorted({record["tenant"] for record in records}):
        alone = Driver(events={"ignore": ["tenant"]}, **settings)
        # Others' records pass the time, but have no id or label.
        own = [r if r["tenant"] == tenant else {"x": 0} for r in records]
        own = [{k: v for k, v in r.items() if k != "tenant" or "x" in r} for r in own]
        times = [at for at, r in enumerate(own) if "id" in r or "labels" in settings]
        alone.send([own[at] for at in times], time=times)
        expected = [answer for answer in alone.answers if "id" in answer]
        answers = [answer for answer in together.answers if answer["tenant"] == tenant]
        assert len(answers) == len(expected) > 50
        for answer, its in zip(answers, expected, strict=True):
            assert_same(answer, its)
        its = alone.scores()
        assert (scores[tenant].scored, scores[tenant].accuracy) == (its.scored, its.accuracy)
        assert scores[tenant].log_loss == pytest.approx(its.log_loss)
        assert scores[tenant].learned == alone.engine.learned()
