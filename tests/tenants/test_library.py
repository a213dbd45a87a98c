"""A classifier with `per` is a separate classifier for each tenant."""

import pickle
from collections import defaultdict

import pandas as pd
import polars as pl
import pytest

from stream_nb import AdaptiveNaiveBayes, Limits, OnlineNaiveBayes, UserError, load
from stream_nb.replay import predict, replay
from stream_nb.sklearn import NaiveBayesClassifier
from tests.tenants.streams import tickets

EVENTS = list(tickets(1, 500, tenants=4, wild=False))
X = [{k: v for k, v in event.items() if k not in ("id", "label")} for event in EVENTS]
Y = [event["label"] for event in EVENTS]
KINDS = pytest.mark.parametrize("kind", [OnlineNaiveBayes, AdaptiveNaiveBayes])
FORMS = {
    "dicts": list,
    "generator": iter,
    "pandas": pd.DataFrame,
    "polars": lambda rows: pl.DataFrame(rows, infer_schema_length=None),
}


def features(x):
    return {name: value for name, value in x.items() if name != "tenant"}


def shares(classes, own):
    return pytest.approx([own.get(name, 0) for name in classes])


@KINDS
def test_one_by_one(kind):
    together, apart = kind(per="tenant", half_life=50), defaultdict(lambda: kind(half_life=50))
    for x, y in zip(X, Y, strict=True):
        own = apart[x["tenant"]]
        for method in ("predict_one", "predict_proba_one", "explain_one"):
            assert getattr(together, method)(x) == getattr(own, method)(features(x))
        together.learn_one(x, y)
        own.learn_one(features(x), y)
    assert isinstance(together, kind)
    assert (together.n_learned, together.classes) == (len(X), sorted(set(Y)))
    assert pickle.loads(pickle.dumps(together)).explain_one(X[0]) == together.explain_one(X[0])
    assert (together.clone().per, together.clone().n_learned) == ("tenant", 0)


@KINDS
@pytest.mark.parametrize("form", FORMS)
def test_many_at_once(kind, form):
    slow, fast, given = kind(per="tenant"), kind(per="tenant"), FORMS[form]
    fast.fit(given(X[:20]), Y[:20])
    run, right = fast.prequential(given(X[20:]), Y[20:]), []
    for at, (x, y) in enumerate(zip(X, Y, strict=True), -20):
        if at >= 0:
            said = slow.predict_one(x)
            assert run.predictions[at] == said
            assert run.probabilities[at] == shares(run.classes, slow.predict_proba_one(x))
            right += [said == y] * (said is not None)
        slow.learn_one(x, y)
    assert (run.scored, run.accuracy) == (len(right), sum(right) / len(right))
    asked = [*X[:30], X[0] | {"tenant": "new"}]
    assert fast.predict(given(asked)).tolist() == list(map(slow.predict_one, asked))
    for x, row in zip(asked, fast.predict_proba(given(asked)), strict=True):
        assert row == shares(fast.classes, slow.predict_proba_one(x))


@KINDS
def test_saved_models_go_both_ways(kind):
    numbered = [len(label) for label in Y]
    (model := kind(per="tenant").fit(X, numbered)).save("library.nb")
    copied = pickle.loads(pickle.dumps(load("library.nb")))
    assert copied.predict_proba_one(X[0]) == model.predict_proba_one(X[0])
    assert copied.fit(X, numbered).n_learned == 2 * len(X)
    predict("library.nb", X, "said.jsonl")
    assert pl.read_ndjson("said.jsonl")["prediction"].cast(int).to_list() == list(model.predict(X))

    rate = {"flag_rate": {"bugs": 0.6}}
    replay(EVENTS, per="tenant", model=kind._kind, **rate).save("replayed.nb")
    (opened := load("replayed.nb")).save("again.nb")
    assert opened.n_learned == len(X)
    assert "500 observations" in str(opened)
    assert list(load("again.nb").predict(X)) == list(opened.predict(X))
    own = [event for event in EVENTS if event["tenant"] == "t1"]
    replay(own, ignore=["tenant"], model=kind._kind, **rate).save("alone.nb")
    assert list(opened.predict(own)) == list(load("alone.nb").predict(own))
    assert opened.predict_proba_one(own[0]) == pytest.approx(
        load("alone.nb").predict_proba_one(own[0])
    )


def test_merging_goes_by_tenant():
    whole = OnlineNaiveBayes(per="tenant").fit(X, Y)
    merged = whole.clone().fit(X[:2], Y[:2]).merge(whole.clone().fit(X[2:], Y[2:]))
    assert merged.predict_proba(X) == pytest.approx(whole.predict_proba(X))
    with pytest.raises(UserError, match="differ in per"):
        OnlineNaiveBayes().merge(whole)


def test_an_edit_covers_every_tenant():
    edited = OnlineNaiveBayes(per="tenant").fit(X, Y).rename_class("bugs", 7).drop_field("x")
    rows = [{name: value for name, value in x.items() if name != "x"} for x in X]
    anew = edited.clone().fit(rows, [7 if label == "bugs" else label for label in Y])
    assert 7 in edited.classes == anew.classes
    assert edited.predict_proba(X) == pytest.approx(anew.predict_proba(X))


def test_a_call_that_is_refused_teaches_no_tenant():
    model = OnlineNaiveBayes(per="who.id", limits=Limits(tenants=2, classes=2))
    a, b, c = ({"who": {"id": name}, "x": 1} for name in (7, "b", "c"))
    model.learn_one({"who": {"id": "7"}, "x": 2}, "p")
    for rows, labels, why in [
        ([a, b, c], "qpp", "the tenant 'c' is past limits.tenants"),
        ([a, b, b, b], "qpqr", "limits.classes"),
        ([a, {"x": 1}], "qp", "row 1: it names no tenant in 'who.id'"),
        ([a, {"who": {"id": [1]}}], "qp", "row 1: the tenant must be a string"),
        ([[1], [2]], "qp", "pass dicts or a frame"),
    ]:
        with pytest.raises(ValueError, match=why):
            model.fit(rows, list(labels))
        assert (list(model.tenants), model.predict_proba_one(a)) == (["7"], {"p": 1})
    assert model.prequential([b], [None]).predictions.tolist() == [None]
    assert model.predict([]).tolist() == []
    assert list(model.tenants) == ["7"]


def test_scikit_learn_goes_on_by_tenant():
    frame, model = pd.DataFrame(X), NaiveBayesClassifier(per="tenant")
    model.partial_fit(frame[:100], Y[:100]).partial_fit(frame[100:], Y[100:])
    whole = OnlineNaiveBayes(per="tenant").fit(X, Y)
    assert model.predict_proba(frame) == pytest.approx(whole.predict_proba(X))
    with pytest.raises(ValueError, match="row 0: nothing has been learned of its tenant"):
        model.predict(frame.assign(tenant="new"))
