"""Agreement with scikit-learn, NumPy, and the known results on public data."""

import numpy as np
import polars as pl
import pytest
from river import datasets
from scipy import sparse
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

from stream_nb import (
    OnlineCategoricalNaiveBayes,
    OnlineGaussianNaiveBayes,
    OnlineMultinomialNaiveBayes,
    OnlineNaiveBayes,
)
from tests.model.streams import blobs

RANDOM = np.random.default_rng(4)
Y, WEIGHTS = RANDOM.integers(3, size=500), RANDOM.uniform(0.1, 3, 500)
COUNTS = RANDOM.poisson(RANDOM.uniform(0.1, 2, (3, 14))[Y])


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("ours", "theirs", "X"),
    [
        (OnlineGaussianNaiveBayes(), GaussianNB(var_smoothing=0), blobs(500)[0] + Y[:, None]),
        (OnlineCategoricalNaiveBayes(alpha=0.3), CategoricalNB(alpha=0.3), COUNTS % 2),
        (OnlineMultinomialNaiveBayes(alpha=2), MultinomialNB(alpha=2), COUNTS),
        (OnlineNaiveBayes(), MultinomialNB(), sparse.csc_array(np.c_[COUNTS, Y * 0])),
    ],
    ids=["gaussian", "categorical", "multinomial", "sparse"],
)
def test_probabilities_equal_scikit_learns(ours, theirs, X, weights):
    got = ours.clone().fit(X, Y, weights).predict_proba(X)
    assert got == pytest.approx(theirs.fit(X, Y, sample_weight=weights).predict_proba(X), abs=1e-9)


def test_six_points_row_by_row():
    model = OnlineGaussianNaiveBayes(2)
    for x, y in [(-1, -1), (-2, -1), (-3, -2), (1, 1), (2, 1), (3, 2)]:
        model.fit([x, y], 1 if x < 0 else 2)
    assert model.predict([[-0.8, -1]]).tolist() == [1]


def test_moments_equal_numpys_far_from_zero():
    X, y = blobs(20_000)
    X += 1e5
    for label, learned in OnlineNaiveBayes().fit(X, y).summary().classes.items():
        features, rows = learned.features.values(), X[y == int(label)]
        assert [f["mean"] for f in features] == pytest.approx(rows.mean(axis=0), rel=1e-9)
        assert [f["variance"] for f in features] == pytest.approx(rows.var(axis=0), rel=1e-9)


def test_mushroom(shared_data):
    rows = pl.read_csv(shared_data / "mushroom.csv")
    held_out = np.zeros(len(rows), bool)
    held_out[np.loadtxt(shared_data / "mushroom_test_indices.txt", int)] = True
    train, test = rows.filter(~held_out), rows.filter(held_out)
    model = OnlineCategoricalNaiveBayes().fit(train.drop("target"), train["target"])
    assert ((model.predict_many(test.drop("target")) == test["target"]).sum()) == 2533


@pytest.mark.parametrize(("declared", "least"), [(True, 0.98), (False, 0.97)])
def test_sms_spam(shared_data, declared, least):
    rows = pl.read_csv(shared_data / "sms_spam.csv")
    model = OnlineNaiveBayes(text=rows.drop("label").columns if declared else None)
    assert model.prequential(rows.drop("label"), rows["label"]).accuracy >= least


def test_the_stream_suite(shared_data):
    accuracies = []
    names = "elec2 weather airlines_2007 covtype_15k keystroke_4users phishing_11k adult"
    for name in [*names.split(), "bank-additional-full"]:
        separator = ";" if name.startswith("bank") else ","
        rows = pl.read_csv(shared_data / f"{name}.csv", separator=separator, infer_schema=False)
        accuracies.append(OnlineNaiveBayes().prequential(rows[:, :-1], rows[:, -1]).accuracy)
    for stream in (datasets.Phishing(), datasets.ImageSegments(), datasets.Shuttle()):
        accuracies.append(OnlineNaiveBayes().prequential(*zip(*stream, strict=True)).accuracy)
    assert accuracies[0] == pytest.approx(0.733, abs=0.001)
    assert np.mean(accuracies) >= 0.76
