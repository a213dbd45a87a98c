"""Whatever the events come in, the result is the same."""

import json
from itertools import pairwise
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from stream_nb import load
from stream_nb.errors import UserError
from stream_nb.replay import ReadOptions, predict, replay
from tests.replay.conftest import labelled

FRAME = labelled(300).with_columns(
    pl.col("x", "y").round(4),
    colour=pl.when(pl.col("x") < 2).then("colour"),
    large=pl.col("y") > 0,
)


def figures(data, **options):
    return replay(data, drift=False, **options).scores.to_dict()


def excel(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([FRAME.columns, *FRAME.rows()]):
            sheet.write_row(number, 0, row)


def arff(path):
    head = "".join(f"@attribute {name} string\n" for name in FRAME.columns)
    rows = FRAME.write_csv(include_header=False, null_value="?")
    Path(path).write_text(f"@relation r\n{head}@data\n{rows}")


FILES = {
    "rows.csv": FRAME.write_csv,
    "german.csv": lambda path: FRAME.write_csv(path, separator=";", decimal_comma=True),
    "rows.tsv": lambda path: FRAME.write_csv(path, separator="\t"),
    "rows.jsonl": FRAME.write_ndjson,
    "rows.json": FRAME.write_json,
    "rows.parquet": FRAME.write_parquet,
    "rows.xlsx": excel,
    "rows.arff": arff,
}


@pytest.mark.parametrize("name", FILES)
def test_every_format(name, small_batches):
    expected = figures(FRAME)
    small_batches()
    FILES[name](name)
    assert figures(name) == figures(Path(name), predictions="out.csv") == expected


def test_frames_dicts_and_several_files():
    def one_dict_over_and_over(event):
        for row in FRAME.iter_rows(named=True):
            event.update(row)
            yield event

    FRAME[:100].write_csv("1.csv")
    FRAME[100:].write_ndjson("2.jsonl")
    pandas = pd.DataFrame(FRAME.to_dict(as_series=False))
    forms = (
        ["1.csv", "2.jsonl"],
        FRAME.lazy(),
        pandas,
        pandas.convert_dtypes().astype({"label": "category"}),
        FRAME.to_dicts(),
        one_dict_over_and_over({}),
    )
    assert [figures(form) for form in forms] == [figures(FRAME)] * len(forms)


def test_a_column_may_turn_from_integers_to_decimals_and_words(small_batches):
    small_batches()
    values = [*range(900), 2.5, "NA", "many", "12e456", *range(900)]
    rows = [{"x": value, "label": "ab"[n % 3 == 0]} for n, value in enumerate(values)]
    Path("rows.csv").write_text("x,label\n" + "".join("{x},{label}\n".format(**r) for r in rows))
    assert figures("rows.csv") == figures(rows)


def test_a_later_file_without_the_label_is_named():
    FRAME.write_csv("1.csv")
    FRAME.rename({"label": "class"}).write_csv("2.csv")
    with pytest.raises(UserError, match=r"2\.csv: there is no column 'label'"):
        replay(["1.csv", "2.csv"], drift=False)


def test_any_name_is_a_column():
    Path("rows.csv").write_text("*,^a.*$,prediction,label\n1,x,1,a\nNA,y,2,b\n")
    result = replay("rows.csv", predictions="out.csv", drift=False)
    assert len(result.summary.features) == 3
    assert Path("out.csv").read_text().startswith("*_,^a.*$_,prediction,label,prediction_,")


def test_bad_rows_of_the_reader_and_the_engine_come_in_order():
    Path("rows.csv").write_text("n,label\n1,a\n-2,a\n3\n\n4,b\n-5,b\n")
    result = replay("rows.csv", counts="n", drift=False)
    assert (result.events, [bad.line for bad in result.remarks.first_bad]) == (2, [3, 4, 7])


def test_many_classes_make_batches_small():
    steps = []
    replay(pl.DataFrame({"label": range(20_000)}) % 999, progress=steps.append, drift=False)
    assert max(later.rows - step.rows for step, later in pairwise(steps)) < 3000


def test_progress_reaches_the_end_and_can_stop_a_run(small_batches):
    small_batches()
    FRAME.write_csv("rows.csv")
    steps = []
    result = replay("rows.csv", progress=steps.append, drift=False)
    assert 0 < steps[0].fraction < 1
    assert steps[-1] == (300, 1, result.accuracy)
    with pytest.raises(ZeroDivisionError):
        replay("rows.csv", progress=lambda _: 1 / 0, predictions="out.csv", drift=False)
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]


