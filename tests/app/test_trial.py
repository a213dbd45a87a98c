"""Try a file. Every figure is checked against the command line's."""

import gzip
import json
import re

import polars as pl
import psutil
import pytest
from playwright.sync_api import expect

from tests.broker.topics import wait_for


def percent(share):
    return f"{share:.1%}"


def assert_same(visitor, shown, figures):
    baselines = figures["baselines"]
    in_order = [baselines["repeat"]] if figures["method"] == "replay" else []
    assert shown == list(map(percent, (figures["accuracy"], baselines["majority"], *in_order)))
    assert f"{figures['log_loss']:.3f}" in visitor.table("Scores")[0]
    assert visitor.table("Classes") == [
        [name, f"{own['support']:,}", *(percent(own[key]) for key in ("precision", "recall", "f1"))]
        for name, own in figures["classes"].items()
    ]
    assert visitor.table("Confusion matrix") == [
        [name, *(f"{count:,}" for count in row)]
        for name, row in zip(*figures["confusion"].values(), strict=True)
    ]


def kind(visitor, column):
    return visitor.kind(column).locator("option:checked").text_content()


def test_iris_by_each_method(visitor, iris, command, tmp_path):
    visitor.open(iris)
    kinds = [kind(visitor, column) for column in ("petal_width", "soil", "shaded")]
    assert kinds == ["Number", "Category", "Category"]
    visitor.go("Rows")
    assert visitor.table("The first rows")[0] == iris.read_text().splitlines()[1].split(",")

    flags = iris, "--label", "species", "--json"
    assert_same(visitor, visitor.evaluate(), command("evaluate", *flags))

    visitor.field("Method").select_option(label="Train/test split")
    visitor.field("Share to test on").fill("0.4")
    shown = visitor.evaluate("Train/test split")
    assert_same(visitor, shown, command("evaluate", *flags, "--holdout", 0.4))

    visitor.field("Model").select_option("adaptive")
    visitor.field("Method").select_option(label="Replay in order")
    visitor.field("Label delay").fill("5")
    shown = visitor.evaluate("Replay in order")
    assert_same(visitor, shown, command("replay", *flags, "--model", "adaptive", "--delay", 5))
    expect(visitor.card("Learning curve").locator("polyline")).to_have_count(3)
    assert shown[0] in visitor.download("Download the report", tmp_path).read_text()


def test_raw_titanic_with_features_chosen(visitor, shared_data, command):
    titanic = shared_data / "titanic_raw.csv"
    visitor.open(titanic, label="Survived")
    expect(visitor.page.locator(".hint").first).to_contain_text("'PassengerId' only counts upward")
    flags = titanic, "--label", "Survived", "--json"
    assert_same(visitor, visitor.evaluate("Replay in order"), command("replay", *flags))
    expect(visitor.card("Worth checking")).to_contain_text("untick it under Columns")

    visitor.go("Columns")
    visitor.leave_out("Ticket", "Cabin")
    kinds = {"PassengerId": "Event id", "Pclass": "Category", "Name": "Text", "Parch": "Count"}
    for column, chosen in (kinds | {"SibSp": "Count", "Age": "Ranges"}).items():
        visitor.kind(column).select_option(label=chosen)
    visitor.page.get_by_label("Edges of Age").fill("12, 60")
    flags += "--ignore", "Ticket,Cabin", "--id", "PassengerId", "--categorical", "Pclass"
    flags += "--text", "Name", "--counts", "SibSp,Parch", "--bins", "Age=12,60"
    assert_same(visitor, visitor.evaluate(), command("evaluate", *flags))


def test_the_semicolon_bank_file(visitor, shared_data, command):
    bank = shared_data / "bank-additional-full.csv"
    visitor.open(bank)
    assert [kind(visitor, "job"), kind(visitor, "emp.var.rate")] == ["Category", "Number"]
    shown = visitor.evaluate("Replay in order")
    assert_same(visitor, shown, command("replay", bank, "--label", "y", "--json"))
    expect(visitor.page.locator("#results .warning:visible")).to_contain_text("behind guessing")


def test_each_sample(visitor):
    for name, file in (("Image segments", "segment"), ("Phishing", "phishing"), ("Shuttle",) * 2):
        visitor.press(name)
        visitor.page.get_by_role("heading", name=file).wait_for()
        visitor.evaluate("Train/test split")
        expect(visitor.page.locator("#results .good")).to_contain_text("points ahead")


