"""What the adaptive model is for."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris

from benchmarks.stale import STALE_STREAMS, stale_score
from benchmarks.suite import STREAMS, score
from stream_nb import AdaptiveNaiveBayes, OnlineNaiveBayes
from tests.adaptive.streams import blobs, swapped


def hits(X, y, kind=AdaptiveNaiveBayes, **settings):
    return kind(**settings).prequential(X, y).predictions == y


def test_the_suite(shared_data):
    figures = []
    for read in STREAMS.values():
        frame = read(shared_data.joinpath)
        plain, prompt = score(frame, "plain"), score(frame, "adaptive")
        assert prompt.accuracy > plain.accuracy - 0.5
        figures.append([*prompt, score(frame, "adaptive", delay=100).accuracy])
    accuracy, log_loss, late = np.mean(figures, axis=0)
    assert accuracy >= 88.4
    assert log_loss <= 0.3
    assert late >= 82


def test_with_stale_labels_it_is_about_as_good_as_a_retrained_lightgbm(shared_data):
    """LightGBM's means, from `benchmarks.stale`, are 82.4% and 0.50."""
    figures = []
    for read in STALE_STREAMS.values():
        frame = read(shared_data.joinpath)
        plain, adaptive = (stale_score(frame, kind) for kind in ("plain", "adaptive"))
        assert adaptive.accuracy > plain.accuracy - 1
        figures.append(adaptive)
    accuracy, log_loss = np.mean(figures, axis=0)
    assert accuracy >= 82.2
    assert log_loss <= 0.45


def test_text_is_no_worse_than_with_the_plain_model(shared_data):
    frame = pl.read_csv(shared_data / "sms_spam.csv")
    X, y = frame.drop("label"), frame["label"].to_numpy()
    assert hits(X, y).mean() > hits(X, y, OnlineNaiveBayes).mean() - 0.005


@pytest.mark.parametrize(("features", "classes"), [(2, 2), (10, 4), (100, 2), (10, 30)])
def test_it_keeps_up_where_the_plain_model_is_ideal(features, classes):
    X, y = blobs(5000, features, classes, apart=2 / features**0.5)
    assert hits(X, y).mean() > hits(X, y, OnlineNaiveBayes).mean() - 0.005


def test_it_learns_what_numbers_say_only_together():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = X[:, 0] * X[:, 1] > 0
    assert hits(X, y)[1000:].mean() > 0.85 > 0.6 > hits(X, y, OnlineNaiveBayes).mean()


def test_with_shuffled_labels_it_falls_to_the_majority_share():
    X, y = blobs(10_000)
    y = np.random.default_rng(1).permutation(y > 0)
    assert hits(X, y).mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("reading", [65535, 3.4e38])
@pytest.mark.parametrize("at", [150, 2000])
def test_one_wild_reading_costs_under_a_point(reading, at):
    X, y = blobs(at + 1001, features=2, apart=3, seed=3)
    wild = X.copy()
    wild[at, 0] = reading
    clean = hits(X, y)[at + 1 :].mean()
    assert hits(wild, y)[at + 1 :].mean() > clean - 0.01
    assert (
        AdaptiveNaiveBayes().fit(wild, y).summary().classes[str(y[at])].features["0"]["mean"] < 30
    )


@pytest.mark.parametrize("share", [1, 0.5])
def test_a_rare_class_may_be_known_by_its_wild_values(share):
    random = np.random.default_rng(0)
    y = np.arange(20_000) % 200 == 199
    wild = y & (random.random(20_000) < share)
    X = np.where(wild, random.normal(1e4, 1e3, 20_000), random.normal(size=20_000))[:, None]
    assert hits(X, y)[wild][10:].all()


@pytest.mark.parametrize("default_kind", ["gaussian", "categorical"])
@pytest.mark.parametrize("at", [1000, 20_000])
def test_it_recovers_from_a_swap_within_200_events(default_kind, at):
    X, y = blobs(at + 200)
    X, y = X if default_kind == "gaussian" else X // 2, swapped(y, at)
    right = hits(X, y, default_kind=default_kind)
    assert right[-100:].mean() > right[at - 500 : at].mean() - 0.05
    assert hits(X, y, OnlineNaiveBayes, default_kind=default_kind)[-100:].mean() < 0.5


def test_rows_sorted_by_class_do_not_teach_it_to_repeat_the_last_label():
    X, y = load_iris(return_X_y=True)
    assert (AdaptiveNaiveBayes().fit(X, y).predict(X) == y).mean() > 0.95


def test_the_first_events_of_a_rare_class_bring_no_flood():
    random = np.random.default_rng(0)
    y = np.isin(np.arange(3000), [300, 1500]).astype(int)
    run = AdaptiveNaiveBayes(thresholds={1: 0.1}).prequential(random.normal(size=(3000, 3)), y)
    assert (run.predictions == 1).mean() < 0.03


def test_a_stray_row_does_not_pass_sorted_rows_for_mixed_ones():
    random = np.random.default_rng(0)
    y = np.repeat([0, 1, 0, 1], [30, 1, 370, 200])
    X = random.normal(size=(len(y), 8)) + 0.8 * y[:, None]
    plain, adaptive = (kind().fit(X, y) for kind in (OnlineNaiveBayes, AdaptiveNaiveBayes))
    assert (adaptive.predict(X) == y).mean() > (plain.predict(X) == y).mean() - 0.03


def test_the_experts_weights_rest_on_many_events_of_a_rare_class():
    """Its 15 events among the last 3,000 would leave them to chance."""
    random = np.random.default_rng(0)
    y = np.arange(60_000) % 200 == 199
    X = random.normal(size=(len(y), 3)) + y[:, None]
    model, evidence = AdaptiveNaiveBayes(), []
    for rows in (slice(10_000), slice(10_000, None)):
        model.prequential(X[rows], y[rows])
        evidence.append(np.trace(model._learner.shared.blend["curvature"][0]))
    assert evidence[1] > 3 * evidence[0]
