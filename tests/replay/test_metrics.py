"""Each figure equals scikit-learn's or River's on the predictions that were written."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from river import dummy, metrics, utils
from river.evaluate import progressive_val_score
from sklearn import calibration
from sklearn import metrics as reference

from stream_nb import OnlineNaiveBayes
from stream_nb.evaluation import ranking
from stream_nb.replay import replay
from tests.replay.conftest import labelled


def run(frame, **options):
    result = replay(frame, predictions="out.parquet", drift=False, **options)
    return result, pl.read_parquet("out.parquet").drop_nulls("prediction")


@pytest.mark.parametrize("delay", [None, 40])
@pytest.mark.parametrize("classes", [("ham", "spam"), ("c", "a", "b")])
def test_scores_equal_scikit_learns(classes, delay, small_batches):
    small_batches()
    result, rows = run(labelled(1500, classes), delay=delay)
    truth, said, figures = rows["label"].to_list(), rows["prediction"].to_list(), result.to_dict()
    assert figures["scored"] == len(rows)
    assert figures["accuracy"] == approx(reference.accuracy_score(truth, said))
    assert figures["balanced_accuracy"] == approx(reference.balanced_accuracy_score(truth, said))
    assert figures["kappa"] == approx(reference.cohen_kappa_score(truth, said))
    assert figures["confusion"]["counts"] == reference.confusion_matrix(truth, said).tolist()
    ours = [
        [own[key] for own in figures["classes"].values()] for key in ("precision", "recall", "f1")
    ]
    assert np.array(ours) == approx(
        np.array(reference.precision_recall_fscore_support(truth, said)[:3])
    )

    loss = metrics.CrossEntropy()
    for row in rows.iter_rows(named=True):
        loss.update(row["label"], {name: row[f"probability_{name}"] for name in classes})
    assert figures["log_loss"] == approx(loss.get())

    sure = rows.select(pl.max_horizontal("^probability_.*$")).to_series()
    right, confidence = calibration.calibration_curve(
        rows["label"] == rows["prediction"], sure, n_bins=10
    )
    assert [level["accuracy"] for level in figures["calibration"]] == approx(right, abs=0.02)
    assert [level["confidence"] for level in figures["calibration"]] == approx(confidence, abs=0.01)
    assert (figures["roc_auc"] is None) == (len(classes) > 2)


@pytest.mark.parametrize(("exact", "tolerance"), [(10**6, 1e-12), (300, 1e-4)])
@pytest.mark.parametrize(
    ("classes", "positive"), [(("ok", "fraud"), "fraud"), (("1", "0"), "1"), (("No", "Yes"), "Yes")]
)
def test_areas_equal_scikit_learns(classes, positive, exact, tolerance, monkeypatch, small_batches):
    monkeypatch.setattr(ranking, "EXACT", exact)
    small_batches()
    result, rows = run(labelled(1000, classes))
    pair, performance = (
        (rows["label"] == positive, rows[f"probability_{positive}"]),
        result.performance,
    )
    assert performance.positive == positive
    assert performance.roc_auc == approx(reference.roc_auc_score(*pair), abs=tolerance)
    precision = reference.average_precision_score(*pair)
    assert performance.average_precision == approx(precision, abs=tolerance)


def test_accuracy_and_baselines_equal_rivers():
    pairs = [(row, row.pop("label")) for row in labelled(700).sort("colour").to_dicts()]
    result = replay(pairs, drift=False)

    def score(model):
        return progressive_val_score(pairs, model, metrics.Accuracy()).get()

    assert result.accuracy == approx(score(OnlineNaiveBayes()))
    assert result.baselines.repeat == approx(repeat := score(dummy.NoChangeClassifier()))
    assert result.baselines.majority == approx(score(dummy.PriorClassifier()), abs=0.01)  # Ties.
    assert result.scores.temporal_kappa == approx((result.accuracy - repeat) / (1 - repeat))


def test_the_curves_equal_rivers_running_accuracies():
    result, rows = run(labelled(2500))
    window = utils.Rolling(metrics.Accuracy, window_size=result.performance.window)
    whole = metrics.Accuracy()
    recent, so_far = {}, {}
    for count, pair in enumerate(rows["label", "prediction"].rows(), 1):
        window.update(*pair)
        whole.update(*pair)
        recent[count], so_far[count] = window.get(), whole.get()
    rolling, curve = result.performance.rolling, result.scores.curve
    assert len(rolling) > 50
    assert [point.accuracy for point in rolling] == approx([recent[p.scored] for p in rolling])
    assert [point.cumulative for point in curve] == approx([so_far[p.learned] for p in curve])


def test_nothing_depends_on_the_batches(small_batches):
    frame = pl.concat([labelled(1100), labelled(1000).with_columns(pl.col("x") + 5)])
    whole = replay(frame)
    small_batches()
    cut = replay(frame)
    assert whole.drift
    assert whole.to_dict() == cut.to_dict()
    assert np.array_equal(whole.points.values, cut.points.values)


def test_drift_is_marked_where_classes_swap_and_a_feature_moves():
    calm, swapped = labelled(3000), labelled(3000, ("spam", "ham"), seed=1)
    assert replay(pl.concat([calm, labelled(3000, seed=1)])).drift == []
    marks = replay(pl.concat([calm, swapped.with_columns(pl.col("y") + 9)])).drift
    assert {mark.feature for mark in marks} == {None, "y"}
    assert all(3000 < mark.scored < 3600 for mark in marks if mark.feature)
    assert 3000 < marks[0].scored < 3600
