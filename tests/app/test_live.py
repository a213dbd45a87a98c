"""The live view, on Apache Kafka and on the demo."""

import tomllib

import polars as pl
import pytest
from playwright.sync_api import expect

from consumers.admin.status import read_status
from tests.app.browser import App
from tests.service.support import Group

MARKUP = "<img src=x>"
POINTS = "lines => lines.map(line => line.getAttribute('points'))"


def tile(visitor, name):
    return visitor.page.locator(".live .tiles div", has_text=name).locator("strong")


@pytest.fixture
def group(new_service):
    made = Group(new_service(partitions=2))
    yield made
    made.close()


def test_without_a_service_it_names_the_cause(visitor):
    visitor.go("Live")
    expect(visitor.problem).to_contain_text("can't connect to 127.0.0.1")


def test_a_worker_runs_on_the_downloads_and_is_watched(visitor, visit, group, iris, tmp_path):
    visitor.open(iris)
    visitor.kind("petal_width").select_option(label="Category")
    visitor.evaluate()
    visitor.go("Predict")
    written = tomllib.loads(visitor.download("Download config.toml", tmp_path).read_text())
    tables = {name: written[name] for name in ("events", "model")}
    tables["challengers"] = [{"name": "rival", "kind": "adaptive"}]
    flowers = pl.read_csv(iris).sample(fraction=1, shuffle=True, seed=0).with_row_index("id")

    with App(tmp_path, "app", "--port", 0, "--config", group.config(**tables)) as app:
        watcher = visit(app, width=360)
        watcher.go("Live")
        expect(watcher.problem).to_contain_text("no worker has run with these settings")
        assert group.state not in group.topics.names()

        with group.worker(**tables) as running:
            running.until(lambda: running.worker.monitor.ready)
        expect(tile(watcher, "predictions")).to_have_text("0")
        group.command("model", "import", visitor.download("Download the model", tmp_path), **tables)
        group.send(flowers.to_dicts())
        expect(tile(watcher, "lag")).to_have_text("150")
        group.topics.send(group.input, [MARKUP.encode()])
        group.drain(**tables)
        group.send([{"id": MARKUP, "petal_length": 1.4}])
        group.drain(**tables)
        expect(tile(watcher, "predictions")).to_have_text("151")
        expect(watcher.card("Latest predictions")).to_contain_text(MARKUP)

        status = read_status(group.settings(**tables))
        assert (status.workers, status.models[0].learned) == (0, 300)
        assert [row[:4] for row in watcher.table("Accuracy by model")[:2]] == [
            [model.name, role, f"{model.rolling_accuracy:.1%}", f"{model.accuracy:.1%}"]
            for model, role in zip(status.models, ("champion", "challenger"), strict=True)
        ]
        expect(tile(watcher, "lag")).to_have_text("0")
        expect(tile(watcher, "dead letters")).to_have_text("1")
        assert watcher.table("Latest predictions")[0][1:3] == [MARKUP, "setosa"]
        [(_, why, record, _)] = watcher.table("Latest dead letters")
        assert "JSON" in why
        assert record == MARKUP
        assert watcher.page.locator("img").count() == 0
        assert watcher.fits()
        for line in watcher.card("Learning curve").locator("polyline").evaluate_all(POINTS):
            assert all(0 <= float(place) <= 100 for place in line.replace(",", " ").split())
        watcher.page.close()


def test_the_demo_opens_on_the_live_view(visit, tmp_path):
    with App(tmp_path, "demo", "--app") as app:
        visitor = visit(app)
        expect(visitor.card("Learning curve").locator("polyline")).to_have_count(4)
        expect(visitor.card("Rolling accuracy")).to_contain_text("adaptive")
        predictions = tile(visitor, "predictions")
        expect(predictions).not_to_have_text(predictions.text_content())
        assert len(visitor.table("Latest predictions")) == 8

        visitor.page.get_by_label("Pause").check()
        other = visit(app)
        paused = predictions.text_content()
        for _ in range(2):
            moving = tile(other, "predictions")
            expect(moving).not_to_have_text(moving.text_content())
        assert predictions.text_content() == paused
        visitor.page.get_by_label("Pause").uncheck()
        expect(predictions).not_to_have_text(paused)
        other.page.close()
        visitor.page.close()
        app.process.terminate()
        assert app.process.wait(60) == 0
        assert "Traceback" not in app.output()
