import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB

from stream_nb.errors import UserError
from stream_nb.replay import evaluate, splits, spool
from tests.replay.conftest import labelled


def test_folds_equal_scikit_learns_on_the_same_split(small_batches, monkeypatch):
    small_batches()
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    frame = labelled(600, "abc").drop("colour")
    result = evaluate(frame, folds=5, seed=3, predictions="out.parquet")
    X, y = frame.drop("label").to_numpy(), frame["label"].to_numpy()
    split = PredefinedSplit(splits.into_folds(np.unique(y, return_inverse=True)[1], 5, 3))
    model = GaussianNB(var_smoothing=0)
    accuracies = cross_val_score(model, X, y, cv=split)
    assert result.performance.folds == approx(accuracies)
    assert result.performance.spread == approx((accuracies.mean(), accuracies.std()))
    probabilities = pl.read_parquet("out.parquet").select("^probability_.*$").to_numpy()
    assert probabilities == approx(cross_val_predict(model, X, y, cv=split, method="predict_proba"))
    assert result.baselines.majority == approx(
        cross_val_score(DummyClassifier(), X, y, cv=split).mean()
    )
    assert result.summary.observations == 600


@given(st.lists(st.integers(0, 3), min_size=8, max_size=200), st.integers(2, 8), st.integers(0, 9))
def test_splits_keep_each_class_s_share(labels, folds, seed):
    labels = np.array(labels)
    assigned = splits.into_folds(labels, folds, seed)
    tested = splits.held_out(labels, 1 / folds, seed) == 0
    assert tested.sum() == -(-len(labels) // folds)
    for rows in (slice(None), *(labels == label for label in set(labels))):
        assert np.ptp(np.bincount(assigned[rows], minlength=folds)) <= 1
        assert abs(tested[rows].sum() - len(labels[rows]) * tested.mean()) <= 1


def test_the_seed_alone_chooses_the_split(small_batches):
    frame = labelled(500, "cba").sort("label", descending=True)
    first, other = (evaluate(frame, seed=seed).performance.folds for seed in (0, 1))
    small_batches()
    assert evaluate(frame).performance.folds == first != other


def test_no_tested_row_has_been_learned():
    frame = labelled(400).with_row_index("row").select("row", "label")
    result = evaluate(frame, holdout=0.25, categorical="row", alpha=0.01, predictions="out.csv")
    assert result.accuracy == result.baselines.majority
    learned = result.summary.features["row"].categories
    assert (learned, len(pl.read_csv("out.csv"))) == (300, 100)


def test_a_sorted_file_does_not_mislead_the_adaptive_model():
    result = evaluate(labelled(900, "abc").sort("label"), folds=3, compare="adaptive")
    assert result.performances["adaptive"].scores.accuracy > result.accuracy - 0.05


def test_unlabelled_and_bad_rows_are_told():
    rows = [*labelled(40).to_dicts(), {"x": 1}, {"x": 1e200, "label": "odd"}]
    result = evaluate(rows, folds=2)
    assert (result.events, result.rejected, result.scores.classes) == (40, 1, ("ham", "spam"))
    assert result.remarks.notes == ["rows without a label were left out: 1"]


def test_late_labels_are_left_to_replay():
    rows = [row for n in range(9) for row in ({"id": n, "x": n}, {"id": n, "label": n % 2})]
    with pytest.raises(UserError, match="replay joins them"):
        evaluate(rows, folds=2)
