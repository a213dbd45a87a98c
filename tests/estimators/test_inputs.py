from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from stream_nb import (
    EventSettings,
    Limits,
    OnlineGaussianNaiveBayes,
    OnlineMultinomialNaiveBayes,
    OnlineNaiveBayes,
    load,
)
from tests.model.streams import blobs, statistics

ROWS = [
    {
        "size": None if n % 7 == 0 else n * n % 11 + n % 2 * 0.5,
        "count": n % 5,
        "colour": None if n % 9 == 0 else ["Red", "blue ", "NA"][n % 3],
        "vip": n % 4 == 0,
        "note": "please refund my last order" if n % 2 else "the app crashes on start",
    }
    for n in range(300)
]
LABELS = ["even", "odd"] * 150


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows, dtype=object),
        lambda rows: pd.DataFrame(rows).astype({"colour": "category"}).iloc[:, ::-1],
        lambda rows: pl.DataFrame(rows).cast(pl.String),
    ],
)
def test_every_container_gives_the_same_bits(convert):
    expected = OnlineNaiveBayes().prequential(ROWS, LABELS)
    got = OnlineNaiveBayes().prequential(convert(ROWS), LABELS)
    assert np.array_equal(got.probabilities, expected.probabilities)


@pytest.mark.parametrize("convert", [list, tuple, np.array, pd.Series, pl.Series, pd.DataFrame])
@pytest.mark.parametrize(
    "labels", [[2, 10, 2], ["b", "a", "b"], [True, False, True], [0.5, 1.5, 0.5]]
)
def test_labels_come_back_as_they_were_passed(convert, labels):
    model = OnlineNaiveBayes().fit([[1], [9], [2]], convert(labels))
    assert list(map(repr, model.classes)) == list(map(repr, sorted(set(labels))))
    assert model.predict([[1], [9], [2]]).tolist() == labels


