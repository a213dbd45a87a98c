"""The adaptive model in the engine: commits, late labels, and many workers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import AdaptiveNaiveBayes
from stream_nb.model.saved import SavedModels
from tests.adaptive.streams import as_records, blobs, eventful, swapped
from tests.engine.driver import Driver

KINDS = ("adaptive", "plain")
STREAM = eventful()
RECORDS = as_records(STREAM)


def adaptive(**settings):
    return Driver(kind="adaptive", **settings)


def late(records, delay=20):
    events = [{**record, "id": at, "label": None} for at, record in enumerate(records)]
    labels = [{"id": at, "label": record["label"]} for at, record in enumerate(records)]
    mixed = [record for pair in zip(events[delay:], labels, strict=False) for record in pair]
    return events[:delay] + mixed + labels[-delay:]


def sensors(X, y):
    return [{"x": row, "label": label} for row, label in zip(X.tolist(), y.tolist(), strict=True)]


def test_the_engine_answers_as_the_library_does():
    model, driver = AdaptiveNaiveBayes(), adaptive().send(RECORDS)
    for (x, y), answer in zip(STREAM, driver.answers, strict=True):
        assert answer["probabilities"] == model.predict_proba_one(x)
        model.learn_one(x, y)
    assert driver.engine.model().statistics.learned == len(STREAM)
    assert driver.engine.model().snapshot() == model._learner.snapshot()


@pytest.mark.parametrize("records", [RECORDS, late(RECORDS)], ids=["prompt", "late"])
@settings(max_examples=8)
@given(st.integers(7, 150))
def test_commits_and_restarts_change_no_bit(records, size):
    driver = adaptive()
    for start in range(0, len(records), size):
        driver.send(records[start : start + size]).commit()
        if start // size % 5 == 2:
            driver.restart()
    whole = adaptive().send(records)
    assert driver.answers == whole.answers
    assert driver.restart().engine.model().snapshot() == whole.engine.model().snapshot()


def test_a_commit_follows_the_batch_even_when_a_class_restarts():
    words = [{"note": [f"w{n}-{i}" for i in range(50)], "label": "c"} for n in range(200)]
    driver = adaptive().send(words + RECORDS[:200])
    whole = driver.commit()
    driver.commit()
    sizes = [driver.send([record]).commit() for record in RECORDS[200:]]
    assert max(sizes) < whole / 20
    assert driver.engine.shard("0").parts["default"].learner.tables.classes["restarts"].any()


def test_a_checkpoint_in_pages_holds_all_the_experts():
    driver, peer = adaptive().send(RECORDS[:200]), adaptive().engine
    driver.commit()
    driver.send(RECORDS[200:]).commit()
    part = driver.engine.shard("0").parts["default"]
    part.paginate(part.learner.statistics.nbytes // 3)
    for page in range(len(part.pages)):
        peer.apply("0", driver.engine.dump("0", whole=page == 0))
    assert peer.model().snapshot() == driver.engine.model().snapshot()


def test_predicting_uses_the_shards_tracker_and_changes_nothing():
    driver = adaptive(explain=9).send(RECORDS[:-1])
    engine, before = driver.engine, driver.engine.dump("0", whole=True)
    outcome = engine.predict(engine.decoder.from_dicts(RECORDS[-1:]))
    assert engine.dump("0", whole=True) == before
    chances = driver.send(RECORDS[-1:]).answers[-1]["probabilities"]
    assert dict(zip(outcome.classes, outcome.probabilities[0], strict=True)) == chances
    assert outcome.explanations[0].log_odds == pytest.approx(
        np.ptp(np.log(sorted(chances.values())[1:])), abs=1e-5
    )


def run_three_workers(records, kind="adaptive", turn=25):
    """Each takes some records in turn, and the others then read its commit."""
    workers, said = {name: Driver(kind=kind) for name in "012"}, []
    for number, start in enumerate(range(0, len(records), turn)):
        name = "012"[number % 3]
        worker = workers[name].send(records[start : start + turn], shard=name)
        said += worker.said("prediction")[-turn:]
        changes = worker.engine.dump(name, whole=number < 3)
        for peer in workers.keys() - {name}:
            workers[peer].engine.apply(name, changes)
    return workers, np.array(said)


def test_three_workers_recover_from_a_swap_within_200_events_each():
    X, y = blobs(3600)
    y = swapped(y, 3000)
    right, plain = (run_three_workers(sensors(X, y), kind)[1] == y.astype(str) for kind in KINDS)
    assert plain[-300:].mean() < 0.5
    assert right[-300:].mean() > right[2000:3000].mean() - 0.03


def test_a_class_that_one_shard_alone_has_seen_is_predicted_by_every_worker():
    X, y = blobs(1500)
    records = sensors(X, swapped(y, 750))
    records[225:250] = sensors(X[:25] + 50, np.full(25, 9))
    for name, worker in run_three_workers(records)[0].items():
        worker.send([{"x": [70.0] * 4}, {"x": X[y == 0].mean(0).tolist()}], shard=name)
        assert worker.said("prediction")[-2:] == ["9", "1"]


def test_an_imported_model_goes_on_with_its_tracker():
    whole = adaptive().send(RECORDS)
    saved = adaptive().send(RECORDS[:300]).engine.export().to_bytes()
    driver = adaptive()
    driver.engine.install("base", SavedModels.from_bytes(saved))
    base = driver.engine.dump("base", whole=True)
    driver.send([STREAM[300][0]]).commit()
    driver.send(RECORDS[300:310]).commit()
    driver.restart().engine.apply("base", base)
    driver.send(RECORDS[310:])
    expected = whole.answers[300:301] + whole.answers[300:]
    for chances, answer in zip(driver.said("probabilities"), expected, strict=True):
        assert chances == pytest.approx(answer["probabilities"], abs=0.01)


def test_the_tracker_counts_towards_the_limit_on_size():
    wide = [{"x": [float(n)] * 100, "label": n} for n in range(10)]
    limits = {"model_bytes": 200_000}
    assert not Driver(limits=limits).send(wide).counts["labels_over_limit"]
    assert adaptive(limits=limits).send(wide).counts["labels_over_limit"]
