"""The adaptive model keeps each promise of the plain one."""

import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from stream_nb import AdaptiveNaiveBayes, OnlineNaiveBayes, load
from stream_nb.errors import DamagedError
from stream_nb.model.adaptive import AdaptiveLearner
from stream_nb.model.adaptive.tracker.tables import Tables
from stream_nb.model.batch import Batch
from stream_nb.model.summary import summarize
from tests.adaptive.naive import Naive
from tests.adaptive.streams import blobs, eventful, swapped
from tests.model.cases import CASES

STREAM = eventful()
X, Y = map(list, zip(*STREAM, strict=True))


def trained(stop=None, kind=AdaptiveNaiveBayes):
    return kind().fit(X[:stop], Y[:stop])


def in_order(chances):
    return [chances.get(name, 0.0) for name in "abc"]


@pytest.fixture(scope="module")
def one_by_one():
    model, answers = AdaptiveNaiveBayes(), []
    for x, y in STREAM:
        answers.append(in_order(model.predict_proba_one(x)))
        model.learn_one(x, y)
    return answers


def test_the_tracker_equals_its_naive_twin():
    model, twin, compared = AdaptiveNaiveBayes(), Naive(), 0
    learner = model._learner
    for at, (x, y) in enumerate(STREAM):
        if at > 70:
            keys, values = model._reader.read_one(x)
            memo = learner.run(learner.question(Batch.dense(keys, values[None])))[0].memos[0]
            said = dict(zip(learner.memo_keys, memo, strict=True))
            gaps = np.log(twin.track(x).probabilities.max() / twin.track(x).probabilities)
            codes = [zlib.crc32(name.encode()) >> 8 for name in twin.classes]
            bounded = dict(zip(codes, -gaps / (1 + gaps / 24), strict=True))
            odds = bounded[said["class 1"]] - bounded[said["class 0"]]
            assert said["tracker 1"] == pytest.approx(odds, abs=1e-3)
            compared += 1
        model.learn_one(x, y)
        twin.learn(x, y)
    assert compared > 300
    assert twin.restarts > 0


@settings(max_examples=15)
@given(st.sets(st.integers(1, len(STREAM) - 1), max_size=5))
def test_batching_saving_and_predicting_change_no_bit(tmp_path_factory, one_by_one, cuts):
    model, answers, path = AdaptiveNaiveBayes(), [], tmp_path_factory.mktemp("adaptive") / "m"
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        model.predict(X[-20:])
        run = model.prequential(X[start:stop], Y[start:stop])
        answers += [in_order(dict(zip(run.classes, row, strict=True))) for row in run.probabilities]
        model.save(path)
        model = load(path) if start % 2 else pickle.loads(pickle.dumps(model))
    assert answers == one_by_one


def test_many_rows_are_predicted_as_each_one_is():
    model = trained(300)
    expected = [in_order(model.predict_proba_one(x)) for x in X[300:]]
    assert model.predict_proba(X[300:]).tolist() == expected


@pytest.mark.parametrize("case", CASES)
def test_the_model_cases_hold_but_for_exact_probabilities(case):
    model = AdaptiveNaiveBayes(**case.get("settings", {}))
    for x, y in case["learn"]:
        model.learn_one(x, y)
    chances = model.predict_proba_one(case["ask"])
    assert sum(chances.values()) == pytest.approx(1 if case["learn"] else 0)
    if "rejected" in case:
        with pytest.raises(ValueError, match="the field"):
            model.learn_one(*case["rejected"])
        assert model.predict_proba_one(case["ask"]) == chances
    if "predict" in case:
        assert model.predict_one(case["ask"]) == case["predict"]
    # To the boxes, it is evidence that an event has a field that one class lacks.
    if "same_as" in case and "one class alone" not in case["name"]:
        assert chances == pytest.approx(model.predict_proba_one(case["same_as"]))


def test_it_takes_no_evidence_from_the_constant_the_unseen_or_the_missing():
    model = AdaptiveNaiveBayes().fit([x | {"k": 0, "tag": "same"} for x in X], Y)
    useless = {"k": 4, "tag": "same", "colour": "unseen", "new": 1.0, "v": None}
    assert model.predict_one({"u": 0.0}) == "b"  # The plain model still says "a".
    usual = {"u": 0.0, "k": 0, "tag": "same"}
    assert model.predict_proba_one(usual | useless) == pytest.approx(model.predict_proba_one(usual))


def test_units_do_not_matter():
    rows, y = blobs(600)
    runs = [AdaptiveNaiveBayes().prequential(rows * s, swapped(y, 300)) for s in (1, 2.0**-40)]
    assert abs(runs[0].probabilities - runs[1].probabilities).mean() < 0.002  # Hashes differ.


