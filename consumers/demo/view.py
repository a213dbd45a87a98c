"""The demo's screen. It fits 80 by 24, and grows with the terminal."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from consumers.demo.sample import SWAPPED
from consumers.demo.traffic import Progress
from stream_nb.display import percent
from stream_nb.report.terminal_chart import Chart, Line

COLOURS = ("cyan", "magenta", "green", "blue")
ROWS_BESIDE_CHARTS = 13


@dataclass
class View:
    """The screen. Without `urls` the demo has ended, and it leaves room for the summary."""

    progress: Progress
    urls: Sequence[str] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, 140) - 2
        spare = console.height - ROWS_BESIDE_CHARTS - (0 if self.urls else 2)
        half = (width - 3) // 2
        curve, rolling = self._charts(min(max(spare, 8), 20), console.color_system is not None)
        rows = [
            *self._header(width),
            Text(),
            _beside(curve, rolling, width * 2 // 5, width),
            Text(),
            _beside(self._accuracies(half), self._predictions(options.ascii_only), half, width),
        ]
        if self.urls:
            served = Text.assemble(("Live: ", "dim"), "  ".join(self.urls))
            rows += [Text(), _apart(served, Text("Ctrl-C ends", "dim"), width)]
        yield Padding(Group(*rows), (0, 1), expand=False)

    def _header(self, width: int) -> Iterator[RenderableType]:
        progress = self.progress
        title = Text.assemble(("stream-nb", "bold"), ("  online Naive Bayes on Kafka", "dim"))
        rate = progress.sent / max(progress.elapsed, 0.1)
        figures = Text.assemble((f"{progress.answered:,}", "bold"), " events, paced at ")
        yield _apart(title, figures.append(f"{rate:,.0f}", "bold").append(" a second"), width)
        data = Text("River's ImageSegments: 7 kinds of image patch, 2,310 rows on repeat", "dim")
        left = min(progress.seconds - progress.elapsed, progress.seconds)
        clock = f"{max(left, 0):.0f} s left" if self.urls and left < math.inf else ""
        yield _apart(data, Text(clock, "dim"), width)

    def _charts(self, height: int, coloured: bool) -> tuple[RenderableType, RenderableType]:
        progress, curves, recent = self.progress, [], []
        at = [labels for labels, _ in progress.history]
        for order, (name, scores) in enumerate(progress.scores.items()):
            look = COLOURS[order % len(COLOURS)], 1 if coloured or order else 2
            points = [point for point in scores.curve if point.end >= 10]
            learned, accuracies = [p.learned for p in points], [p.cumulative for p in points]
            curves.append(Line("", learned, accuracies, *look))
            recent.append(Line(name, at, [shares[name] for _, shares in progress.history], *look))
        swap = progress.swap_at, f"{SWAPPED[0]} and {SWAPPED[1]} swap"
        return (
            Group(_title("Learning curve"), Chart(curves, height)),
            Group(_title("Accuracy on the last 1,000"), Chart(recent, height, "", False, [swap])),
        )

    def _accuracies(self, width: int) -> Table:
        table = _table("Accuracy", "", "now", "overall", right={2, 3})
        rows = [
            (name, colour, scores.rolling.accuracy, scores.accuracy)
            for (name, scores), colour in zip(self.progress.scores.items(), cycle(COLOURS))
        ]
        champion = self.progress.champion
        baselines = champion.rolling.baselines, champion.baselines
        rules = zip(("majority", "repeat last"), *baselines, strict=True)
        rows += [(name, "dim", now, overall) for name, now, overall in rules]
        for name, style, now, overall in rows:
            bar = ProgressBar(1, now or 0, width - 30, complete_style=style, finished_style=style)
            table.add_row(Text(name, style), bar, percent(now).rjust(6), percent(overall))
        return table

    def _predictions(self, ascii_only: bool) -> Table:
        right, wrong = "+x" if ascii_only else "✓✗"
        table = _table("Event", f"{next(iter(self.progress.scores))} says", "", "label", right={2})
        for prediction in self.progress.latest:
            if guess := prediction["prediction"]:
                label = prediction["label"]
                mark = (f"{right} ", "green") if guess == label else (f"{wrong} ", "red")
                table.add_row(
                    Text(f"{prediction['id']:<5}", "dim"),
                    Text(guess),
                    Text(f"{prediction['probabilities'][guess]:4.0%}", "dim"),
                    Text.assemble(mark, label.ljust(9)),
                )
        return table


def status(progress: Progress) -> str:
    """The view in one line, for a log."""
    models = (f"{name} {percent(one.rolling.accuracy)}" for name, one in progress.scores.items())
    return f"{progress.answered:,} predictions. Accuracy on the last 1,000: {', '.join(models)}"


def summary(progress: Progress) -> RenderableType:
    """What happened, and what to try next."""
    text = Text(f"{progress.sent:,} events sent, {progress.answered:,} predictions read back.")
    if progress.champion.labels > progress.swap_at:
        text.append(f" At event {progress.swap_at:,} two labels swapped meaning")
        if progress.drift_noticed:
            text.append(f"; drift was flagged by event {progress.drift_noticed:,}")
        text.append(".")
    text.append("\nNext, try your own data: ").append(
        "stream-nb replay FILE --label COLUMN", "bold"
    )
    return Padding(text, (1, 1, 0, 1), expand=False)


def _title(text: str) -> Text:
    return Text(text, "bold", no_wrap=True)


def _table(*headers: str, right: set[int]) -> Table:
    """`right` has the columns that are aligned so."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for at, header in enumerate(headers):
        table.add_column(Text(header), justify="right" if at in right else "left", no_wrap=True)
    return table


def _apart(left: Text, right: Text, width: int) -> Table:
    return _beside(left, right, width - right.cell_len - 1, width, gap=1)


def _beside(
    left: RenderableType, right: RenderableType, split: int, width: int, gap: int = 3
) -> Table:
    widths = split, gap, width - split - gap
    grid = Table.grid(*(Column(width=max(columns, 1), no_wrap=True) for columns in widths))
    grid.add_row(left, "", right)
    return grid
