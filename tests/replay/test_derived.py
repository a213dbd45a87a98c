"""docs/derived.md: each way to run a model derives the same values, or says that it cannot."""

import json
import random
from pathlib import Path

import polars as pl
import pytest

from consumers.http.saved_model import SavedModelServer
from stream_nb import load
from stream_nb.app.model import Model
from stream_nb.model.saved import SavedModels
from stream_nb.replay import evaluate, predict, replay
from stream_nb.settings.service import Settings

DERIVED = {
    "n": {"of": "count", "by": "card", "over": "1h"},
    "spent": {"of": "sum", "field": "x", "by": "card", "over": "2h"},
    "hour": {"of": "hour"},
}
CHOICES = {"time": "t", "ignore": "card", "derived": DERIVED}
BY_HAND = {"ignore": ["t", "card"], "categorical": "hour"}
ROWS = [
    {"id": n, "t": 200 * n, "card": draw.randrange(9), "x": draw.randrange(50), "label": label}
    for draw in [random.Random(0)]
    for n, label in enumerate(draw.choices("ab", k=600))
]


def by_hand(rows):
    def window(row, hours):
        same = (each for each in rows if each["card"] == row["card"])
        return [each["x"] for each in same if 0 <= row["t"] - each["t"] < 3600 * hours]

    return [
        row | {"n": len(window(row, 1)), "spent": sum(window(row, 2)), "hour": hour}
        for row in rows
        for hour in [row["t"] // 3600 % 24]
    ]


def predicted(model, rows):
    notes = predict(model, rows, "said.jsonl", json=True).remarks.notes
    lines = map(json.loads, Path("said.jsonl").read_text().splitlines())
    return [line["probabilities"]["a"] for line in lines], " ".join(notes)


@pytest.fixture
def model():
    replay(ROWS[:400], **CHOICES).saved.save("derived.model")
    return "derived.model"


@pytest.fixture
def plain():
    return replay(by_hand(ROWS[:400]), **BY_HAND).saved


@pytest.mark.parametrize(("run", "more"), [(replay, {}), (replay, {"delay": 30}), (evaluate, {})])
def test_scores_are_those_of_values_computed_by_hand(run, more, small_batches):
    small_batches()
    pl.DataFrame(ROWS).write_csv("rows.csv")
    found, expected = run("rows.csv", **CHOICES, **more), run(by_hand(ROWS), **BY_HAND, **more)
    assert found.scores.log_loss == pytest.approx(expected.scores.log_loss, rel=1e-9)


def test_later_rows_go_on_from_the_saved_windows(model, plain):
    said, notes = predicted(model, ROWS[400:])
    assert said == pytest.approx(predicted(plain, by_hand(ROWS)[400:])[0])
    assert "go on from those that were saved" in notes


def test_earlier_rows_have_only_each_other(model, plain):
    said, notes = predicted(model, ROWS[100:200])
    assert said == pytest.approx(predicted(plain, by_hand(ROWS[100:200]))[0])
    assert "begin empty" in notes


def test_a_labelled_repeat_in_a_file_does_not_count(model):
    event, repeat = ROWS[400] | {"label": None}, ROWS[400] | {"t": ROWS[400]["t"] + 9}
    after = [ROWS[401] | {"card": event["card"]}]
    assert (
        predicted(model, [event, repeat, *after])[0][2] == predicted(model, [event, *after])[0][1]
    )


def test_rows_out_of_order_are_counted_in_a_note(model):
    assert "order of time: 2" in predicted(model, [*ROWS[400:], *ROWS[:2]])[1]


def test_serve_derives_the_hour_and_names_the_windows_that_it_lacks(model, plain):
    engine = SavedModelServer(Path(model), SavedModels.load, Settings()).engine
    whole = by_hand(ROWS)[400]
    outcome = engine.predict(engine.decoder.from_dicts([ROWS[400], whole | {"hour": None}]))
    assert outcome.missing == [["n", "spent"], None]
    expected = predicted(plain, [whole | {"n": None, "spent": None}, whole])[0]
    assert outcome.probabilities[:, outcome.classes.index("a")] == pytest.approx(expected)


def test_a_classifier_and_the_app_take_the_values_from_the_event(model, plain):
    with pytest.warns(UserWarning, match="give n, spent, hour in each event"):
        classifier = load(model)
    event, shown = by_hand(ROWS)[400], Model("saved", SavedModels.load(model))
    [expected], _ = predicted(plain, [event])
    assert classifier.predict_proba_one(event)["a"] == pytest.approx(expected)
    typed = {name: str(event[name]) for name in shown.fields}
    assert shown.classifier.predict_proba_one(typed)["a"] == pytest.approx(expected)
    assert "[derived.spent]" in shown.config()
