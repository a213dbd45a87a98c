"""Random streams give the lessons of the plain twin, however they are batched and restarted."""

import json
import random

import numpy as np
import pytest

from stream_nb import OnlineNaiveBayes
from stream_nb.engine import Source
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.replay import replay
from tests.engine.driver import Driver
from tests.engine.naive import NaiveJoin

WAIT = 400
RULES = [
    {"default": default, **mode}
    for default in (None, "ok")
    for mode in ({}, {"updates": True}, {"repeat": "last"})
]


def stream(seed, size=500, ids=60):
    """Times and records, with reused ids, retries, early labels, deletes and stray times."""
    draw, time, sent = random.Random(seed), 10_000, []
    for _ in range(size):
        time += draw.choice([0, 1, 5, 20]) + 3000 * (draw.random() < 0.004)
        stray = draw.choice([-9000, 300, 50_000]) * (draw.random() < 0.02)
        id_, label = str(draw.randrange(ids)), draw.choice(["a", "b", "ok"][: 2 + seed % 2])
        features = {"x": draw.randrange(3), **({"tag": draw.choice("pq")} if seed % 3 else {})}
        record = draw.choice(
            [
                *[{"id": id_, **features}] * 4,
                *[{"id": id_, "label": label}] * 3,
                {"id": id_, "label": label, **features},
                {"id": id_, "label": label, "agent": "bob"},
                {"label": label, **features},
                draw.choice(sent[-5:] or [{"x": 1}]),
                id_ if draw.random() < 0.3 else {"id": id_, **features},
            ]
        )
        sent.append(record)
        yield time + stray, record


def by_twin(timed, rules):
    twin = NaiveJoin(WAIT, **rules)
    for time, record in timed:
        if isinstance(record, str):
            twin.delete(record)
        else:
            record = dict(record)
            twin.record(time, record.pop("id", None), **record)
    return twin


def by_library(lessons):
    model = OnlineNaiveBayes()
    for features, label in lessons:
        model.learn_one(features, label)
    return model


def assert_agree(driver, twin):
    """Welford's update depends on the order in its last bits, so this compares that too."""
    assert driver.summary.to_dict() == by_library(twin.lessons).summary().to_dict()
    assert len(driver.answers) == len(twin.predicted)
    letters = [(reason, json.loads(payload)["id"]) for reason, _, payload in driver.dead]
    assert sorted(letters) == sorted(twin.dead)


def in_batches(timed, seed):
    draw, at = random.Random(seed), 0
    while at < len(timed):
        yield timed[at : (at := at + draw.choice([1, 3, 40, 200]))]


def run(timed, labels, seed=None, **model):
    """With a seed, in random batches with restarts between."""
    driver = Driver(labels={"wait": f"{WAIT}ms", **labels}, **model)
    for number, batch in enumerate([timed] if seed is None else in_batches(timed, seed)):
        times, records = map(list, zip(*batch, strict=True))
        keys = [each.encode() if isinstance(each, str) else None for each in records]
        driver.send([None if isinstance(each, str) else each for each in records], times, keys=keys)
        driver.commit()
        if number % 3 == 0:
            driver.restart()
    return driver


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_the_join_gives_the_twins_lessons(seed, rules, monkeypatch):
    monkeypatch.setattr("stream_nb.engine.join.blocks.BLOCK_BYTES", 300 << seed)
    timed = list(stream(seed))
    driver, twin = run(timed, rules, seed), by_twin(timed, rules)
    assert len(twin.lessons) > 40
    assert_agree(driver, twin)
    twin.end_waits(10**6)
    assert_agree(driver.end(10**6), twin)
    driver.commit()
    assert driver.waiting == {}


@pytest.mark.parametrize("rules", RULES[::3], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_so_does_a_join_of_two_topics(seed, rules):
    """Events are predicted on one engine, and joined with the labels on another."""
    timed = [(t, r) for t, r in stream(seed) if isinstance(r, dict) and "id" in r]
    timed = [(time, r) for time, r in timed if "label" not in r or len(r) == 2]
    labels, twin = {"wait": f"{WAIT}ms", **rules}, NaiveJoin(WAIT, **rules)
    front, driver = Driver(labels=labels, forward=True), Driver(labels=labels)
    for batch in in_batches(timed, seed):
        parcels = []
        for time, record in batch:
            twin.record(
                time,
                record["id"],
                from_topic=True,
                **{k: record[k] for k in record.keys() - {"id"}},
            )
            sent, source = [json.dumps(record).encode()], Source("topic", 0, [0], [time])
            engine = front.engine
            if "label" in record:
                outcome = engine.read_labels("0", engine.label_reader.decoder.decode(sent), source)
            else:
                outcome = engine.process("0", engine.decoder.decode(sent), source)
                driver.answers += outcome.rows.tolist()
            parcels.append(Arrivals.decode(outcome.forward.encode()))
        driver.note(driver.engine.join("0", Arrivals.chain(parcels)), []).commit()
        driver.restart()
    assert len(twin.lessons) > 20
    assert_agree(driver, twin)


@pytest.mark.parametrize("default", [None, "ok", "prediction"])
@pytest.mark.parametrize("kind", ["plain", "adaptive"])
@pytest.mark.parametrize("seed", range(3))
def test_worker_replay_and_library_agree(seed, kind, default, tmp_path):
    rules = {"default": default, "repeat": ["first", "last"][seed % 2]}
    timed = [(time, r | {"t": time / 1000}) for time, r in stream(seed, 900) if isinstance(r, dict)]
    settings = {"kind": kind, "events": {"time": "t"}}
    whole, broken = run(timed, rules, **settings), run(timed, rules, seed, **settings)
    assert broken.answers == whole.answers
    assert broken.scores().to_dict() == whole.scores().to_dict()

    written = tmp_path / "predicted.jsonl"
    replay([record for _, record in timed], whole.settings, predictions=written, drift=False)
    replayed = [json.loads(line) for line in written.read_text().splitlines()]
    assert [row["prediction"] for row in replayed] == whole.said("prediction")
    assert [row["probabilities"] for row in replayed][9:] == whole.said("probabilities")[9:]

    if kind == "plain" and default != "prediction":
        twin, model = NaiveJoin(WAIT, **rules), OnlineNaiveBayes()
        expected = []
        for time, record in timed:
            features = {name: record[name] for name in record.keys() - {"id", "t"}}
            twin.record(time, record.get("id"), **features)
        plain = run([(t, {k: v for k, v in r.items() if k != "t"}) for t, r in timed], rules, seed)
        for answer, features in zip(plain.answers, twin.predicted, strict=True):
            for lesson in twin.lessons[model.n_learned : answer["learned"]]:
                model.learn_one(*lesson)
            expected.append(model.predict_proba_one(features))
        assert plain.said("probabilities") == expected
        assert np.ptp([answer["learned"] for answer in plain.answers]) > 50