@pytest.mark.parametrize("stop", [8, 150, 400])
def test_an_explanation_adds_up_to_the_log_odds(stop):
    model = trained(stop)
    for x in X[-30:]:
        why, chances = model.explain_one(x), model.predict_proba_one(x)
        assert why.prediction == model.predict_one(x)
        assert why.contributions.keys() == x.keys()
        odds = np.log(chances[why.prediction] / chances[why.runner_up])
        assert why.prior + sum(why.contributions.values()) == pytest.approx(odds, abs=1e-5)


def test_thresholds_and_abstaining_apply_to_the_trackers_answer():
    chances = trained().predict_proba(X)
    eager = AdaptiveNaiveBayes(thresholds={"c": 0.01}).fit(X, Y).predict(X)
    wary = AdaptiveNaiveBayes(min_confidence=0.9).fit(X, Y).predict(X)
    assert [label == "c" for label in eager] == (chances[:, 2] >= 0.01).tolist()
    assert [label is None for label in wary] == (chances.max(1) < 0.9).tolist()


def test_a_merge_adds_the_statistics_and_keeps_the_older_tracker():
    young, old = AdaptiveNaiveBayes().fit(X[:-41:-1], Y[:-41:-1]), trained()
    assert young._learner.statistics.keys[:9] != old._learner.statistics.keys[:9]
    expected = old.predict_proba(X[300:])
    assert (young.merge(old).predict(X[300:]) == old.predict(X[300:])).mean() > 0.95
    assert young.n_learned == 440
    young.fit(X[:100], Y[:100])
    assert (old.predict_proba(X[300:]) == expected).all()


def test_its_statistics_are_the_plain_models():
    models = trained(90), trained(90, OnlineNaiveBayes)
    assert len({str(summarize(model._learner.statistics).to_dict()) for model in models}) == 1


def test_light_events_teach_little():
    rows, y = blobs(1500)
    noise = np.arange(1500) >= 1200
    labels = swapped(y, 1200)
    models = [AdaptiveNaiveBayes().fit(rows, labels, np.where(noise, w, 1)) for w in (1e-4, 1)]
    light, full = ((model.predict(rows) == y).mean() for model in models)
    assert light > 0.9
    assert full < 0.5


def test_extreme_weights_and_values_leave_probabilities_finite():
    random = np.random.default_rng(0)
    rows = random.choice([0, 1e-300, -1e100, 1e100, 1, 2, 3, 4], (500, 3))
    weights = random.choice([1e-100, 1, 1e100], 500)
    model = AdaptiveNaiveBayes()
    run = model.prequential(rows, random.integers(3, size=500), weights)
    assert run.probabilities[1:].sum(1) == pytest.approx(1)
    assert pickle.loads(pickle.dumps(model)).n_learned == 500


def spoiled(saved, table, field, value):
    rows = np.frombuffer(saved.local[table], getattr(Tables.empty(), table).dtype).copy()
    (rows[field] if field else rows)[...] = value
    return replace(saved, local=saved.local | {table: rows.tobytes()})


@pytest.mark.parametrize(
    "spoil",
    [
        lambda saved: replace(saved, local=saved.local | {"shared": b"?"}),
        lambda saved: replace(saved, local=saved.local | {"ranges": b"?"}),
        lambda saved: replace(saved, local=saved.local | {"bins": saved.local["bins"][:-12]}),
        lambda saved: spoiled(saved, "histograms", "size", 24),
        lambda saved: spoiled(saved, "histograms", "size", -1),
        lambda saved: spoiled(saved, "histograms", "edges", 1),
        lambda saved: spoiled(saved, "classes", "placed", 9),
        lambda saved: spoiled(saved, "classes", "last", 0),
        lambda saved: spoiled(saved, "tokens", "value", np.nan),
        lambda saved: spoiled(saved, "bells", "variance", -1),
        lambda saved: spoiled(saved, "trust", "value", -5),
        lambda saved: spoiled(saved, "centres", None, np.inf),
    ],
)
def test_a_damaged_tracker_is_refused_and_changes_nothing(spoil):
    learner = trained(200)._learner
    before = learner.snapshot()
    with pytest.raises(DamagedError):
        learner.restore(spoil(trained()._learner.snapshot()))
    assert learner.snapshot() == before


def test_any_change_to_a_tracker_is_refused_or_works():
    saved, random, refused = trained(150)._learner.snapshot(), np.random.default_rng(0), 0
    for table in list(saved.local) * 40:
        data = bytearray(saved.local[table])
        data[random.integers(len(data)) | 3] = random.integers(256)  # Mostly sign and exponent.
        model = trained(1)
        model._learner = AdaptiveLearner(model._learner.settings)
        try:
            model._learner.restore(replace(saved, local=saved.local | {table: bytes(data)}))
        except DamagedError:
            refused += 1
        else:
            assert model.prequential(X[150:200], Y[150:200]).probabilities.sum(1) == pytest.approx(
                1
            )
    assert 50 < refused < 350
