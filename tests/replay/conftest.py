import json
import os
import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from stream_nb.cli.main import main
from stream_nb.formats.files import frames, text
from stream_nb.replay import sources


def labelled(count, classes=("ham", "spam"), seed=0):
    """Two numbers and a category, which each say a little about the class."""
    random = np.random.default_rng(seed)
    truth = (random.random(count) ** 2 * len(classes)).astype(int)
    return pl.DataFrame(
        {
            "x": random.normal(truth, 1),
            "y": random.normal(-truth, 2),
            "colour": np.array(["red", "green", "blue"])[
                (random.integers(2, size=count) + truth) % 3
            ],
            "label": np.array(list(classes))[truth],
        }
    )


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    for name in [name for name in os.environ if name.startswith("STREAM_NB_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `stream-nb` in this process."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["stream-nb", *map(str, arguments)])
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Cyclopts application invoked without tokens")
                main()
        except SystemExit as stop:
            return Ran(stop.code, *capfd.readouterr())
        return Ran(0, *capfd.readouterr())

    return run


@pytest.fixture
def small_batches(monkeypatch):
    """Call it to have every source cut into batches of some dozens of rows."""

    def shrink():
        monkeypatch.setattr(text, "BLOCK", 3000)
        monkeypatch.setattr(frames, "CELLS", 300)
        monkeypatch.setattr(sources, "DICTS", 37)

    return shrink
