import re
from collections import Counter
from pathlib import Path

import pytest
from sklearn import metrics as reference

from consumers.metrics import drift, monitor
from stream_nb.settings.engine import LabelSettings
from stream_nb.settings.model import Limits, ModelSettings
from tests.monitor.conftest import labelled

PAIR = {"old": ModelSettings(), "new": ModelSettings(half_life=50)}


def test_accuracy_is_absent_before_the_first_label(watch):
    worker = watch()
    worker.commit([{"x": 1.0}])
    names = re.findall(r"^\w+", worker.ask("/metrics")[1], re.MULTILINE)
    assert not [name for name in names if re.search("accuracy|loss|precision|recall", name)]
    assert worker.value("events_total", outcome="predicted") == 1
    assert worker.value("scored_total") == 0


def test_figures_equal_scikit_learns_on_what_was_published(watch):
    worker, events = watch(), labelled(600)
    worker.commit(events[:10])
    first = watch().process(events)
    for start in range(10, 600, 59):
        worker.commit(events[start : start + 59])
    truth = [event["label"] for event in events[1:]]
    guesses = [first.classes[number] for number in first.predicted[1:]]

    assert worker.value("accuracy") == pytest.approx(reference.accuracy_score(truth, guesses))
    balanced = reference.balanced_accuracy_score(truth, guesses)
    assert worker.value("balanced_accuracy") == pytest.approx(balanced)
    assert worker.value("rolling_balanced_accuracy") == pytest.approx(balanced)
    for name in ("precision", "recall"):
        expected = getattr(reference, f"{name}_score")(truth, guesses, average=None)
        found = worker.series(f"class_{name}", "class")
        assert [found["a"], found["b"]] == pytest.approx(expected)
    rarest = min("ab", key=truth.count)
    ranked = (
        [label == rarest for label in truth],
        first.probabilities[1:, first.classes.index(rarest)],
    )
    for name in ("roc_auc", "average_precision"):
        expected = getattr(reference, f"{name}_score")(*ranked)
        assert worker.series(name, "class") == pytest.approx({rarest: expected}, abs=0.01)
    pairs = Counter(zip(truth, guesses, strict=True))
    assert Counter(worker.series("confusion_events", "label", "predicted")) == pairs
    assert worker.series("predictions_total", "class") == Counter(guesses)
    assert worker.series("class_scored_total", "class") == Counter(truth)
    assert worker.series("class_correct_total", "class") == {c: pairs[c, c] for c in "ab"}
    confidence = first.probabilities[1:].max(axis=1)
    assert worker.value("prediction_confidence_sum") == pytest.approx(confidence.sum())
    assert worker.value("prediction_confidence_bucket", le="0.9") == (confidence <= 0.9).sum()


def test_only_committed_work_counts(watch):
    worker = watch()
    worker.commit(labelled(100))
    stored = worker.engine.dump("0", whole=True)

    def counts():
        names = "scored_total", "latency_seconds_count", "prediction_confidence_count"
        return [worker.value(name) for name in names] + [worker.value("accuracy")]

    before = counts()
    worker.process(labelled(50, seed=1))
    worker.monitor.beat(True)
    assert counts() == before
    worker.monitor.aborted()
    worker.monitor.beat(False)
    assert counts() == before
    worker.engine.drop("0")
    worker.engine.apply("0", stored)
    worker.monitor.assigned("0")
    worker.commit(labelled(50, seed=1))
    assert counts()[:3] == [149, 150, 149]
    assert worker.value("interruptions_total") == 1


def test_a_commit_that_is_yet_to_show_never_brings_later_work_with_it(watch, monkeypatch):
    worker = watch()
    now = monitor.time.monotonic()
    monkeypatch.setattr(monitor, "PUBLISH_SECONDS", 3600)
    worker.commit(labelled(10))
    worker.commit(labelled(10))
    worker.process(labelled(10))
    worker.monitor.aborted()
    monkeypatch.setattr(monitor.time, "monotonic", lambda: now + 7200)
    worker.monitor.beat(False)
    monkeypatch.undo()
    assert worker.value("events_total", outcome="predicted") == 10
    assert worker.value("latency_seconds_count") == 20


def test_a_partitions_counts_move_with_it(watch):
    one, two = watch(), watch()
    one.commit(labelled(300), "0")
    one.commit(labelled(200, seed=1), "1")
    one.monitor.lag("1", 7)
    one.monitor.checkpointed("1", 1000, 0.0)
    accuracy, curve = one.value("accuracy"), one.series("learning_curve_accuracy", "learned")

    for shard in "01":
        two.engine.apply(shard, one.engine.dump(shard, whole=True))
    one.monitor.released("1")
    one.engine.drop("1")
    one.monitor.beat(True)
    two.monitor.assigned("1")
    two.monitor.followed("0", 0.0)
    two.monitor.beat(True)

    assert 'partition="1"' not in one.ask("/metrics")[1]
    assert one.series("scored_total", "partition") == {"0": 299}
    assert two.series("scored_total", "partition") == {"1": 200}
    cells = [w.series("confusion_events", "label", "predicted").values() for w in (one, two)]
    assert [sum(values) for values in cells] == [299, 200]
    assert one.value("accuracy") == two.value("accuracy") == accuracy
    assert two.series("learning_curve_accuracy", "learned") == curve
    assert list(two.series("peer_age_seconds", "peer")) == ["0"]


