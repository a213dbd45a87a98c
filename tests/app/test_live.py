"""The live view, on Apache Kafka and on the demo."""

import os
import re
import tomllib
from contextlib import closing

import polars as pl
import pytest
from playwright.sync_api import expect

from consumers.admin.status import read_status
from tests.app.browser import App
from tests.broker.cluster import free_ports
from tests.broker.service import Service
from tests.broker.topics import Topics
from tests.service.support import Group, events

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
        expect(watcher.page.locator(".letter")).to_contain_text(
            re.compile("offset \\d+.*JSON", re.S)
        )
        expect(watcher.page.locator(".letter pre")).to_have_text(MARKUP)
        assert watcher.page.locator("img").count() == 0
        assert watcher.fits()
        for line in watcher.card("Learning curve").locator("polyline").evaluate_all(POINTS):
            assert all(0 <= float(place) <= 100 for place in line.replace(",", " ").split())
        watcher.page.close()


def test_each_page_has_an_address(visitor):
    page, current = visitor.page, visitor.page.locator("#page .active")
    visitor.go("Model")
    visitor.go("Live")
    page.reload()
    expect(visitor.problem).to_contain_text("can't connect")
    assert page.url.endswith("/#live")
    page.go_back()
    expect(current).to_have_text("Model")
    page.go_back()
    expect(current).to_have_text("Try a file")


def test_the_page_through_a_workers_outage_and_a_brokers(visit, new_cluster, tmp_path):
    cluster = new_cluster()
    group = Group(Service(Topics(cluster.bootstrap), tmp_path))
    record = '{"x": ' + "1, " * 300 + "the end"
    with closing(group), App(tmp_path, "app", "--port", 0, "--config", group.config()) as app:
        with group.worker():
            group.send(events(200))
            group.topics.send(group.input, [record.encode()])
            visitor = visit(app, width=360)
            page = visitor.page
            visitor.go("Live")
            expect(tile(visitor, "dead letters")).to_have_text("1")
            expect(tile(visitor, "workers")).to_have_text("1")
            assert visitor.table("Partitions")[0][1].endswith(str(os.getpid()))
            page.reload()
            expect(visitor.card("Rolling accuracy")).to_be_visible()

            letters, partitions = visitor.card("Latest dead letters"), visitor.card("Partitions")
            letters.locator("summary").click()
            letters.locator("pre").select_text()
            partitions.evaluate("card => card.scrollLeft = 30")
            group.topics.send(group.input, [b"newer"])
            expect(tile(visitor, "dead letters")).to_have_text("2")
        expect(page.locator(".live .warning")).to_contain_text("No worker is running")
        assert visitor.table("Partitions")[0][1] == "none"
        assert page.evaluate("String(getSelection())") == record
        assert partitions.evaluate("card => card.scrollLeft") == 30
        expect(letters).to_contain_text("[0] at offset 200")
        assert visitor.fits()
        page.evaluate("getSelection().empty()")
        letters.locator("summary").click()
        expect(letters.locator("summary").first).to_have_text("newer")

        cluster.kill()
        expect(visitor.problem).to_contain_text(re.compile(r"has not answered since \d\d:"))
        expect(tile(visitor, "predictions")).to_have_text("200")
        cluster.start()
        expect(visitor.problem).to_have_count(0)
        page.close()


def test_the_demo_opens_on_the_live_view(visit, tmp_path):
    [port] = free_ports(1)
    with App(tmp_path, "demo", "--app-port", port, "--set", "model.name=mine") as app:
        assert app.url.endswith(f":{port}")
        visitor = visit(app)
        assert visitor.table("Accuracy by model")[0][:2] == ["mine", "champion"]
        expect(tile(visitor, "workers")).to_have_text("1")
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
