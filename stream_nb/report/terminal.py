"""A result in the terminal."""

from collections.abc import Iterator
from dataclasses import replace

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from stream_nb.display import percent, printable
from stream_nb.report import tables
from stream_nb.report.findings import Findings
from stream_nb.report.terminal_chart import Chart, Line, learning_curve


def summary(result: Findings) -> Iterator[RenderableType]:
    """The curves and tables, and last, where the eye rests, the accuracy beside the baselines."""
    yield Text(printable(tables.title(result)), "bold")
    yield Text(tables.counts(result), "dim")
    name = printable(next(iter(result.performances)))
    if result.scores.curve:
        yield Text("\nAccuracy so far", "bold")
        curve = learning_curve(result.scores, name=name)
        yield replace(curve, caption=tables.LEARNED[result.tenants is not None])
    if result.drift and len(result.performance.rolling) > 1:
        yield Text(f"\nAccuracy of the last {result.performance.window:,} predictions", "bold")
        yield _rolling(result, name)
    for table in tables.all_tables(result):
        yield from ("", table)
    if result.remarks.notes or result.hints:
        yield ""
        yield _advice(result)
    good, sentence = tables.verdict(result)
    majority, repeat = map(percent, result.baselines)
    in_order = f", repeating the last label {repeat}" if result.method == "replay" else ""
    yield Text.assemble(
        (f"\nAccuracy {percent(result.accuracy)}", "bold"),
        f"   (majority class {majority}{in_order})\n",
        (printable(sentence), "green" if good else "yellow"),
    )


def _advice(result: Findings) -> Table:
    """Each remedy has a line of its own, so that it can be copied whole."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="yellow")
    table.add_column(overflow="fold")
    for kind, lines in (("Note", result.remarks.notes), ("Hint", result.hints)):
        for line in lines:
            table.add_row(kind, Text(";\n".join(printable(line).rsplit("; ", 1))))
    return table


def _rolling(result: Findings, name: str) -> Chart:
    at, accuracy, _, _ = zip(*result.performance.rolling, strict=True)
    rises = [(mark.scored, "") for mark in result.drift or () if mark.feature is None]
    caption = "scored predictions" + ("; rules mark rises in errors" if rises else "")
    return Chart([Line(name, at, accuracy, "bold cyan")], caption=caption, log=False, marks=rises)
