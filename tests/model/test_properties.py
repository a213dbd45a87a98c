import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import OnlineNaiveBayes, load
from stream_nb.model.logarithm import log
from tests.model.naive import Naive
from tests.model.streams import EVENT, STREAM, blobs, spoken, statistics

HALF_LIFE = st.sampled_from([None, 3.0, 50.0])
CUTS = st.lists(st.integers(0, 40), max_size=4)


def trained(stream, **settings):
    model = OnlineNaiveBayes(text=["note"], **settings)
    for x, y in stream:
        model.learn_one(spoken(x), y)
    return model


def pieces(stream, cuts):
    return [stream[a:b] for a, b in pairwise([0, *sorted(cuts), len(stream)])]


def prequential(model, stream, weights=None):
    run = model.prequential([spoken(x) for x, _ in stream], [y for _, y in stream], weights)
    rows = run.probabilities.tolist()
    return [{y: p for y, p in zip(run.classes, row, strict=True) if p} for row in rows]


@given(STREAM, HALF_LIFE, st.lists(st.sampled_from([0.5, 1.0, 3.0]), min_size=40, max_size=40))
def test_the_kernel_equals_its_naive_twin(stream, half_life, weights):
    model, twin = OnlineNaiveBayes(text=["note"], half_life=half_life), Naive(half_life=half_life)
    weights = weights[: len(stream)]
    for (x, y), w, got in zip(stream, weights, prequential(model, stream, weights), strict=True):
        expected = twin.predict(x)
        assert {c: got.get(c, 0) for c in expected} == pytest.approx(expected, abs=1e-9)
        twin.learn(x, y, w)


@given(STREAM, CUTS, HALF_LIFE)
def test_any_batching_gives_the_same_bits_as_one_event_at_a_time(stream, cuts, half_life):
    single, expected = trained([], half_life=half_life), []
    for x, y in stream:
        expected.append({c: p for c, p in single.predict_proba_one(spoken(x)).items() if p})
        single.learn_one(spoken(x), y)
    batched, got = trained([], half_life=half_life), []
    for piece in pieces(stream, cuts):
        got += prequential(batched, piece)
        batched = pickle.loads(pickle.dumps(batched))
    assert got == expected
    assert statistics(batched) == statistics(single)


@pytest.mark.parametrize(("features", "classes"), [(1, 2), (9, 3), (70, 2), (20, 12)])
def test_an_array_gives_the_same_bits_as_its_rows(features, classes):
    X, y = blobs(900, features, classes)
    random = np.random.default_rng(1)
    X[:, features // 2] = np.where(y == 0, 7.0, X[:, features // 2])
    X[:400, -1] = 3.0
    X[random.random(X.shape) < np.linspace(-0.1, 0.1, 900)[:, None]] = np.nan
    y[:300] = np.minimum(y[:300], classes - 2)
    weights = random.choice([0.5, 1.0, 2.0], 900)
    whole, single = OnlineNaiveBayes(), OnlineNaiveBayes()
    run = whole.prequential(X, y, weights)
    for row, label, weight, got in zip(X, y, weights, run.probabilities, strict=True):
        expected = single.predict_proba_one({at: v for at, v in enumerate(row) if v == v})
        assert got.tolist() == [expected.get(c, 0) for c in run.classes]
        single.learn_one(row, label, weight)
    fitted = OnlineNaiveBayes().fit(X, y, weights)
    assert statistics(whole) == statistics(single) == statistics(fitted)
    expected = [[single.predict_proba_one(row)[c] for c in run.classes] for row in X]
    assert fitted.predict_proba(X).tolist() == expected


@given(STREAM, CUTS, EVENT)
def test_merged_shards_equal_one_pass(stream, cuts, ask):
    merged, whole = trained([]), trained(stream)
    for piece in pieces(stream, cuts):
        merged.merge(trained(piece))
    assert merged.n_learned == len(stream)
    assert statistics(merged) == pytest.approx(statistics(whole), rel=1e-9, abs=1e-9)
    expected = whole.predict_proba_one(spoken(ask))
    assert merged.predict_proba_one(spoken(ask)) == pytest.approx(expected, abs=1e-9)


@given(STREAM, EVENT, st.sampled_from([1e-30, 1e-6, 3.0, 1e40]))
def test_rescaling_a_feature_changes_no_probability(stream, ask, factor):
    def scaled(x):
        return x if x.get("u") is None else x | {"u": x["u"] * factor}

    expected = trained(stream).predict_proba_one(spoken(ask))
    got = trained([(scaled(x), y) for x, y in stream]).predict_proba_one(spoken(scaled(ask)))
    assert got == pytest.approx(expected, abs=1e-7)


@given(STREAM, EVENT, HALF_LIFE)
def test_predicting_changes_nothing(stream, ask, half_life):
    model = trained(stream, half_life=half_life)
    before = model._learner.snapshot()
    event = spoken(ask) | {"unseen": 1.0, "other": "x"}
    model.predict_one(event), model.predict_proba([event] * 20), model.explain_one(event)
    assert model._learner.snapshot() == before


@given(STREAM, EVENT)
def test_an_explanation_adds_up_to_the_log_odds(stream, ask):
    model = trained(stream)
    why, chances = model.explain_one(spoken(ask)), model.predict_proba_one(spoken(ask))
    if len(chances) == 1:
        assert why is None
        return
    assert why.prediction == model.predict_one(spoken(ask))
    assert chances[why.runner_up] == sorted(chances.values())[-2]
    assert why.prior + sum(why.contributions.values()) == pytest.approx(why.log_odds)
    if chances[why.runner_up] > 1e-200:
        odds = chances[why.prediction] / chances[why.runner_up]
        assert why.log_odds == pytest.approx(math.log(odds), abs=1e-8)


@given(STREAM, CUTS, HALF_LIFE)
def test_saving_and_loading_changes_no_bit(tmp_path_factory, stream, cuts, half_life):
    path = tmp_path_factory.getbasetemp() / "property.nb"
    model, got = trained([], half_life=half_life), []
    for piece in pieces(stream, cuts):
        got += prequential(model, piece)
        model.save(path)
        model = load(path)
    assert got == prequential(trained([], half_life=half_life), stream)


@given(st.floats(1e-300, 1e300) | st.floats(0.5, 2))
def test_the_logarithm(x):
    assert log(x) == pytest.approx(math.log(x), rel=1e-15, abs=0)


EXTREME = st.sampled_from([0.0, 1e-320, 1e-160, -1e100, 1e100, 1e9, 1e9 + 1e-6])


@given(st.lists(st.tuples(EXTREME, st.sampled_from("abc")), min_size=2), st.sampled_from([0, 1]))
def test_extreme_values_give_finite_probabilities(stream, alpha):
    rows = [{"u": u, "tag": f"t{u}", "n": abs(u)} for u, _ in stream]
    model = OnlineNaiveBayes(alpha=alpha, counts=["n"], half_life=0.01)
    run = model.prequential(rows, [y for _, y in stream])
    assert run.probabilities[1:].sum(axis=1) == pytest.approx(1)
