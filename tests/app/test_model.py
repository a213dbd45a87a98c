"""Read the model, predict with it, and take it away."""

import polars as pl
import pytest
from playwright.sync_api import expect

from stream_nb import EventSettings, OnlineNaiveBayes, load
from stream_nb.settings.loading import load_settings


def bars(visitor, title):
    texts = visitor.card(title).locator(".shares span").all_text_contents()
    return dict(zip(texts[::2], texts[1::2], strict=True))


def test_the_model_is_numpys(visitor, iris):
    visitor.open(iris)
    visitor.evaluate()
    visitor.page.get_by_role("link", name="Read the model").click()
    classes = pl.read_csv(iris).partition_by("species")
    assert visitor.table("Classes and their priors") == [
        [rows["species"][0], "50", "33.3%"] for rows in classes
    ]
    spreads = visitor.table("Means ± standard deviations")
    assert len(spreads) == 4
    for feature, *cells in spreads:
        for cell, rows in zip(cells, classes, strict=True):
            values = rows[feature].to_numpy()
            shown = list(map(float, cell.split(" ± ")))
            assert shown == pytest.approx([values.mean(), values.std()], rel=1e-3)
    shares = [f"{rows['shaded'].mean():.1%}" for rows in classes]
    assert ["true", *shares] in visitor.table("shaded: share within each class")
    expect(visitor.card("petal_width").locator("polyline")).to_have_count(3)


def test_predictions_and_downloads_are_the_command_lines(visitor, iris, command, tmp_path):
    visitor.open(iris)
    visitor.leave_out("sepal_width")
    visitor.kind("petal_width").select_option(label="Ranges")
    visitor.page.get_by_label("Edges of petal_width").fill("1, 1.7")
    visitor.evaluate("Replay in order")
    flags = "--label", "species", "--ignore", "sepal_width", "--bins", "petal_width=1,1.7"
    figures = command("replay", iris, *flags, "--save", "theirs.nb", "--json")

    visitor.go("Predict")
    expect(visitor.page.locator(".prediction")).to_have_text("species: setosa")
    event = {"sepal_length": 6.3, "petal_length": 4.9, "petal_width": 1.6, "soil": "Loam"}
    assert visitor.page.locator("#event .field > span").all_text_contents() == [*event, "shaded"]
    for name, value in (event | {"shaded": ""}).items():
        visitor.field(name).fill(str(value))
    visitor.press("Predict")
    theirs = load("theirs.nb")
    why = theirs.explain_one(event)
    expect(visitor.page.locator(".prediction")).to_have_text(f"species: {why.prediction}")
    shares = {name: f"{share:.1%}" for name, share in theirs.predict_proba_one(event).items()}
    assert bars(visitor, "Prediction") == shares
    assert abs(why.contributions.pop("soil")) < 0.005
    parts = why.contributions | {"(prior)": why.prior}
    reasons = bars(visitor, f"Why {why.prediction} rather than {why.runner_up}")
    assert reasons == {name: f"{part:+.2f}" for name, part in parts.items()}

    pl.read_csv(iris).drop("species").write_csv(rows := tmp_path / "new.csv")
    visitor.upload(rows, to="rows")
    command("predict", "theirs.nb", rows, "--output", "theirs.csv")
    downloaded = visitor.download("Download predictions", tmp_path)
    assert downloaded.read_text() == (tmp_path / "theirs.csv").read_text()
    assert visitor.table("The first rows")[0][:2] == ["setosa", "1.000"]

    ours = visitor.download("Download the model", tmp_path)
    assert command("inspect", ours, "--json") == command("inspect", "theirs.nb", "--json")
    config = visitor.download("Download config.toml", tmp_path)
    assert load_settings(config).model.bins == {"petal_width": [1, 1.7]}
    assert command("replay", iris, "--config", config, "--json") == figures

    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    visitor.upload(other, to="rows")
    expect(visitor.problem).to_contain_text("the rows have none of the model's features")
    expect(visitor.page.get_by_text("Download predictions")).to_have_count(0)


def test_a_saved_file_offers_each_of_its_models(visitor, iris, command, tmp_path):
    command("replay", iris, "--label", "species", "--compare", "adaptive", "--save", "two.nb")
    visitor.go("Model")
    visitor.upload(iris, to="saved")
    expect(visitor.problem).to_have_text("cannot open iris.csv: it is not a saved stream-nb model")
    visitor.upload(tmp_path / "two.nb", to="saved")
    heading = visitor.page.locator("header:visible")
    expect(heading).to_contain_text("Plain Naive Bayes for species, from 150 events with 6 feat")
    visitor.field("The file's models").select_option(label="adaptive")
    visitor.press("Show it")
    expect(heading).to_contain_text("Adaptive Naive Bayes")
    visitor.go("Predict")
    config = visitor.download("Download config.toml", tmp_path)
    assert load_settings(config).model.kind == "adaptive"


def test_a_model_from_python_with_nested_features(visitor, tmp_path):
    model = OnlineNaiveBayes(counts=["clicks"], events=EventSettings(features="payload"))
    for row in range(20):
        device = {"os": ("ios", "android")[row % 2]}
        model.learn_one({"payload": {"device": device, "clicks": row}}, row % 2)
    model.save(tmp_path / "python.nb")
    visitor.go("Model")
    visitor.upload(tmp_path / "python.nb", to="saved")
    visitor.go("Predict")
    visitor.field("device.os").fill("android")
    visitor.press("Predict")
    expect(visitor.page.locator(".prediction")).to_have_text("label: 1")
    assert bars(visitor, "Prediction")["1"] == f"{11 / 12:.1%}"
    visitor.field("clicks").fill("-1")
    visitor.press("Predict")
    expect(visitor.problem).to_have_text("the field 'clicks' holds a negative count")


def test_an_adaptive_models_priors_are_what_it_predicts_from_nothing(visitor, tmp_path):
    labels = ["calm"] * 900 + ["storm"] * 100
    pl.DataFrame({"x": [n % 7 for n in range(1000)], "label": labels}).write_csv(
        path := tmp_path / "shift.csv"
    )
    visitor.open(path)
    visitor.field("Model").select_option("adaptive")
    visitor.evaluate("Replay in order")
    visitor.go("Model")
    priors = {name: prior for name, _, prior in visitor.table("Classes and their priors")}
    assert priors["calm"] != "90.0%"
    visitor.go("Predict")
    visitor.field("x").fill("")
    visitor.press("Predict")
    expect(visitor.page.locator(".reasons span")).to_have_count(2)
    assert bars(visitor, "Prediction") == priors


def test_a_value_without_evidence_says_why_and_old_errors_go(visitor, iris, tmp_path):
    visitor.go("Model")
    visitor.upload(iris, to="saved")
    expect(visitor.problem).to_be_visible()
    visitor.go("Try a file")
    pl.read_csv(iris).insert_column(0, pl.lit(3).alias("legs")).write_csv(tmp_path / "legs.csv")
    visitor.open(tmp_path / "legs.csv")
    visitor.evaluate()
    visitor.go("Model")
    assert visitor.table("Features")[0][0].startswith("petal")
    expect(visitor.problem).to_have_count(0)

    visitor.go("Predict")
    visitor.field("soil").fill("gravel")
    visitor.press("Predict")
    expect(visitor.page.locator(".silent")).to_have_text(
        [
            "No evidence from legs: it was the same in every row that the model learned.",
            "No evidence from soil: the model has never seen this value.",
            "No evidence from shaded: about as likely in both classes.",
        ]
    )
    assert "soil" not in visitor.page.locator(".reasons").text_content()