def test_numbers_among_words_mean_the_same_in_a_frame_as_in_dicts():
    odd = ["NA", " 7 ", "inf", "NaN", "12e45678", "1e101", "+.5", "5.", "1_0", "0x1", "", None]
    rows = [
        {"x": f"{n * n % 101}.25" if n % 5 else odd[n // 5 % 12], "y": str(n)} for n in range(300)
    ]
    expected = OnlineNaiveBayes()
    for row, label in zip(rows, LABELS, strict=True):
        expected.learn_one(row, label)
    assert statistics(OnlineNaiveBayes().fit(pl.DataFrame(rows), LABELS)) == statistics(expected)
    assert statistics(OnlineNaiveBayes().fit(rows, LABELS)) == statistics(expected)


def test_frames_answer_in_kind():
    frame = pd.DataFrame({"x": [1.0, 9.0]}, index=["p", "q"])
    model = OnlineNaiveBayes().fit(frame, [0, 1])
    assert model.predict_many(frame).to_dict() == {"p": 0, "q": 1}
    assert model.predict_proba_many(frame).idxmax(axis=1).to_dict() == {"p": 0, "q": 1}
    assert model.predict_proba_many(pl.DataFrame({"x": [1]})).columns == ["0", "1"]


def test_an_array_takes_the_names_of_the_first_frame(tmp_path):
    OnlineNaiveBayes().fit(pl.DataFrame({"b": [1, 9], "a": [9, 1]}), [0, 1]).save(tmp_path / "m")
    assert load(tmp_path / "m").predict([[1, 9], [9, 1]]).tolist() == [0, 1]


def test_sparse_and_dense_counts_agree_either_way_round():
    counts, y = np.random.default_rng(0).poisson(0.5, (60, 12)), [0, 1, 2] * 20
    expected = OnlineMultinomialNaiveBayes().fit(counts, y).predict_proba(sparse.coo_array(counts))
    got = OnlineNaiveBayes().fit(sparse.dok_array(counts), y).predict_proba(counts)
    assert got == pytest.approx(expected)


def test_many_threads_give_the_single_threaded_bits(monkeypatch):
    X, y = blobs(150_000, classes=5)
    frame = pl.DataFrame(X).with_columns(tag=pl.Series(y * 7 % 3).cast(pl.String) + "x")
    results = []
    for cores in (1, 4):
        monkeypatch.setattr("os.sched_getaffinity", lambda _, cores=cores: range(cores))
        models = OnlineNaiveBayes().fit(frame, y), OnlineNaiveBayes().fit(X, y)
        results.append([*map(statistics, models), models[0].predict_proba(frame).tobytes()])
    assert results[0] == results[1]


def test_a_weight_counts_as_repeats():
    weighted = OnlineNaiveBayes().fit(ROWS[:3], ["a", "a", "b"], [2, 1, 0])
    repeated = OnlineNaiveBayes().fit([ROWS[0], *ROWS[:2]], ["a"] * 3)
    assert statistics(weighted) == pytest.approx(statistics(repeated))


def test_thresholds_and_abstaining():
    rows, labels = [{}] * 10, [False] * 8 + [True] * 2
    assert OnlineNaiveBayes(thresholds={True: 0.15}).fit(rows, labels).predict_one({}) is True
    assert OnlineNaiveBayes(thresholds={True: 0.25}).fit(rows, labels).predict_one({}) is False
    assert OnlineNaiveBayes(min_confidence=0.9).fit(rows, labels).predict([{}]).tolist() == [None]


def test_a_tie_goes_by_class_name():
    assert OnlineNaiveBayes().fit([{}, {}], ["b", "a"]).predict_one({}) == "a"


def test_event_settings_apply_and_are_saved(tmp_path):
    model = OnlineNaiveBayes(events=EventSettings(ignore=["time"], missing=[-999]))
    model.fit([{"id": 1, "time": 5, "x": -999}, {"x": 2}], ["a", "a"]).save(tmp_path / "m")
    again = load(tmp_path / "m").fit(Counter(time=6, x=-999), "a")
    assert again.summary().classes["a"].features.keys() == {"x"}
    assert again.summary().classes["a"].features["x"]["count"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit([[1, 2], [3, 1e200]], [7, 8]), "row 1: the field '1' holds a number"),
        (lambda m: m.fit([[1, 2], [3, "x"]], [7, 8]), "row 1: the field '1' must be a number"),
        (lambda m: m.fit([[1, 2], [3, 4]], [7, None]), "row 1: the label is missing"),
        (lambda m: m.fit([1, 2], np.nan), "the label is missing"),
        (lambda m: m.learn_one({"0": 1}, [1]), "the label must be"),
        (lambda m: m.fit([[1, 2], [3, 4]], [7]), "2 rows but 1 labels"),
        (lambda m: m.fit([[1, 2], [3]], [7, 8]), "differ in length"),
        (lambda m: m.fit([1, 2, 3], 7), "has 2 features, but each row has 3"),
        (lambda m: m.predict([[1]]), "has 2 features, but each row has 1"),
        (lambda m: m.predict(pd.DataFrame({"a": [1], "b": [2]})), "by position"),
        (lambda m: m.fit([[1, 2]], [7], [-1]), "a weight must be"),
        (lambda m: m.learn_one({"0": 1}, 7, np.nan), "a weight must be"),
        (lambda m: m.fit(np.ones((40_000, 2)), [7] * 39_999 + [8]), r"limits.classes \(3\)"),
        (lambda m: m.fit({"a": 1, "b": 1}, 7), r"limits.features \(3\)"),
        (lambda m: m.merge(OnlineGaussianNaiveBayes(half_life=9)), "differ in half_life"),
    ],
)
def test_a_refused_call_names_its_cause_and_learns_nothing(call, message):
    model = OnlineGaussianNaiveBayes(2, limits=Limits(classes=3, features=3))
    model.fit([[1, 1], [5, 5]], [0, 1])
    before = model._learner.snapshot()
    with pytest.raises(ValueError, match=message):
        call(model)
    assert (model._learner.snapshot(), model.classes) == (before, [0, 1])
    assert model.fit([9, 9], 2).predict([[9, 9]]).tolist() == [2]


def test_a_model_that_knows_names_refuses_an_array():
    with pytest.raises(ValueError, match="by name"):
        OnlineNaiveBayes().fit([{"x": 1}, {"x": 9}], [0, 1]).predict([[1]])


@pytest.mark.parametrize("size", [1, 50])
def test_an_id_like_field_stops_growing(size):
    model = OnlineNaiveBayes(limits=Limits(categories=20))
    for start in range(0, 200, size):
        rows = [{"ref": f"r{n}", "x": n % 2 + n / 1000} for n in range(start, start + size)]
        model.fit(rows, [0, 1] * 25) if size > 1 else model.learn_one(rows[0], start % 2)
    assert (model.n_learned, model.summary().features["ref"].categories) == (200, 20)
    assert model.predict_proba_one({"ref": "r199"}) == {0: 0.5, 1: 0.5}
