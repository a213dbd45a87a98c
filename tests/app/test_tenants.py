"""Tenants on every page."""

import tomllib
from itertools import chain

import polars as pl
from playwright.sync_api import expect

from tests.app.browser import App
from tests.service.conftest import new_group  # noqa: F401
from tests.tenants.streams import ERRATIC, help_desk

TICKETS = list(help_desk(900))
WORST = "The 7 worst of 12 tenants"


def choose(visitor, tenant):
    visitor.field("Tenant").fill(tenant)
    visitor.press("Show the tenant")


def test_from_a_trial_to_the_live_page(visitor, visit, new_group, command, tmp_path):  # noqa: F811
    pl.DataFrame(TICKETS).write_csv(path := tmp_path / "tickets.csv")
    visitor.open(path, "queue")
    visitor.kind("customer").select_option(value="per")
    visitor.kind("text").select_option(label="Text")
    accuracy, *_ = visitor.evaluate("Replay in order")
    flags = "--label", "queue", "--text", "text", "--per", "customer"
    figures = command("replay", path, *flags, "--json")
    assert accuracy == f"{figures['accuracy']:.1%}"
    worst = visitor.table(WORST)
    assert [row[0] for row in worst] == [each["tenant"] for each in figures["tenants"]["worst"]]
    assert worst[0][0] == ERRATIC

    visitor.go("Model")
    choose(visitor, "nobody")
    expect(visitor.problem).to_contain_text("nothing of the tenant 'nobody'")
    choose(visitor, ERRATIC)
    expect(visitor.card("This tenant")).to_contain_text(ERRATIC)
    assert visitor.table("This tenant") == worst[:1]
    choose(visitor, "007")
    expect(visitor.card("This tenant")).to_contain_text("007")
    own = pl.DataFrame(TICKETS).filter(customer="007")["queue"].value_counts().sort("queue")
    assert [(c, int(n)) for c, n, _ in visitor.table("Classes and their priors")] == own.rows()

    visitor.go("Predict")
    expect(visitor.page.locator("#predictor")).to_contain_text("at the tenant “007”")
    visitor.upload(path, to="rows")
    guess, shares, *_ = visitor.table("The first rows")[0]
    assert shares.startswith(f"{guess} ")
    written = tomllib.loads(visitor.download("Download config.toml", tmp_path).read_text())
    group = new_group(events=written["events"], model=written["model"])
    group.send(TICKETS)
    group.drain()

    with App(tmp_path, "app", "--port", 0, "--config", group.config()) as app:
        watcher = visit(app, width=360)
        watcher.go("Live")
        expect(watcher.card(WORST).locator("td")).to_have_text(list(chain(*worst)))
        choose(watcher, ERRATIC)
        assert watcher.table("This tenant") == worst[:1]
        latest = watcher.card("Latest predictions").locator("td")
        expect(latest.nth(1)).to_have_text(TICKETS[-1]["customer"])
        assert watcher.fits()
        watcher.page.close()
