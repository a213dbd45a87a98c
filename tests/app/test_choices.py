"""What the page shows belongs to the visitor's latest choices, or says that it does not."""

import polars as pl
import pytest
import xlsxwriter
from playwright.sync_api import expect

from stream_nb import load
from tests.broker.topics import wait_for

WHOLE = "matrix => matrix.parentNode.scrollWidth <= matrix.parentNode.clientWidth"


def test_an_outcome_is_marked_as_old_while_its_choices_differ(visitor, iris):
    old = visitor.page.locator(".old:visible")
    visitor.open(iris)
    visitor.evaluate()
    expect(old).to_have_count(0)
    visitor.field("Model").select_option("adaptive")
    expect(old).to_contain_text("Press Evaluate")
    expect(visitor.page.locator(".summary")).to_contain_text("Plain Naive Bayes")
    visitor.field("Model").select_option("plain")
    expect(old).to_have_count(0)
    visitor.go("Columns")
    visitor.leave_out("soil")
    visitor.go("Results")
    expect(old).to_have_count(1)
    visitor.evaluate()
    expect(old).to_have_count(0)

    visitor.go("Predict")
    expect(visitor.page.locator(".prediction")).to_be_visible()
    expect(old).to_have_count(0)
    visitor.field("petal_width").fill("2.5")
    expect(old).to_contain_text("Press Predict")
    visitor.press("Predict")
    expect(old).to_have_count(0)


def test_choices_outlast_reading_again_but_not_the_file(visitor, iris):
    def use(column):
        return visitor.page.get_by_role("checkbox", name=column, exact=True)

    visitor.open(iris, label="soil")
    visitor.leave_out("sepal_width")
    visitor.kind("petal_width").select_option(label="Ranges")
    visitor.page.get_by_label("Edges of petal_width").fill("1, 2")
    visitor.field("Method").select_option(label="Replay in order")
    visitor.field("Label delay").fill("7")
    visitor.page.locator("summary:visible").click()
    visitor.field("Encoding").fill("no such thing")
    visitor.press("Read again")
    expect(visitor.problem).to_contain_text("“Encoding”")
    visitor.field("Encoding").fill("")
    visitor.press("Read again")
    expect(visitor.field("Label")).to_have_value("4")
    expect(use("sepal_width")).not_to_be_checked()

    visitor.field("Lines to skip").fill("1")
    visitor.field("Column names").fill("a,b,c,d,e,f,g")
    visitor.press("Read again")
    expect(visitor.page.get_by_label("Edges of d")).to_have_value("1, 2")
    expect(visitor.field("Label delay")).to_have_value("7")
    visitor.evaluate("Replay in order")
    expect(visitor.page.locator(".summary")).to_contain_text("“e” in iris.csv. Left out: b.")

    visitor.upload(iris)
    expect(use("sepal_width")).to_be_checked()
    expect(visitor.field("Label")).to_have_value("6")


def test_a_missing_header_points_to_its_control(visitor, iris, tmp_path):
    header, *rows = iris.read_text().splitlines(keepends=True)
    (path := tmp_path / "bare.csv").write_text("".join(rows))
    visitor.upload(path)
    expect(visitor.problem).to_contain_text("not a header; name the columns with “Column names”")
    visitor.field("Column names").fill(header.strip())
    visitor.press("Read again")
    visitor.evaluate()
    assert [row[1] for row in visitor.table("Classes")] == ["50"] * 3


@pytest.mark.parametrize("columns", [3, 7])
def test_a_workbooks_title_of_three_cells_is_not_its_header(visitor, iris, tmp_path, columns):
    frame = pl.read_csv(iris)[:, -columns:].with_columns(pl.col(pl.Boolean).cast(pl.Int8))
    with xlsxwriter.Workbook(path := tmp_path / "survey.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([("Survey", "Spring", "Draft"), frame.columns, *frame.rows()]):
            sheet.write_row(at, 0, row)
    visitor.open(path)
    if columns == 3:  # Such a title looks just like a header.
        visitor.evaluate()
        expect(visitor.page.locator("#results .warning:visible")).to_contain_text("Lines to skip")
        visitor.page.locator("summary:visible").click()
        visitor.field("Lines to skip").fill("1")
        visitor.press("Read again")
        expect(visitor.kind("soil")).to_be_visible()
    visitor.evaluate()
    expect(visitor.page.locator(".summary")).to_contain_text("predicts “species”")
    expect(visitor.page.locator("#results .good")).to_be_visible()


def test_a_sample_wins_over_an_upload_that_began_before_it(visitor, iris):
    page, held = visitor.page, []
    page.route("**/upload/**", lambda route: held.append(route))
    visitor.upload(iris)
    wait_for(lambda: page.evaluate("true") and held)
    visitor.press("Phishing")
    page.get_by_role("heading", name="phishing").wait_for()
    with page.expect_request_finished():
        held[0].continue_()
    visitor.evaluate()
    expect(page.locator(".summary")).to_contain_text("in phishing")
    page.unroute("**/upload/**")
    visitor.open(iris)


def test_the_downloads_say_what_was_run(visitor, iris, tmp_path):
    visitor.open(iris)
    visitor.leave_out("soil", "shaded")
    visitor.evaluate()
    report = visitor.download("Download the report", tmp_path)
    assert report.name == "iris-species-plain.html"
    assert "predicts “species” in iris.csv. Left out: soil, shaded." in report.read_text()
    model = visitor.download("Download the model", tmp_path)
    assert (model.name, len(load(model).summary().features)) == ("iris-species-plain.nb", 4)


@pytest.mark.parametrize("width", [360, 1280])
def test_seven_classes_fit_in_the_confusion_matrix(visit, app, width, tmp_path):
    visitor = visit(app, width=width)
    visitor.press("Image segments")
    visitor.evaluate()
    assert visitor.page.locator(".matrix").evaluate(WHOLE)
    visitor.page.set_content(visitor.download("Download the report", tmp_path).read_text())
    assert visitor.page.locator(".matrix").evaluate(WHOLE)


def test_on_a_phone_the_columns_come_before_evaluate(visit, app, iris):
    visitor = visit(app, width=360)
    visitor.open(iris)
    visitor.leave_out("soil")
    row = visitor.page.locator(".column", has_text="soil")
    expect(row.get_by_text("Left out")).to_be_visible()
    button = visitor.page.get_by_role("button", name="Evaluate")
    assert row.bounding_box()["y"] < button.bounding_box()["y"]


def test_a_hint_names_no_setting(visitor, tmp_path):
    pl.DataFrame({"x": [n % 7 for n in range(99)], "label": ["ok", "OK.", "no"] * 33}).write_csv(
        path := tmp_path / "spellings.csv"
    )
    visitor.open(path)
    visitor.evaluate("Replay in order")
    expect(visitor.card("Worth checking")).to_contain_text("two classes")
    assert "events." not in visitor.card("Worth checking").text_content()