def test_late_labels_waiting_and_dead_letters(watch):
    worker = watch(labels=LabelSettings(wait="1h", default="prediction"))
    worker.commit([{"x": 0, "label": "a"}], age=4000)
    worker.commit([{"id": "old", "x": 0}], age=4000)
    worker.commit([{"id": n, "x": n} for n in range(3)], age=100)
    worker.commit([{"id": 0, "label": "b"}, b"{", b"17", {"id": 9, "x": 1}], age=70)

    outcomes = {name: n for name, n in worker.series("events_total", "outcome").items() if n}
    assert outcomes == {"predicted": 6, "rejected": 2, "learned": 3, "labelled": 2} | dict.fromkeys(
        ["joined", "expired", "defaulted"], 1
    )
    reasons = {name: n for name, n in worker.series("dead_letters_total", "reason").items() if n}
    assert reasons == {"undecodable": 1, "not_an_object": 1}
    assert worker.value("waiting_events") == 3
    assert worker.value("label_delay_seconds_count") == 1
    assert worker.value("label_delay_seconds_sum") == pytest.approx(30, abs=15)
    latencies = worker.series("latency_seconds_bucket", "le")
    assert [latencies[bound] for bound in ("60.0", "300.0", "+Inf")] == [0, 7, 9]
    worker.commit([{"x": 1}] * 20, age=70)
    assert worker.value("longest_wait_seconds") == pytest.approx(30, abs=15)


def test_evicted_events_are_counted(watch):
    worker = watch(limits=Limits(waiting_bytes=2000))
    worker.commit([{"id": n, "x": n} for n in range(50)])
    worker.commit([{"x": 1}])
    evicted = worker.value("events_total", outcome="evicted")
    assert evicted == 50 - worker.value("waiting_events") > 0


def test_labels_from_data_are_bounded_and_stay_text(watch):
    worker = watch()
    odd = ['q"} 1\nforged 1', "back\\slash", "(other)", "ünï"]
    names = [*odd * 9, *(f"c{n}" for n in range(300))] * 3
    worker.commit([{"x": n % 7, "label": name} for n, name in enumerate(names)])

    assert "\nforged" not in worker.ask("/metrics")[1]
    by_label = worker.series("class_scored_total", "class")
    assert {"back\\slash", "ünï"} < by_label.keys()
    assert len(by_label) <= 101
    assert len(worker.series("class_recall", "class")) == 20
    cells = worker.series("confusion_events", "label", "predicted")
    assert len(cells) <= 21 * 21
    assert sum(cells.values()) == sum(by_label.values()) == len(names) - 1


def test_challengers_stand_beside_the_champion_through_a_drift(watch):
    worker = watch(models=PAIR)
    worker.commit(labelled(3000))
    assert worker.series("error_drifts_total", "role") == {"champion": 0, "challenger": 0}
    worker.commit([e | {"label": "ba"[e["label"] == "b"]} for e in labelled(1500, seed=1)])

    rolling = worker.series("rolling_accuracy", "model", "role")
    assert rolling["old", "champion"] < 0.3 < 0.8 < rolling["new", "challenger"]
    assert worker.value("error_drifts_total", model="old") >= 1
    assert worker.series("scored_total", "model") == {"old": 4499, "new": 4499}
    assert worker.value("feature_drifts_total") == 0


def test_a_features_shift_shows_for_a_while(watch, monkeypatch):
    worker = watch()

    def unlabelled(**options):
        return [{"x": event["x"], "calm": 1} for event in labelled(2000, **options)]

    worker.commit(unlabelled())
    assert worker.value("feature_drift_ratio", feature="x") < 1
    worker.commit(unlabelled(seed=1, shift=3))
    ratios = worker.series("feature_drift_ratio", "feature")
    assert ratios["x"] > 1 > ratios["calm"]
    assert worker.value("feature_drifts_total") == 1
    later = drift.time.monotonic() + drift.HOLD_SECONDS
    with monkeypatch.context() as patch:
        patch.setattr(drift.time, "monotonic", lambda: later)
        assert worker.monitor.drift.ratios["x"] < 1


def test_partitions_that_differ_are_no_drift(watch):
    worker = watch()
    for seed in range(8):
        worker.commit(labelled(6000, seed, shift=5.0 * (seed % 2)), shard=str(seed % 2))
    assert worker.value("feature_drifts_total") == 0
    assert 0 < worker.value("feature_drift_ratio") < 1


def test_the_docs_list_every_metric_and_outcome(watch):
    worker = watch()
    worker.commit(labelled(10))
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    served = re.findall(r"^# TYPE (stream_nb_\w+)", worker.ask("/metrics")[1], re.MULTILINE)
    assert set(re.findall(r"^\| `(stream_nb_\w+)`", page, re.MULTILINE)) == set(served)
    assert all(f"| `{name}` |" in page for name in worker.series("events_total", "outcome"))
    assert all(name in page for name in worker.series("dead_letters_total", "reason"))


def test_a_stream_too_fast_to_watch_in_full_is_sampled(watch, monkeypatch):
    monkeypatch.setattr(drift, "BURST_VALUES", 3000)
    monkeypatch.setattr(drift, "VALUES_A_SECOND", 1000)
    watched, update = [], drift.FeatureDrift.update
    worker = watch()
    monkeypatch.setattr(
        drift.FeatureDrift, "update", lambda *given: watched.append(given) or update(*given)
    )
    for seed in range(100):
        worker.process(labelled(100, seed, shift=3.0 * (seed >= 50)))
    worker.commit([])
    assert 15 < len(watched) < 45
    assert worker.value("feature_drifts_total") == 1
    assert worker.value("prediction_confidence_count") == 9999
