"""Accuracy curves drawn in a terminal, in Braille dots.

Every replay prints one, so it takes no library: those with log axes need over 0.1 s to import.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from stream_nb.evaluation.scores import Scores

BRAILLE = 0x2800
DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])  # one character's bits
GUTTER = len("100% |")


class Line(NamedTuple):
    """Shares from 0 to 1 against a rising count."""

    name: str  # for the legend; may be empty
    x: Sequence[float]
    y: Sequence[float]
    style: str = "cyan"
    every: int = 1  # draw only each nth dot, which tells lines apart without colour


@dataclass(frozen=True)
class Chart:
    """Lines on shared axes, as wide as the space that Rich gives. The first line is on top."""

    lines: Sequence[Line]
    height: int = 12  # rows, with the axis and the legend
    caption: str = "events learned"
    log: bool = True
    marks: Sequence[tuple[float, str]] = ()  # vertical rules: where, and what happened there

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = [line for line in self.lines if len(line.x)]
        if not lines:
            yield Text("Nothing has been scored yet.", "dim")
            return
        rows, columns = max(self.height - 3, 2), max(options.max_width - GUTTER, 10)
        span = min(line.x[0] for line in lines), max(line.x[-1] for line in lines)
        floor, ticks = _percent_axis(min(min(line.y) for line in lines), rows)
        grid = [[(" ", "")] * columns for _ in range(rows)]
        rule, tick, corner, axis, mark = "||+-:" if options.ascii_only else "│┤╰─┊"
        for at, words in self.marks:
            column = int(self._across(at, span, 2 * columns)) // 2
            if span[0] <= at <= span[1]:
                for row in grid:
                    row[column] = mark, "yellow"
                fits = len(words) + 2 <= columns - column or column < columns / 2
                start = column + 2 if fits else max(column - 1 - len(words), 0)
                for place, letter in enumerate(words[: max(columns - start, 0)], start):
                    grid[-1][place] = letter, "yellow"
        for line in reversed(lines):
            down = (1 - np.array(line.y)) / (1 - floor) * 4 * (rows - 1) + 1.5
            cells = _trace(self._across(line.x, span, 2 * columns), down, line.every, rows, columns)
            for r, c in np.argwhere(cells):
                plain = "*" if line.every == 1 else ".,"[line.every % 2]
                grid[r][c] = plain if options.ascii_only else chr(BRAILLE + cells[r, c]), line.style
        for number, row in enumerate(grid):
            label = f"{ticks[number]:3}% {tick}" if number in ticks else rule.rjust(GUTTER)
            yield Text.assemble((label, "dim"), *row, no_wrap=True)
        yield Text((corner + axis * columns).rjust(GUTTER + columns), "dim", no_wrap=True)
        yield Text(self._counts(span, columns), "dim", no_wrap=True)
        yield self._legend(lines, options)

    def _across(self, x: ArrayLike, span: tuple[float, float], width: int) -> NDArray[np.float64]:
        """Where counts fall along `width` places."""
        values, ends = np.asarray(x, float), np.array(span, float)
        if self.log:
            values, ends = np.log(np.maximum(values, 1)), np.log(np.maximum(ends, 1))
        return np.asarray(np.interp(values, ends, (0, width - 1)))

    def _counts(self, span: tuple[float, float], columns: int) -> str:
        """Round counts under the axis, as many as fit."""
        counts = [m * 10**e for e in range(16) for m in (1, 2, 5)]
        if not self.log:
            step = next(count for count in counts if (span[1] - span[0]) / count < columns / 10)
            counts = list(range(int(span[0]) // step * step, int(span[1]) + 1, step))
        elif span[1] > 100 * span[0]:
            counts = counts[::3]
        text = ""
        for count in counts:
            label = f"{count:,}"
            centre = GUTTER + int(self._across(count, span, 2 * columns)) // 2
            start = min(centre - len(label) // 2, GUTTER + columns - len(label))
            if span[0] <= count <= span[1] and start > len(text):
                text = text.ljust(start) + label
        return text

    def _legend(self, lines: Sequence[Line], options: ConsoleOptions) -> Text:
        legend = Text(" " * GUTTER, no_wrap=True, overflow="crop")
        for line in (line for line in lines if line.name):
            dots = _trace(np.array([0.0, 7.0]), np.ones(2), line.every, 1, 4)[0]
            plain = "****" if line.every == 1 else ".,"[line.every % 2] * 4
            sample = plain if options.ascii_only else "".join(chr(BRAILLE + dot) for dot in dots)
            legend.append(sample, line.style).append(f" {line.name}  ")
        return legend.append(self.caption.rjust(options.max_width - legend.cell_len), "dim")


def learning_curve(scores: Scores, height: int = 12, name: str = "model") -> Chart:
    """Accuracy so far against events learned, beside the two baselines."""
    points = [point for point in scores.curve if point.end >= 10] or scores.curve
    learned = [point.learned for point in points]
    lines = [
        Line(name, learned, [point.cumulative for point in points], "bold cyan"),
        Line("repeat last", learned, [point.repeat for point in points], "yellow", every=2),
        Line("majority", learned, [point.majority for point in points], "magenta", every=5),
    ]
    return Chart(lines, height)


def _percent_axis(lowest: float, rows: int) -> tuple[float, dict[int, int]]:
    """The share at the bottom row, and the percentage at the rows that have a round one."""
    steps = (step for step in (1, 2, 2.5, 5, 10) if 100 - 100 * lowest <= step * (rows - 1) <= 100)
    span = next(steps, 100 / (rows - 1)) * (rows - 1)
    values = {row: round(100 - span * row / (rows - 1), 6) for row in range(rows)}
    return 1 - span / 100, {row: int(value) for row, value in values.items() if value % 1 == 0}


def _trace(
    across: NDArray[np.float64], down: NDArray[np.float64], every: int, rows: int, columns: int
) -> NDArray[np.int64]:
    """The Braille bits of each character that a line passes through. Positions are in dots."""
    steps = np.maximum(np.abs(np.diff(across)), np.abs(np.diff(down)))
    distance = np.concatenate([[0], steps.cumsum()])
    samples = np.append(np.arange(0, distance[-1], every), distance[-1] if every == 1 else 0)
    x, y = (np.interp(samples, distance, path).round().astype(int) for path in (across, down))
    cells = np.zeros((rows, columns), np.int64)
    np.bitwise_or.at(cells, (y // 4, x // 2), DOTS[y % 4, x % 2])
    return cells
