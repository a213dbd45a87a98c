import json
import shutil

import polars as pl
import pytest

from stream_nb.cli.main import app as stream_nb
from tests.app.browser import App, Visitor, chromium, no_broker
from tests.broker.fixtures import unavailable


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running in this thread, so it must end with these tests."""
    if not (path := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    with chromium(path) as started:
        yield started


@pytest.fixture(scope="package")
def app(tmp_path_factory):
    arguments = "app", "--port", 0, "--max-upload", 8
    with no_broker() as flags, App(tmp_path_factory.mktemp("app"), *arguments, *flags) as started:
        yield started
        # Shiny prints one if a page closes just as its timer fires.
        output = started.output()
        assert output.count("Traceback") == output.count("exceptions.CancelledError"), output


@pytest.fixture
def visit(browser):
    """Opens a page. No page may meet an error, or ask for anything that the app doesn't serve."""
    visitors = []

    def open_page(served, **options):
        visitors.append((served.url, Visitor(browser, served.url, **options)))
        return visitors[-1][1]

    yield open_page
    for _, visitor in visitors:
        visitor.page.close()
    for url, visitor in visitors:
        own = f"{url}/", f"{url.replace('http', 'ws')}/", "data:"
        assert visitor.addresses
        assert [address for address in visitor.addresses if not address.startswith(own)] == []
        assert visitor.errors == []


@pytest.fixture
def visitor(visit, app):
    return visit(app)


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs a `stream-nb` command, and returns what it prints with --json."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        stream_nb(list(map(str, words)), exit_on_error=False)
        return json.loads(capsys.readouterr().out) if "--json" in words else None

    return run


@pytest.fixture(scope="package")
def iris(tmp_path_factory):
    """Fisher's irises, with a categorical and a boolean column added."""
    from sklearn.datasets import load_iris

    data, path = load_iris(), tmp_path_factory.mktemp("iris") / "iris.csv"
    frame = pl.DataFrame(data.data, ["sepal_length", "sepal_width", "petal_length", "petal_width"])
    frame.with_columns(
        soil=pl.Series([("clay", "sand", "loam")[row // 40 % 3] for row in range(150)]),
        shaded=pl.Series([row % 3 == 0 or row > 120 for row in range(150)]),
        species=pl.Series(data.target_names[data.target].tolist()),
    ).write_csv(path)
    return path
