import gzip
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from stream_nb import load
from tests.replay.conftest import labelled

PROGRAM = Path(sys.executable).with_name("stream-nb")


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    labelled(200).write_csv("rows.csv")


def test_a_pipe_gives_results_on_standard_output_and_progress_on_a_terminal(command):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [PROGRAM, "replay", "--json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        process.stdin.write(gzip.compress(Path("rows.csv").read_bytes()))
        process.stdin.close()
        shown = b""
        with suppress(OSError):  # A terminal ends with an error.
            while more := os.read(screen, 4096):
                shown += more
        piped = json.load(process.stdout)
    os.close(screen)
    assert b"200 rows" in shown
    assert piped == command("replay", "rows.csv", "--json").json | {"sources": ["standard input"]}
    assert {"events", "rejected", "scored", "accuracy", "log_loss", "baselines"} <= piped.keys()


def test_flags_override_and_add_to_the_settings_file(command):
    Path("mine.toml").write_text(
        '[events]\nlabel = "colour"\nignore = ["label"]\n[model]\nbins = {x = [0]}\n'
        '[[challengers]]\nname = "brief"\nhalf_life = 9\n'
    )
    flags = "--config", "mine.toml", "--ignore", "y", "--model", "adaptive", "--save", "model"
    assert list(command("replay", "rows.csv", *flags, "--json").json["models"]) == [
        "adaptive",
        "brief",
    ]
    learned = command("inspect", "model", "--json").json
    assert list(learned["classes"]) == ["blue", "green", "red"]
    assert {name: each["kinds"] for name, each in learned["features"].items()} == {
        "x": ["categorical"]
    }


def test_a_missing_value_may_be_negative(command):
    Path("rows.csv").write_text("x,label\n1,a\n-999,a\n3,a\nnone,a\n")
    command("replay", "rows.csv", "--missing", "-999,none", "--save", "model")
    assert command("inspect", "model", "--json").json["classes"]["a"]["features"]["x"]["mean"] == 2


def test_rows_come_back_as_written(command):
    Path("rows.csv").write_text("Zip;Size;label\n007;1;a\n010;2.50;b\n=1+1;1e0;a\n")
    ran = command("replay", "rows.csv", "--categorical", "zip", "--predictions", "-", "--save", "m")
    for output in (ran.out, command("predict", "m", "rows.csv").out):
        cells = [line.split(",") for line in output.splitlines()]
        assert cells[0] == ["Zip", "Size", "label", "prediction", "probability_a", "probability_b"]
        assert [row[:2] for row in cells[1:]] == [["007", "1"], ["010", "2.50"], ["'=1+1", "1e0"]]
    assert "Accuracy" in ran.err


def test_the_summary_shows_bad_rows_and_data_as_text(command):
    Path("rows.csv").write_text("x,label\n1,[red]a\n2\n3,\x1b[2Jb\n4,[red]a\n")
    shown = command("replay", "rows.csv").out
    assert "[red]a" in shown
    assert "\x1b" not in shown
    assert "rows.csv, line 3   1 field where the header has 2" in shown


def test_a_narrow_terminal_breaks_no_name_and_loses_no_figure(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    arguments = "replay", "rows.csv", "--compare", "plain(half_life=100, alpha=2)"
    shown, figures = (
        command(*arguments).out,
        command(*arguments, "--json").json["models"][arguments[-1]],
    )
    rows = " ".join(line for line in shown.splitlines() if line.startswith(arguments[-1]))
    assert all(f"{figures[key]:.3f}" in rows for key in ("log_loss", "kappa", "average_precision"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "replay rows.csv --label colur",
            "did you mean 'colour'?); give --label one of: x, y, col",
        ),
        ("replay rows.csv --id key", "no column 'key'"),
        ("replay rows.csv --time at", "give --time one of"),
        ("replay rows.csv absent.csv", "cannot read absent.csv"),
        ("replay rows.csv --topic t", "not both"),
        ("replay rows.csv --labels rows.csv", "joined by time"),
        ("replay rows.csv --skip-labels 2026-03-01", "FROM..TO"),
        ("replay rows.csv --from 5", "--topic"),
        ("replay rows.csv --delay 2h", "--time"),
        ("replay rows.csv --delay soon", "a number of events or a duration"),
        ("replay rows.csv --bins x", "age=18,65"),
        ("replay rows.csv --half-life 0", "positive"),
        ("replay rows.csv --predictions rows.csv", "also an input"),
        ("replay rows.csv --save ./rows.csv", "also an input"),
        ("replay rows.csv --save out --report out", "a file of their own"),
        ("replay rows.csv --report no/out.html", "there is no folder no"),
        ("replay rows.csv --predictions out.doc", "must end in"),
        ("replay rows.csv --predictions - --json", "standard output"),
        ("evaluate rows.csv --folds 1", "2 or more"),
        ("evaluate rows.csv --folds 201", "there are 200"),
        ("evaluate rows.csv --holdout 20", "such as 0.2"),
        ("evaluate rows.csv --folds 5 --holdout 0.2", "not both"),
        ("evaluate", "name a file"),
        ("predict rows.csv rows.csv", "not a saved stream-nb model"),
    ],
)
def test_a_mistake_gets_one_line(command, arguments, message):
    before = Path("rows.csv").read_bytes()
    status, out, err = command(*arguments.split())
    lines = [line for line in err.splitlines() if not line.startswith("Compiling the model")]
    assert (status, out, len(lines)) == (2, "", 1)
    assert message in err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_predict_explains_on_request(command):
    labelled(200).write_csv("rows.csv")
    assert command("replay", "rows.csv", "--save", "m.nb").status == 0
    last = json.loads(
        command("predict", "m.nb", "rows.csv", "--explain", 2, "--json").out.splitlines()[-1]
    )
    why = load("m.nb").explain_one({name: last[name] for name in ("x", "y", "colour")})
    assert last["explanation"]["against"] == why.runner_up
    weightiest = dict(list(why.contributions.items())[:2])
    assert last["explanation"]["contributions"] == pytest.approx(weightiest)
    assert "explanation" not in command("predict", "m.nb", "rows.csv").out
    assert "suit the name" in command("predict", "m.nb", "rows.csv", "--json", "-o", "p.csv").err


def test_one_row_is_counted_in_the_singular(command):
    labelled(200).write_csv("rows.csv")
    labelled(1).write_csv("one.csv")
    Path("bad.jsonl").write_text("{oops\n")
    assert command("replay", "rows.csv", "--save", "m.nb").status == 0
    assert "Predicted 1 row." in command("predict", "m.nb", "one.csv").err
    assert ": 1 event, " in command("replay", "one.csv").out
    assert "the only row is bad: bad.jsonl" in command("predict", "m.nb", "bad.jsonl").err
