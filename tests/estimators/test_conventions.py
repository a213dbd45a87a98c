import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import stream_nb
from stream_nb.sklearn import NaiveBayesClassifier
from tests.model.streams import blobs


@pytest.mark.parametrize("name", [name for name in stream_nb.__all__ if name.endswith("Bayes")])
def test_rivers_checks(name):
    checks.check_estimator(getattr(stream_nb, name)())


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(NaiveBayesClassifier())


def test_progressive_validation_of_a_pipeline_equals_prequential():
    pipeline = preprocessing.StandardScaler() | stream_nb.OnlineNaiveBayes()
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.ROCAUC()).get() > 0.8
    )
    model = stream_nb.OnlineNaiveBayes()
    score = evaluate.progressive_val_score(datasets.Phishing(), model.clone(), metrics.Accuracy())
    assert score.get() == model.prequential(*zip(*datasets.Phishing(), strict=True)).accuracy


def test_rivers_bag_of_words_one_by_one_and_in_batches():
    texts, labels = pd.Series(["win cash now", "lunch at noon", "cash prize"]), pd.Series([1, 0, 1])
    one = feature_extraction.BagOfWords() | stream_nb.OnlineMultinomialNaiveBayes()
    many = one.clone()
    for text, label in zip(texts, labels, strict=True):
        one.learn_one(text, label)
    many.learn_many(texts, labels)
    got = many.predict_proba_many(pd.Series(["cash at noon"])).iloc[0].to_dict()
    assert got == pytest.approx(one.predict_proba_one("cash at noon"))


def test_cross_validation_on_a_mixed_frame_with_gaps():
    X, y = blobs(300)
    frame = pd.DataFrame({"x": np.where(X[:, 0] > 2, np.nan, X[:, 0]), "tag": [f"t{n}" for n in y]})
    assert cross_val_score(NaiveBayesClassifier(), frame, y, error_score="raise").min() > 0.95


def test_fit_starts_again_and_partial_fit_goes_on():
    model = NaiveBayesClassifier().fit([[1], [2]], [0, 1]).fit([[1], [5]], [0, 2])
    assert model.classes_.tolist() == [0, 2]
    model.partial_fit([[9]], [3], classes=[0, 1, 2, 3])
    assert model.model_.n_learned == 3
    assert model.predict_proba([[9]])[0].argsort()[[0, -1]].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from stream_nb import *", {"kafka", "confluent_kafka", "sklearn", "consumers"}),
        ("import stream_nb.cli.main", {"numba", "numpy", "river"}),
    ],
)
def test_imports_stay_light(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert not absent & set(subprocess.check_output(command, text=True).split())
