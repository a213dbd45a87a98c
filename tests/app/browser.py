"""The app as a process of its own, and a visitor who uses it through Chromium."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.broker.topics import wait_for

PATIENCE_SECONDS = 180
"""The first run on a machine compiles the kernels."""
STREAM_NB = [sys.executable, "-m", "stream_nb"]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@contextmanager
def chromium(path):
    """It can resolve no name, so it reaches nothing but loopback."""
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[only_loopback])


@contextmanager
def no_broker():
    """Flags that name a port of our own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield "--bootstrap-servers", f"127.0.0.1:{held.getsockname()[1]}"


class App:
    """A command that serves the app. `temporary` is where it keeps its visitors' files."""

    def __init__(self, folder, *arguments):
        self.temporary, self._log = folder / "temporary", folder / "app.log"
        self.temporary.mkdir()
        variables = os.environ | {"TMPDIR": str(self.temporary), "STREAM_NB_HTTP__PORT": "0"}
        with self._log.open("w") as log:
            command = [*STREAM_NB, *map(str, arguments)]
            self.process = subprocess.Popen(
                command, cwd=folder, env=variables, stdout=log, stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def url(self):
        def announced():
            assert self.process.poll() is None, self.output()
            return re.search(r"The app is at (\S+)", self.output())

        return wait_for(announced, PATIENCE_SECONDS)[1]

    def output(self):
        return self._log.read_text()

    def files(self):
        return [path.name for path in self.temporary.rglob("*") if path.is_file()]


class Visitor:
    """One page. It notes every address that the page asks for, and every error in it."""

    def __init__(self, browser, url, width=1280):
        self.page = page = browser.new_page(viewport={"width": width, "height": 860})
        self.addresses, self.errors = [], []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("request", lambda request: self.addresses.append(request.url))
        page.on("websocket", lambda socket: self.addresses.append(socket.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.goto(url)
        page.locator(".empty, .tiles").locator("visible=true").first.wait_for()

    def go(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def field(self, label):
        """The control with this label."""
        labels = self.page.locator("label.field:visible")
        named = labels.filter(has=self.page.locator("span").get_by_text(label, exact=True))
        return named.locator("input, select")

    def upload(self, path, to="data"):
        self.page.set_input_files(f"#{to}", path)

    def open(self, path, label=None):
        self.upload(path)
        self.page.get_by_role("heading", name=Path(path).name, exact=True).wait_for()
        if label:
            self.field("Label").select_option(label=label)

    def kind(self, column):
        return self.page.get_by_label(f"Kind of {column}", exact=True)

    def leave_out(self, *columns):
        for column in columns:
            self.page.get_by_role("checkbox", name=column, exact=True).uncheck()

    def evaluate(self, method="Cross-validation"):
        """The accuracy and the baselines, as shown."""
        self.field("Method").select_option(label=method)
        self.page.evaluate("$('#results, #trying').empty(), null")  # The last run's outcome.
        self.press("Evaluate")
        self.page.locator("#results .tiles, #trying .problem").wait_for()
        return self.page.locator("#results .tiles strong").all_inner_texts()

    def card(self, title):
        heading = self.page.get_by_role("heading", name=title, exact=True)
        return self.page.locator("figure:visible").filter(has=heading)

    def table(self, title):
        """The cells below a card's header, row by row."""
        cells = "rows => rows.slice(1).map(row => [...row.cells].map(cell => cell.textContent))"
        self.card(title).wait_for()
        return self.card(title).locator("tr").evaluate_all(cells)

    def download(self, text, folder):
        with self.page.expect_download() as started:
            self.page.locator("a.shiny-download-link[href*=session]:visible", has_text=text).click()
        started.value.save_as(path := folder / started.value.suggested_filename)
        return path

    @property
    def problem(self):
        return self.page.get_by_role("alert")

    def fits(self):
        """Whether the page needs no scrolling sideways."""
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
