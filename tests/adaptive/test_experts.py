"""The experts that use features together, the blend, and stored models of format 1."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import multivariate_normal

from stream_nb import AdaptiveNaiveBayes, OnlineNaiveBayes, load
from stream_nb.model.adaptive import blend, gaussians
from stream_nb.model.adaptive.comoments import Sums
from stream_nb.model.adaptive.layout import Layout
from stream_nb.model.adaptive.point import Point
from stream_nb.replay import replay
from tests.adaptive.streams import blobs, swapped


def correlated(rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    mixes = np.random.default_rng(9).normal(size=(2, 3, 3))
    return np.einsum("ri,rij->rj", random.normal(size=(rows, 3)), mixes[y]) + 50 + y[:, None], y


def test_comoments_merge_to_those_of_all_the_events():
    X, y = correlated(600)
    one, other = (AdaptiveNaiveBayes().fit(X[at : at + 300], y[at : at + 300]) for at in (0, 300))
    merged = one.merge(other)._learner.comoments
    counted = np.arange(600) % 300 >= 16  # The first lessons show which numbers there are.
    for name, weights, products in zip(merged.classes, *merged.sums[::2], strict=True):
        own = X[counted & (y == int(name))]
        assert products / weights == pytest.approx(np.cov(own.T, bias=True))


def test_the_gaussians_are_scipys_given_much_data():
    X, y = correlated(200_000)
    means = np.array([X[y == c].mean(0) for c in (0, 1)])
    covariances = np.array([np.cov(X[y == c].T) for c in (0, 1)])
    sums = Sums(np.full((2, 3), 1e5), means, covariances * 1e5)
    fitted = gaussians.fit(sums, Layout(["0", "1"], ["ga", "gb", "gc"], [48.0] * 3, [0.5] * 3))
    room = gaussians.Workspace.of(fitted)
    for x in X[:5]:
        point = Point(np.arange(3), x, np.float32((x - 48) / 2), np.zeros(3, np.uint32))
        gaussians.measure(fitted, point, room)
        terms = [[gaussians.terms(fitted, point, room, at, c) for at in range(3)] for c in (0, 1)]
        expected = [
            [multivariate_normal(mean, shape).logpdf(x) for shape in (covariances.mean(0), own)]
            for mean, own in zip(means, covariances, strict=True)
        ]
        odds = np.diff(np.sum(terms, axis=1), axis=0)
        assert odds == pytest.approx(np.diff(expected, axis=0), rel=0.03, abs=0.02)


def test_it_learns_what_categories_say_only_together():
    X = np.random.default_rng(0).integers(4, size=(4000, 5))
    y = (X[:, 0] + X[:, 1]) % 2
    run = AdaptiveNaiveBayes(default_kind="categorical").prequential(X, y)
    assert (run.predictions == y)[2000:].mean() > 0.95


@pytest.mark.parametrize(("delay", "trusted"), [(None, True), (300, False)])
def test_the_last_labels_are_trusted_only_while_they_are_fresh(delay, trusted):
    random = np.random.default_rng(0)
    y = np.repeat(random.integers(2, size=300), 30)
    frame = pl.DataFrame({"x": random.normal(y * 2.0), "label": y})
    plain, adaptive = (replay(frame, model=kind, delay=delay) for kind in ("plain", "adaptive"))
    assert adaptive.accuracy > plain.accuracy + (0.08 if trusted else -0.01)


def test_the_blend_finds_the_weights_that_made_the_labels():
    random, truth = np.random.default_rng(0), np.array([0.5, -1, 0, 1, 0.2, 0, 0.7])
    weighing, room = blend.new_blend().view(np.recarray)[0], blend.Workspace.of(2)
    for odds in random.normal(size=(1500, blend.EXPERTS)):
        memo = np.array([7, 8, np.nan, *odds, *[np.nan] * blend.EXPERTS])
        blend.learn(weighing, room, memo, 7 + (random.logistic() < odds @ truth), 1.0, blend.KEPT)
    assert weighing.weights == pytest.approx(truth, abs=0.2)


@pytest.mark.parametrize(("features", "classes"), [(1000, 2), (5, 100)])
def test_a_wide_model_stays_small_and_good(features, classes):
    X, y = blobs(2000, features, classes, apart=4 / features**0.5)
    model = AdaptiveNaiveBayes()
    right, plain = (m.prequential(X, y).predictions == y for m in (model, OnlineNaiveBayes()))
    assert right.mean() > plain.mean() - 0.01
    assert len(model._learner.snapshot().local["shared"]) < 4_000_000


def test_a_tracker_of_format_1_predicts_as_well_as_it_did_and_learns_on():
    """Release 0.1.0 saved it after 1,400 of these rows, and got 90.0% of the others right."""
    X, y = blobs(2400, apart=1.2)
    X, y = X[1400:], swapped(y, 1000)[1400:]
    model = load(Path(__file__).parents[1] / "model" / "fixtures" / "tracking-1.nb")
    assert model.n_learned == 1400
    assert (model.predict(X) == y).mean() == pytest.approx(0.9, abs=0.002)
    assert model.prequential(X, y).accuracy >= 0.89
