import json
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from pytest import approx
from river import metrics
from river.evaluate import progressive_val_score

from stream_nb import OnlineNaiveBayes
from stream_nb.engine import EngineSettings, LabelSettings
from stream_nb.errors import UserError
from stream_nb.replay import replay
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
    events = [
        {"id": "a", "t": 0, "x": 1},
        {"id": "b", "t": 1, "x": 9},
        {"id": "b", "label": "fraud"},
        {"id": "c", "t": 20, "x": 1},
        {"id": "a", "label": "fraud"},
    ]
    result = replay(events, settings, time="t", drift=False)
    assert {name: own.count for name, own in result.summary.classes.items()} == {
        "fraud": 1,
        "ok": 2,
    }
    (late,) = result.remarks.first_bad
    assert (late.place, "no event 'a'" in late.message) == ("the events, row 5", True)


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
