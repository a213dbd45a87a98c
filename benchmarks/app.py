"""The web app beside the command line, on a file of 100 MB."""

import json
import shutil
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager

from benchmarks.harness import Figure, Skip, benchmark

METHODS = {"Replay in order": "replay", "Cross-validation": "evaluate"}


def write_rows(path, megabytes):
    from benchmarks.workloads import frames

    with path.open("wb") as file:
        for frame in frames(megabytes * 100_000, numbers=8, categories=2):
            for rows in frame.drop("id").iter_slices(2000):
                rows.write_csv(file, include_header=not file.tell())
                if file.tell() >= megabytes * 10**6:
                    return path
    raise AssertionError("the rows are too short to fill the file")


@contextmanager
def probing(url):
    """Ask for the page ten times a second, and collect how long each answer takes."""
    waits, done = [], threading.Event()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def probe():
        while not done.wait(0.1):
            start = time.perf_counter()
            direct.open(url).read()
            waits.append(time.perf_counter() - start)

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


@benchmark
def large_file(run):
    """The app's time runs from choosing the file to seeing the figures: upload and preview too."""
    from tests.app.browser import STREAM_NB, App, Visitor, chromium, no_broker

    if not (program := shutil.which("chromium")):
        raise Skip("chromium is not on PATH")
    megabytes = run.size(quick=20, full=100)
    (folder := run.folder / "app").mkdir()
    small, large = write_rows(folder / "small.csv", 1), write_rows(folder / "large.csv", megabytes)
    with (
        no_broker() as flags,
        App(folder, "app", "--port", 0, *flags) as app,
        chromium(program) as browser,
    ):
        visitor = Visitor(browser, app.url)
        for method, command in list(METHODS.items())[: run.size(quick=1, full=2)]:
            visitor.open(small)
            visitor.evaluate(method)  # Compiles the kernels for both, if no run has.

            start = time.perf_counter()
            printed = subprocess.check_output([*STREAM_NB, command, large, "--json"], cwd=folder)
            theirs = time.perf_counter() - start

            with probing(app.url) as waits:
                start = time.perf_counter()
                visitor.open(large)
                accuracy, *_ = visitor.evaluate(method)
                ours = time.perf_counter() - start
            assert accuracy == f"{json.loads(printed)['accuracy']:.1%}"
            name = f"App, {command} {megabytes} MB"
            yield Figure(name, ours, "s", "command line", theirs, at_most=2)
            yield Figure(f"{name}: the page's longest wait", max(waits), "s", at_most=1)