@pytest.mark.parametrize("model", ["plain", "adaptive"])
def test_predict_equals_the_library(model):
    replay(FRAME, model=model, drift=False).save("model")
    new = labelled(40, seed=1).drop("label").rename({"colour": "Colour "})
    events, remarks = predict("model", new, "out.parquet")
    written, expected = pl.read_parquet("out.parquet"), new.rename({"Colour ": "colour"})
    assert written["prediction"].to_list() == load("model").predict(expected).tolist()
    probabilities = written.select("^probability_.*$").to_numpy()
    assert probabilities == pytest.approx(load("model").predict_proba(expected))
    assert (events, remarks.notes) == (
        40,
        ["no row has a value for these features of the model: large"],
    )


def test_predict_keeps_a_rejected_row_in_its_place():
    saved = replay(FRAME, drift=False).saved
    predict(saved, [{"x": 1e200}, {"x": -3, "more": {"n": 1}}], "out.jsonl")
    bad, good = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert (bad["prediction"], good["prediction"], good["more"]) == (None, "ham", {"n": 1})
    with pytest.raises(UserError, match="none of the model's features"):
        predict(saved, [{"other": 1}], "out.jsonl")


@pytest.mark.parametrize("batches", ["whole", "small"])
def test_predict_answers_every_row_of_a_table(batches, small_batches):
    if batches == "small":
        small_batches()
    rows = ["unknown,red", "1,red,extra", "-3,blue", "7", *["2,green"] * 600, *["4"] * 2000, '"5']
    Path("new.csv").write_text("\n".join(["x,colour", *rows]))
    events, remarks = predict(
        replay(FRAME, drift=False).saved,
        "new.csv",
        "out.csv",
        reading=ReadOptions(skip_lines=0, separator=","),
    )
    written = pl.read_csv("out.csv", infer_schema=False)
    assert (events, remarks.bad, written.height) == (602, 2003, len(rows))
    assert written["x"].to_list() == [row.split(",")[0] for row in rows]
    assert (written["prediction"].is_null() == written["error"].is_not_null()).all()
    assert written.row(1) == ("1", "red,extra", None, None, None, "3 fields where the header has 2")
    assert written["error"][-1] == "a quote is not closed"


def test_predict_answers_every_line_of_json():
    lines = ['{"x": 1}', "{broken", '[{"x": 1e200}, {"x": NaN, "error": 0}]', "{}"]
    Path("new.jsonl").write_text("\n".join(lines))
    predict(replay(FRAME, drift=False).saved, "new.jsonl", "out.jsonl")
    rows = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert [row["prediction"] is None for row in rows] == [False, True, True, False, False]
    assert "not valid JSON" in rows[1]["error_"]
    assert "beyond 1e100" in rows[2]["error_"]
    assert (rows[3]["x"], rows[3]["error"]) == (None, 0)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_explanations_are_written(name):
    def last_explanation():
        if name.endswith("csv"):
            return json.loads(pl.read_csv(name)["explanation"][-1])
        return json.loads(Path(name).read_text().splitlines()[-1])["explanation"]

    replay(FRAME, explain=2, predictions=name, drift=False).save("model")
    assert len(last_explanation()["contributions"]) == 2
    predict("model", [{"x": 1e200}, {"x": -3, "y": 1, "large": True}], name)
    why = load("model").explain_one({"x": -3, "y": 1, "large": True})
    assert last_explanation()["against"] == why.runner_up
    weightiest = dict(list(why.contributions.items())[:2])
    assert last_explanation()["contributions"] == pytest.approx(weightiest)


@pytest.mark.parametrize(
    ("data", "choices", "message"),
    [
        ([], {}, "there are no events"),
        (5, {}, "give paths, a frame or an iterable"),
        ([1, 2], {}, "an event is a dict"),
        ([{"a": {"y": 1}, "b": 2}], {}, "give --label one of: a.y, b"),
        ([{"label": n} for n in range(1500)], {}, "more than 1,000 different values"),
        (FRAME, {"lable": "x"}, "did you mean label"),
        (FRAME, {"model": "deep"}, "'deep'"),
        (FRAME, {"bins": {"x": [2, 1]}}, "rising order"),
    ],
)
def test_refusals(data, choices, message):
    with pytest.raises(UserError, match=message):
        replay(data, drift=False, **choices)
