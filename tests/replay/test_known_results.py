"""Public data and small cases whose right answers are known."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

from stream_nb.replay import ReadOptions, evaluate, replay
from tests.model.cases import CASES


def test_electricity_is_beaten_by_repeating_the_last_label(command, shared_data):
    ran = command("replay", shared_data / "elec2.csv", "--label", "class", "--compare", "adaptive")
    assert "Accuracy 73.3%" in ran.out
    assert "12.0 points behind repeating the last label" in ran.out
    assert "give --ignore date" in ran.out
    assert float(ran.out.split("\nadaptive")[1].split("%")[0]) > 90


def test_flights_with_late_labels(command, shared_data):
    flights = shared_data / "airlines_2008_delayed_labels.arff"
    result = command(
        "replay",
        flights,
        "--label",
        "ValueToPredict",
        "--id",
        "instanceId",
        "--ignore",
        "timeStamp",
        "--json",
    )
    figures, lines = result.json, flights.read_text().split("@data\n")[1].splitlines()
    before_any_label = next(at for at, line in enumerate(lines) if ",?," not in line)
    assert (figures["events"], figures["labels"], figures["rejected"]) == (7541, 7541, 0)
    assert figures["scored"] == 7541 - before_any_label


def test_titanic_split_with_binned_age_and_fare(command, shared_data):
    figures = command(
        *("evaluate", shared_data / "titanic_raw.csv", "--label", "survived", "--holdout", 0.2),
        *("--include", "Pclass,Sex,Age,SibSp,Parch,Fare,Embarked", "--categorical", "Pclass"),
        *("--bins", "Age=12,20,40", "--bins", "Fare=8,15,31", "--save", "model", "--json"),
    ).json
    (_, false_alarms), (missed, found) = counts = figures["confusion"]["counts"]
    assert np.sum(counts, axis=1).tolist() == [110, 69]
    assert 0.72 < figures["accuracy"] < 0.86
    assert figures["classes"]["1"]["precision"] == found / (found + false_alarms)
    assert figures["classes"]["1"]["recall"] == found / (found + missed)
    learned = command("inspect", "model", "--json").json
    assert learned["observations"] == 891 - 179
    assert "12 to 20" in learned["classes"]["1"]["features"]["Age"]["categories"]


def test_files_as_they_were_published(shared_data):
    bank = replay(shared_data / "bank-additional-full.csv", label="y", drift=False)
    assert (bank.events, round(bank.accuracy, 2)) == (41_188, 0.73)
    headless = ReadOptions(columns="label,text")
    spam = replay(shared_data / "SMSSpamCollection", reading=headless, text="text", drift=False)
    assert (spam.events, spam.rejected) == (5574, 0)
    assert spam.accuracy > 0.98


def four_gaussians(count):
    means = np.array([(2, 5), (200, 300), (150, -100), (50, 500)])
    deviations = np.array([(10, 50), (20, 30), (10, 20), (40, 10)])
    random = np.random.default_rng(0)
    label = random.integers(4, size=count)
    x, y = random.normal(means[label], deviations[label]).T
    return pl.DataFrame({"x": x, "y": y, "label": label})


def test_four_gaussians():
    assert replay(four_gaussians(10_000), drift=False).accuracy >= 0.999
    folds = evaluate(four_gaussians(100_000), folds=10).performance.folds
    assert len(folds) == 10
    assert min(folds) >= 0.999


@pytest.mark.parametrize("case", CASES)
def test_model_case(case):
    lessons = [*case["learn"], *([case["rejected"]] if "rejected" in case else [])]
    events = [features | {"label": label} for features, label in lessons]
    events += [case.get("same_as", case["ask"]), case["ask"]]
    # A replay needs a label somewhere. This one comes after the questions.
    Path("case.jsonl").write_text("\n".join(map(json.dumps, [*events, {"label": "last"}])))
    result = replay("case.jsonl", predictions="out.jsonl", drift=False, **case.get("settings", {}))
    *_, other, answer, _ = map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines())

    probabilities = answer["probabilities"]
    assert sum(probabilities.values()) == approx(1 if case["learn"] else 0)
    assert probabilities == approx(case.get("probabilities", other["probabilities"]))
    assert answer["prediction"] == case.get("predict", answer["prediction"])
    assert len(probabilities) == case.get("classes", len(probabilities))
    assert result.summary.observations == len(case["learn"]) + 1
    assert result.rejected == ("rejected" in case)
    for bad in result.remarks.first_bad:
        assert bad.line == len(lessons)
        assert any(repr(field) in bad.message for field in case["rejected"][0])
