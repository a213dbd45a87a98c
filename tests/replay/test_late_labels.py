import json
import random
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from pytest import approx
from river import metrics
from river.evaluate import progressive_val_score

from stream_nb import OnlineNaiveBayes
from stream_nb.engine import EngineSettings, LabelSettings
from stream_nb.errors import UserError
from stream_nb.replay import evaluate, replay
from stream_nb.settings.model import Limits
from tests.replay.conftest import labelled

START = datetime(2026, 3, 1)


def sent_late(rows, delay):
    """The same events without labels, and each label `delay` events later."""
    events = [(n, 0, row | {"id": n, "label": None}) for n, row in enumerate(rows)]
    labels = [
        (n + delay, 1, {"id": n, "label": r["label"]}) for n, r in enumerate(rows) if r["label"]
    ]
    return [row for *_, row in sorted(events + labels, key=lambda entry: entry[:2])]


def written(name):
    return pl.read_parquet(name).select("prediction", "^probability_.*$")


@pytest.mark.parametrize("model", ["plain", "adaptive"])
@pytest.mark.parametrize("delay", [0, 1, 36, 37, 150, 1000])
def test_a_simulated_delay_equals_the_join(delay, model, small_batches):
    small_batches()
    rows = labelled(400, "abc").to_dicts()
    for row in rows[5::7]:
        row["label"] = None
    options = {"model": model, "drift": False, "compare": {"faded": {"half_life": 50}}}
    simulated = replay(rows, delay=delay, predictions="a.parquet", **options)
    joined = replay(sent_late(rows, delay), predictions="b.parquet", **options)
    assert written("a.parquet").equals(written("b.parquet")[written("a.parquet").columns])
    for name, performance in joined.performances.items():
        assert simulated.performances[name].scores.to_dict() == performance.scores.to_dict()
    assert simulated.summary.to_dict() == joined.summary.to_dict()


@pytest.mark.parametrize(
    "spell",
    [
        lambda moment: moment,
        lambda moment: moment.isoformat() + "Z",
        lambda moment: (moment - datetime(1970, 1, 1)).total_seconds(),
        lambda moment: (moment - datetime(1970, 1, 1)) // timedelta(milliseconds=1),
    ],
    ids=["datetimes", "text", "seconds", "milliseconds"],
)
def test_a_delay_in_time_equals_rivers(spell, small_batches):
    small_batches()
    rows = labelled(300).to_dicts()
    moments = [START + timedelta(minutes=n * n / 100 + n) for n in range(len(rows))]
    timed = pl.DataFrame([row | {"at": spell(at)} for row, at in zip(rows, moments, strict=True)])
    result = replay(timed, delay="1h", time="at", drift=False)
    pairs, clock = [(row, row.pop("label")) for row in rows], iter(moments)
    theirs = progressive_val_score(
        pairs, OnlineNaiveBayes(), metrics.Accuracy(), lambda _: next(clock), timedelta(hours=1)
    )
    assert (result.scores.scored, result.accuracy) == (theirs.cm.n_samples, approx(theirs.get()))
    assert "at" not in result.summary.features


def test_silence_becomes_the_default_when_the_wait_ends():
    settings = EngineSettings(labels=LabelSettings(wait="10s", default="ok"))
    rows = [{"t": t, "x": t % 7, "label": None if t % 10 else "fraud"} for t in range(200)]
    result = replay(rows, settings, time="t", delay="5s", drift=False)
    counts = {name: own.count for name, own in result.summary.classes.items()}
    assert counts == {"fraud": 19, "ok": 171}
    assert result.remarks.notes == [
        "events and labels that still wait at the end, and are not scored: 10"
    ]


def test_the_baselines_guess_when_the_model_does():
    draw, labels = random.Random(0), ["a"]
    for _ in range(999):
        labels.append(labels[-1] if draw.random() < 0.9 else draw.choice("ab"))
    result = replay([{"x": 1, "label": label} for label in labels], delay=30, drift=False)
    hits = [label == labels[at - 31] for at, label in enumerate(labels) if at > 30]
    assert result.baselines.repeat == sum(hits) / len(hits) < 0.7


@pytest.mark.parametrize("run", [partial(replay, delay=5), partial(evaluate, folds=3)])
def test_a_challenger_that_refuses_rows_leaves_the_champion_alone(run):
    rows = [{"x": n % 7 - 3, "label": "ab"[n % 7 > 2]} for n in range(90)]
    alone, beside = run(rows), run(rows, compare={"counts": {"counts": ["x"]}})
    assert beside.scores.to_dict() == alone.scores.to_dict()
    assert beside.performances["counts"].scores.labels == sum(row["x"] >= 0 for row in rows)


