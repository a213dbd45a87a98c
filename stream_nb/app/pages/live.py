"""Watch a running service."""

from datetime import datetime
from typing import Any

import msgspec
from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, reactive, render, req, ui

from stream_nb.app import widgets
from stream_nb.app.watch import REFRESH_SECONDS, Record, Sight, Watcher
from stream_nb.replay import Progress
from stream_nb.report import charts, tables
from stream_nb.report.markup import parts
from stream_nb.report.plot import Axis
from stream_nb.report.text_tables import TextTable, percent, several

RATE_MOMENTS = 6
MOST_PARTITIONS = 24
STALL_SECONDS = 30


def layout() -> Tag:
    pause = tags.div(ui.input_switch("paused", "Pause", width="auto"), class_="pause")
    return tags.div(pause, ui.output_ui("service"), class_="snb live")


def serve(inputs: Inputs, watcher: Watcher) -> None:
    @render.ui
    def service() -> TagChild:
        """Shiny runs this only while the page is in view."""
        req(not inputs.paused(), cancel_output=True)
        reactive.invalidate_later(REFRESH_SECONDS)
        match watcher.look():
            case Sight() as sight:
                return _show(sight)
            case str(problem):
                return _absent(problem)
        return widgets.progress("Looking for the service", Progress(0, None))


def _absent(problem: str) -> Tag:
    advice = widgets.empty(
        "No service to watch",
        "Start the app with your workers' settings, as in ",
        tags.code("stream-nb app --config config.toml"),
        ", or see a sample service with ",
        tags.code("stream-nb demo --app"),
        ". This page keeps trying.",
    )
    advice.append(widgets.problem(problem))
    return advice


def _show(sight: Sight) -> TagList:
    kafka, topics = sight.settings.kafka, sight.settings.topics
    where = f"Reads “{topics.input}” and writes “{topics.output}” on {kafka.bootstrap_servers}"
    curves = charts.learning_curve(sight.now.scores), _rolling(sight)
    return TagList(
        widgets.heading(f"Group {kafka.group}", where),
        _tiles(sight),
        *(tags.p(warning, class_="warning") for warning in _warnings(sight)),
        tags.div(*map(ui.HTML, curves), class_="halves"),
        tags.div(widgets.card(_models(sight)), widgets.card(_partitions(sight)), class_="halves"),
        widgets.card(_predictions(sight.predictions)).add_class("rows"),
        widgets.card(_dead_letters(sight.dead_letters)).add_class("rows"),
    )


def _tiles(sight: Sight) -> Tag:
    now, recent = sight.now, sight.past[-RATE_MOMENTS:]
    champion, first, last = next(iter(now.scores.values())), recent[0], recent[-1]
    rate = max(last.predicted - first.predicted, 0) / (last.time - first.time or 1)
    figures = {
        f"accuracy on the last {champion.rolling.scored:,}": percent(champion.rolling.accuracy),
        "predictions": f"{last.predicted:,}",
        "events a second": f"{rate:,.0f}" if len(recent) > 1 else "-",
        "lag, in records": f"{sum(each.lag for each in now.partitions):,}",
        "dead letters": f"{sum(each.dead_letters for each in now.partitions):,}",
    }
    tiles = (tags.div(tags.strong(figure), name) for name, figure in figures.items())
    return tags.div(*tiles, class_="tiles")


def _warnings(sight: Sight) -> list[str]:
    """A worker checkpoints even without input, so a long silence means that there is none."""
    now, partitions = sight.now.time, sight.now.partitions
    warnings = [
        f"The state of partition {number} can't be read, so its figures are behind: {each.damage}."
        for number, each in enumerate(partitions)
        if each.damage and not each.committed
    ]
    patience = sight.settings.worker.checkpoint_interval + STALL_SECONDS
    if silent := sum(now - each.committed > patience for each in partitions if each.committed):
        warnings.append(
            f"No worker has committed {several(silent, 'partition')} for over {_age(patience)}. "
            "Check that one is running: stream-nb status"
        )
    return warnings[-3:]


