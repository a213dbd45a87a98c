import io

import pytest
from rich.console import Console

from stream_nb.report.terminal_chart import Chart, Line, learning_curve
from tests.evaluation.test_scoreboard import board_of, stream


def drawn(chart, width=80, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    Console(file=file, width=width).print(chart)
    file.seek(0)
    return file.read().splitlines()


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("width", [30, 80, 200])
@pytest.mark.parametrize("rows", [1, 2, 3000])
def test_a_curve_fills_its_space_and_no_more(rows, width, encoding):
    lines = drawn(learning_curve(board_of(stream(rows)).scores(), height=14), width, encoding)
    assert len(lines) == 14
    assert max(map(len, lines)) == width


def test_a_level_line_lies_at_its_label():
    lines = drawn(Chart([Line("[red]x", [0, 10], [0.75, 0.75]), Line("y", [0], [0.5])], 14))
    [row] = [line for line in lines if line.count("⠤") > 70]
    assert row.startswith(" 75% ┤")
    assert "[red]x" in lines[-1]


def test_an_empty_curve_says_so():
    assert drawn(learning_curve(board_of().scores())) == ["Nothing has been scored yet."]


@pytest.mark.parametrize("at", [1, 99])
def test_a_marks_words_go_where_there_is_room(at):
    chart = Chart([Line("", [0, 100], [0.9, 0.9])], log=False, marks=[(at, "classes swap")])
    assert any("classes swap" in line and "┊" in line for line in drawn(chart, width=40))