def test_other_formats_give_the_same_figures(visitor, iris, tmp_path):
    frame = pl.read_csv(iris)
    frame.write_parquet(tmp_path / "iris.parquet")
    frame.write_excel(tmp_path / "iris.xlsx")
    nested = ({"plant": row, "label": row.pop("species")} for row in frame.to_dicts())
    lines = "\n".join(map(json.dumps, nested))
    (tmp_path / "iris.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    scores = []
    for path in (iris, *sorted(tmp_path.iterdir())):
        visitor.open(path)
        visitor.leave_out("plant.soil" if "jsonl" in path.name else "soil")
        visitor.evaluate()
        scores.append(visitor.table("Scores"))
    assert scores[1:] == scores[:1] * 3


def test_reading_options_mend_one_file_and_not_the_next(visitor, iris, tmp_path):
    (path := tmp_path / "sans titre.csv").write_bytes("1,5;café\n2,5;thé\n".encode("cp1252") * 20)
    visitor.upload(path)
    expect(visitor.problem).to_contain_text("“Column names”")
    visitor.field("Column names").fill("size,drink")
    visitor.press("Read again")
    assert visitor.evaluate()[0] == "100.0%"
    assert [row[:2] for row in visitor.table("Classes")] == [["café", "20"], ["thé", "20"]]

    visitor.open(iris)
    expect(visitor.kind("soil")).to_be_visible()
    expect(visitor.field("Column names")).to_have_value("")


def test_a_bad_file_is_named_with_its_cause(visitor, app, tmp_path):
    files = {
        "empty.csv": (b"", "there are no rows"),
        "header.csv": (b"a,b\n", "there are no rows"),
        "twice.csv": (b"a,a,b\n1,2,3\n", "2 columns are named 'a'"),
        "single.csv": (b"a\n1\n2\n", "one column"),
        "broken.jsonl": (b'{"a": \n', "JSON"),
        "cut.csv.gz": (gzip.compress(b"a,b\n1,2\n" * 99)[:20], "damaged or cut short"),
        "picture.xlsx": (b"\x89PNG\r\n\x1a\n\0\0", "workbook cannot be read"),
    }
    for name, (content, cause) in files.items():
        (tmp_path / name).write_bytes(content)
        visitor.upload(tmp_path / name)
        expect(visitor.problem).to_contain_text(re.compile(f"^{name}"))
        message = visitor.problem.text_content()
        assert cause in message
        assert str(app.temporary) not in message


def test_a_bad_choice_is_named_and_can_be_mended(visitor, tmp_path):
    rows = (f"{n},{n * 0.37},{n % 2},{'ab'[n % 2]}\n" for n in range(1500))
    (path := tmp_path / "rows.csv").write_text("id,price,x,label\n" + "".join(rows))

    def refusal():
        assert visitor.evaluate() == []
        message = visitor.problem.text_content()
        visitor.go("Columns")
        return message

    visitor.open(path, label="price")
    assert "the label must be a class" in refusal()
    visitor.field("Label").select_option(label="label")
    visitor.field("Folds").fill("2000")
    assert "“Folds” 2000 needs as many labelled rows" in refusal()
    visitor.field("Folds").fill("2")
    visitor.kind("price").select_option(label="Ranges")
    assert "The ranges of 'price' need edges" in refusal()
    visitor.kind("price").select_option(label="Event id")
    assert "Only one column can be the event id" in refusal()
    visitor.leave_out("price", "x")
    assert "No feature is left" in refusal()
    visitor.kind("id").select_option("auto")
    assert len(visitor.evaluate()) == 2
    visitor.go("Model")
    assert visitor.table("Features") == [["id", "gaussian", "0.0%"]]


def test_a_long_run_shows_progress_blocks_nobody_and_stops(visit, app, iris, tmp_path):
    header, *rows = iris.read_text().splitlines(keepends=True)
    (path := tmp_path / "long.csv").write_text(header + "".join(rows) * 1000)
    busy, other = visit(app), visit(app)
    busy.open(path)
    busy.field("Folds").fill("100000")
    busy.press("Evaluate")
    expect(busy.page.locator(".working")).to_contain_text("Evaluating: 150,000 rows")

    other.open(iris)
    assert len(other.evaluate()) == 2
    expect(busy.page.get_by_role("progressbar", name="Evaluating")).to_be_visible()
    busy.press("Stop")
    expect(busy.page.get_by_role("status")).to_have_text("Evaluating was stopped.")
    wait_for(lambda: psutil.Process(app.process.pid).cpu_percent(0.5) < 3)


@pytest.mark.parametrize("width", [360, 1280])
def test_every_page_fits_the_window(visit, app, iris, width):
    visitor = visit(app, width=width)
    visitor.open(iris)
    visitor.evaluate("Replay in order")
    pages = {"Results": ".tiles", "Columns": ".column", "Rows": "table", "Model": ".plot"}
    for name, content in (pages | {"Predict": ".reasons"}).items():
        visitor.go(name)
        visitor.page.locator(f"{content}:visible").first.wait_for()
        assert visitor.fits(), name