def _rolling(sight: Sight) -> str:
    past = [point for point in sight.past if None not in point.accuracies]
    if len(past) < 2:
        return ""
    ago = [point.time - sight.now.time for point in past]
    lines: list[Any] = [(ago, y) for y in zip(*(point.accuracies for point in past), strict=True)]
    across = Axis(min(ago[0], -30), 0, "seconds ago", lambda second: f"{0 - second:g}")
    curves = dict(zip(sight.now.scores, lines, strict=False))
    plot, keys = charts.accuracies(across, curves, (lines[-2], lines[-1]))
    caption = "The share of the last 1,000 predictions that were right."
    return parts.chart("Rolling accuracy", plot, keys, caption)


def _models(sight: Sight) -> TextTable:
    scores = sight.now.scores
    champion = next(iter(scores.values()))
    rows = [
        (
            name,
            "challenger" if at else "champion",
            percent(each.rolling.accuracy),
            percent(each.accuracy),
            "-" if each.log_loss is None else f"{each.log_loss:.3f}",
        )
        for at, (name, each) in enumerate(scores.items())
    ]
    rules = (tables.MAJORITY, tables.REPEAT), champion.rolling.baselines, champion.baselines
    rows += [(n, "baseline", percent(a), percent(b), "") for n, a, b in zip(*rules, strict=True)]
    header = ("model", "role", "recent", "overall", "log loss")
    note = f"The champion has {several(champion.scored, 'scored prediction')}."
    return TextTable("Accuracy by model", header, rows, note, 2)


def _partitions(sight: Sight) -> TextTable:
    now = sight.now
    furthest = sorted(enumerate(now.partitions), key=lambda item: -item[1].lag)[:MOST_PARTITIONS]
    rows = [
        (
            str(number),
            *(f"{count:,}" for count in (each.lag, each.predicted, each.waiting)),
            f"{_age(now.time - each.committed)} ago" if each.committed else "never",
        )
        for number, each in sorted(furthest)
    ]
    cut = f"The {len(rows)} furthest behind. " * (len(rows) < len(now.partitions))
    header = ("partition", "lag", "predicted", "waiting", "committed")
    return TextTable("Partitions", header, rows, f"{cut}Waiting events have no label yet.")


def _predictions(records: list[Record]) -> TextTable:
    rows = [(_clock(record), *_prediction(record.value)) for record in records]
    header = ("time", "id", "prediction", "probability", "label")
    return TextTable("Latest predictions", header, rows, "" if rows else "None yet.", len(header))


def _prediction(value: bytes) -> list[str]:
    """Of an array, the last. The topic may also hold what some other program has written."""
    try:
        said = msgspec.json.decode(value)
        said = said[-1] if isinstance(said, list) else said
        guess, label = said["prediction"], said.get("label")
        mark = "" if None in (guess, label) else "✓ " if guess == label else "✗ "
        sure = percent(said.get("probabilities", {}).get(guess))
        cells = [str(said.get("id", "")), guess or "none", sure, mark + (label or "")]
        return [widgets.brief(cell) for cell in cells]
    except (ValueError, LookupError, TypeError, AttributeError):
        return ["", "(not a prediction)", "", ""]


def _dead_letters(records: list[Record]) -> TextTable:
    def row(record: Record) -> list[str]:
        names = ("topic", "partition", "offset", "message")
        topic, partition, offset, why = (record.headers.get(f"stream-nb-{n}", "") for n in names)
        text = widgets.brief(record.value[:400].decode(errors="replace"))
        return [_clock(record), widgets.brief(why, 200), text, f"{topic}[{partition}] at {offset}"]

    header, rows = ("time", "why", "record", "from"), list(map(row, records))
    return TextTable("Latest dead letters", header, rows, "" if rows else "None.", len(header))


def _clock(record: Record) -> str:
    moment = datetime.fromtimestamp(record.time / 1000)
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().date() else f"{moment:%F %H:%M}"


def _age(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
