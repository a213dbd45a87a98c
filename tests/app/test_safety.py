"""Data stays text and stays its visitor's, and only the app's own page can drive it."""

import csv
import http.client
import socket
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from stream_nb.errors import UserError
from stream_nb.settings.loading import load_settings
from tests.app.browser import App, no_broker
from tests.broker.topics import wait_for

MARKUP = "\"'><img src=x class=injected>"


def ask(app, method="GET", **headers):
    """The status of a request with no body."""
    connection = http.client.HTTPConnection(app.url.removeprefix("http://"), timeout=60)
    connection.request(method, "/", headers={k.replace("_", "-"): v for k, v in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def test_markup_and_formulas_stay_text(visitor, tmp_path):
    names = [f"number {MARKUP}", "=column", f"label{MARKUP}"]
    with (path := tmp_path / f"{MARKUP}.csv").open("w", newline="") as file:
        rows = [(n % 7, (MARKUP, "=1+1")[n % 2], (MARKUP, "=2+2")[n % 2]) for n in range(60)]
        csv.writer(file).writerows([names, *rows])
    visitor.open(path)
    visitor.kind("=column").select_option("categorical")
    visitor.evaluate("Replay in order")
    assert [row[0] for row in visitor.table("Classes")] == [MARKUP, "=2+2"]
    visitor.go("Rows")
    assert visitor.table("The first rows")[0] == ["0", MARKUP, MARKUP]
    visitor.go("Model")
    assert visitor.table("Means ± standard deviations")[0][0] == names[0]
    visitor.go("Predict")
    expect(visitor.field("=column")).to_have_value(MARKUP)
    expect(visitor.card(f"Why {MARKUP} rather than =2+2")).to_contain_text(names[0])
    visitor.upload(path, to="rows")

    with visitor.download("Download predictions", tmp_path).open(newline="") as file:
        header, _, second, *_ = table = list(csv.reader(file))
    assert (header[1], second[1], second[3]) == ("'=column", "'=1+1", "'=2+2")
    assert not any(cell.startswith("=") for row in table for cell in row)
    assert load_settings(visitor.download("config.toml", tmp_path)).events.label == names[2]
    assert visitor.page.locator("img, .injected").count() == 0


def test_visitors_are_kept_apart_and_their_files_go_with_them(visit, app, iris, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text(iris.read_text().replace("setosa", "confidential"))
    first, second = visit(app), visit(app)
    first.open(secret)
    first.evaluate()
    for name in ("Model", "Predict"):
        second.go(name)
        expect(second.page.get_by_role("heading", name="No model yet")).to_be_visible()
    second.go("Try a file")
    second.open(iris)
    second.evaluate()
    for visitor, own in ((first, "confidential"), (second, "setosa")):
        visitor.go("Model")
        assert visitor.table("Classes and their priors")[0][0] == own
    assert "confidential" not in second.page.content()

    first.go("Predict")
    link = first.page.locator("#model_file[href*=session]").evaluate("link => link.href")
    assert second.page.request.get(link).ok
    assert "secret.csv" in app.files()
    first.page.close()
    wait_for(lambda: "secret.csv" not in app.files())
    assert second.page.request.get(link).status == 404


def test_an_upload_over_the_limit_is_refused_before_it_is_sent(visitor, app, iris, tmp_path):
    expect(visitor.page.get_by_text("Up to 8 MB").first).to_be_visible()
    (path := tmp_path / "large.csv").write_bytes(b"1,2\n" * 2_000_001)
    visitor.upload(path)
    expect(visitor.problem).to_contain_text("over the limit of 8 MB")
    assert not any("/upload/" in address for address in visitor.addresses)
    visitor.open(iris)
    expect(visitor.problem).to_have_count(0)

    assert ask(app, "POST", Content_Length="8000001") == 413
    assert ask(app, "POST", Transfer_Encoding="chunked") == 411


def test_other_hosts_and_origins_are_refused(app):
    assert ask(app) == ask(app, Host="localhost:1234", Origin="http://localhost:1234") == 200
    for host in ("example.test", "127.0.0.1.example.test", "localhost@example.test"):
        assert ask(app, Host=host, Origin=f"http://{host}") == 403
    for origin in ("http://example.test", "http://127.0.0.1", "null"):
        assert ask(app, Origin=origin) == 403


def test_another_sites_page_can_neither_connect_nor_frame(browser, app, tmp_path):
    connects = """url => new Promise(answer => {
        const socket = new WebSocket(url.replace("http", "ws") + "/websocket/");
        socket.onopen = () => answer(true);
        socket.onerror = () => answer(false);
    })"""
    (tmp_path / "index.html").write_text(f"<iframe src='{app.url}'></iframe>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site, browser.new_page() as page:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        site.shutdown()
        assert not page.evaluate(connects, app.url)
        assert page.frames[1].url.startswith("chrome-error:")
        page.goto(app.url)
        assert page.evaluate(connects, app.url)


def test_it_stops_cleanly_and_deletes_uploads(browser, iris, tmp_path):
    with no_broker() as flags, App(tmp_path, "app", "--port", 0, *flags) as app:
        page = browser.new_page()
        page.goto(app.url)
        page.locator("#opening .empty").wait_for()
        page.set_input_files("#data", iris)
        page.locator("[name=folds]").fill("150")
        page.get_by_role("button", name="Evaluate").click()
        assert "iris.csv" in app.files()
        app.process.terminate()
        assert app.process.wait(60) == 0
        assert app.files() == []
        assert len(app.output().splitlines()) == 1
        page.locator("#shiny-disconnected-overlay").wait_for()
        page.close()


def test_the_commands_refusals(command, monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(UserError, match="it is taken; choose another"),
    ):
        command("app", "--port", taken.getsockname()[1])
    with pytest.raises(UserError, match=r"can't read the settings in absent\.toml"):
        command("app", "--config", "absent.toml")
    monkeypatch.setitem(sys.modules, "shiny", None)
    with pytest.raises(UserError, match=r"pip install 'stream-nb\[app\]'"):
        command("app")
