import gc
import os

import pytest
from hypothesis import settings

from benchmarks.harness import DATA

pytest_plugins = ["tests.broker.fixtures", "tests.compiling"]
collect_ignore = ["faults/preload.py"]  # Importing it compiles the kernels.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

NO_DATA = "PUBLIC_DATA names no folder of public data sets: see CONTRIBUTING.md"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of the public data sets. Where it exists, a missing file fails its test."""
    if not DATA.is_dir():
        pytest.skip(NO_DATA)
    return DATA


def pytest_collection_finish():
    """Spare each later garbage collection the millions of objects that have been imported."""
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if count := sum(NO_DATA in str(each.longrepr) for each in skipped):
        terminalreporter.write_sep("!", f"{count} TESTS ON REAL DATA DID NOT RUN", red=True)
        terminalreporter.write_line(NO_DATA)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test on Kafka waits for half of its time."""
    return (os.cpu_count() or 1) + 1