def two_files(strays=False):
    """An event each minute, and its label 30.5 minutes later."""
    rows = labelled(600).with_row_index("id").with_columns(t=pl.col("id") * 60)
    late = rows.select(ref="id", said="label", when=pl.col("t") + 1830)
    if strays:
        late = late.with_columns(
            when=pl.when(pl.col("ref") % 50 == 36).then(10**9).otherwise("when")
        )
    rows.drop("label").write_csv("events.csv")
    late.reverse().write_ndjson("labels.jsonl")
    return rows.drop("id"), EngineSettings(
        labels=LabelSettings(id="ref", label="said", time="when")
    )


def test_two_files_are_joined_in_the_order_of_time(small_batches):
    small_batches()
    rows, settings = two_files()
    joined = replay(
        "events.csv", settings, labels="labels.jsonl", time="t", predictions="a.parquet"
    )
    simulated = replay(rows, delay="1830s", time="t", predictions="b.parquet")
    assert written("a.parquet").equals(written("b.parquet"))
    assert joined.scores.to_dict() == simulated.scores.to_dict()


@pytest.mark.parametrize(("wait", "hinted"), [("10m", True), ("1h", False)])
def test_labels_that_miss_their_events_get_a_hint(wait, hinted):
    _, settings = two_files()
    settings = replace(settings, labels=replace(settings.labels, wait=wait, default="a"))
    result = replay("events.csv", settings, labels="labels.jsonl", time="t")
    assert ("labels.wait is long enough" in " ".join(result.hints)) == hinted


def test_a_stray_time_among_the_labels_holds_up_no_other(small_batches):
    small_batches()
    _, settings = two_files(strays=True)
    result = replay("events.csv", settings, labels="labels.jsonl", time="t")
    assert (result.scores.labels, result.rejected) == (588, 12)
    assert result.scores.scored > 550


def test_spells_are_left_out_of_the_figures_and_of_the_lessons():
    _, settings = two_files()
    options = {"labels": "labels.jsonl", "time": "t"}
    assert replay("events.csv", settings, score_from=6000, **options).scores.labels == 500
    skipping = replay("events.csv", settings, skip_labels=(6000, "1970-01-01 02:00"), **options)
    assert skipping.summary.observations == 580
    silent = replace(settings, labels=replace(settings.labels, default="silent", wait="1h"))
    skipping = replay("events.csv", silent, skip_labels=(6000, 7200), **options)
    assert "silent" not in skipping.summary.classes


def test_events_that_are_far_out_of_order_are_not_joined():
    _, settings = two_files()
    settings = replace(settings, labels=replace(settings.labels, wait="1h"))
    with pytest.raises(UserError, match="sort them, oldest first"):
        replay(pl.read_csv("events.csv").reverse(), settings, labels="labels.jsonl", time="t")


@pytest.mark.parametrize("names", [{"id": "ref", "value": "a"}, {"value": "a"}])
def test_a_file_of_labels_among_the_events_gets_a_pointer(names):
    two_files()
    settings = EngineSettings(labels=LabelSettings(default="ok", **names))
    with pytest.raises(UserError, match="give them as --labels FILE"):
        replay(["events.csv", "labels.jsonl"], settings)


def test_labels_may_come_in_a_later_file():
    frame = labelled(50).with_row_index("id")
    frame.drop("label").write_csv("events.csv")
    frame["id", "label"].write_csv("labels.csv")
    result = replay(["events.csv", "labels.csv"], drift=False)
    assert (result.events, result.summary.observations, result.rejected) == (50, 50, 0)
    assert "No prediction was scored" in str(result)


def test_evicted_events_and_skipped_records_are_told(small_batches):
    small_batches()
    lines = [json.dumps({"id": n, "x": n}) for n in range(900)]
    Path("rows.jsonl").write_text("\n".join([*lines, "[]", '{"id": 899, "label": "a"}']))
    settings = EngineSettings(limits=Limits(waiting_bytes=20_000))
    skipped, evicted = replay("rows.jsonl", settings, drift=False).remarks.notes
    assert skipped.endswith("skipped: 1")
    assert "limits.waiting_bytes" in evicted


def test_odd_times_are_named():
    rows = [{"t": t, "x": 1, "label": "a"} for t in (5, 9, "soon", 7, None)]
    remarks = replay(rows, time="t", delay="1s", drift=False).remarks
    assert [bad.line for bad in remarks.first_bad] == [3]
    assert "not in order of 't'" in remarks.notes[0]
    with pytest.raises(UserError, match=r"--time: 't' must hold .* 2026-03-01"):
        replay([{"t": "01/02/2024", "label": "a"}], time="t", drift=False)
