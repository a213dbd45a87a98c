"""A result in the terminal."""

from collections.abc import Iterator
from itertools import accumulate

from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from stream_nb.evaluation.terminal import Chart, Line, learning_curve, percent
from stream_nb.replay import tables
from stream_nb.replay.result import Result
from stream_nb.text_tables import TextTable, printable

GAP = 3
CONTINUED = ", continued"


def summary(result: Result, width: int) -> Iterator[RenderableType]:
    """The curves and tables, and last, where the eye rests, the accuracy beside the baselines."""
    yield Text(printable(tables.title(result)), "bold")
    yield Text(tables.counts(result), "dim")
    name = printable(next(iter(result.performances)))
    if result.scores.curve:
        yield Text("\nAccuracy so far", "bold")
        yield learning_curve(result.scores, name=name)
    if result.drift and len(result.performance.rolling) > 1:
        yield Text(f"\nAccuracy of the last {result.performance.window:,} predictions", "bold")
        yield _rolling(result, name)
    for table in tables.all_tables(result):
        for part in _fitted(table, width):
            yield from ("", part)
    if result.remarks.notes or result.hints:
        yield ""
        yield _advice(result)
    good, sentence = tables.verdict(result)
    majority, repeat = map(percent, result.baselines)
    yield Text.assemble(
        (f"\nAccuracy {percent(result.accuracy)}", "bold"),
        f"   (majority class {majority}, repeating the last label {repeat})\n",
        (printable(sentence), "green" if good else "yellow"),
    )


def _fitted(table: TextTable, width: int) -> Iterator[TextTable]:
    """A table of figures in as many parts as keep its cells on one line each."""
    cells = [table.header, *table.rows]
    first, *widths = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
    room = max(width - first, width // 2)
    count = max(sum(used <= room for used in accumulate(each + GAP for each in widths)), 1)
    if count >= len(widths) or table.text_columns > 1:
        yield table
        return
    header, *rows = (row[: count + 1] for row in cells)
    yield TextTable(table.title, header, rows)
    header, *rest = ((row[0], *row[count + 1 :]) for row in cells if any(row[count + 1 :]))
    title = f"{table.title.removesuffix(CONTINUED)}{CONTINUED}"
    yield from _fitted(TextTable(title, header, rest, table.note), width)


def _advice(result: Result) -> Table:
    """Each remedy has a line of its own, so that it can be copied whole."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="yellow")
    table.add_column(overflow="fold")
    for kind, lines in (("Note", result.remarks.notes), ("Hint", result.hints)):
        for line in lines:
            table.add_row(kind, Text(";\n".join(printable(line).rsplit("; ", 1))))
    return table


def _rolling(result: Result, name: str) -> Chart:
    at, accuracy, _, _ = zip(*result.performance.rolling, strict=True)
    rises = [(mark.scored, "") for mark in result.drift or () if mark.feature is None]
    caption = "scored predictions" + ("; rules mark rises in errors" if rises else "")
    return Chart([Line(name, at, accuracy, "bold cyan")], caption=caption, log=False, marks=rises)
