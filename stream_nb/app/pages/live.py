"""Watch a running service."""

import time
from datetime import datetime
from typing import Any

from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, reactive, render, req, ui

from consumers.admin.contents import Values
from consumers.admin.records import Record
from stream_nb.app import widgets
from stream_nb.app.watch import REFRESH_SECONDS, Failure, Overview, Watcher
from stream_nb.display import duration, percent, printable, several
from stream_nb.evaluation.standings import Standings
from stream_nb.evaluation.tenant_scores import TenantScore
from stream_nb.replay import Progress
from stream_nb.report import charts, tables, tenants
from stream_nb.report.markup import parts
from stream_nb.report.plot import Axis
from stream_nb.report.text_tables import TextTable

RATE_POINTS = 6
MOST_PARTITIONS = 24
SHOWN_PREDICTIONS = 8


def layout() -> Tag:
    pause = tags.div(ui.input_switch("paused", "Pause", width="auto"), class_="pause")
    ask = tags.div(widgets.tenant_form("watched"), ui.output_ui("watched_tenant"), class_="ask")
    outputs = ui.output_ui("service"), ui.output_ui("standings"), ask, ui.output_ui("letters")
    return tags.div(pause, *outputs, class_="snb live")


def serve(inputs: Inputs, watcher: Watcher) -> None:
    dead_letters: reactive.Value[list[Record] | None] = reactive.value(None)
    scores: reactive.Value[dict[str, TenantScore]] = reactive.value({})

    @render.ui
    def service() -> TagChild:
        """Shiny runs this only while the page is in view."""
        req(not inputs.paused(), cancel_output=True)
        reactive.invalidate_later(REFRESH_SECONDS)
        match watcher.look():
            case Overview() as overview:
                notices = [tags.p(warning, class_="warning") for warning in _warnings(overview)]
            case Failure(last=Overview() as overview) as failure:
                notices = [_outage(failure, overview)]
            case Failure() as failure:
                return _absent(failure)
            case _:
                return widgets.progress("Looking for the service", Progress(0, None))
        dead_letters.set(overview.dead_letters)
        scores.set(overview.now.tenants)
        return _show(overview, notices)

    @render.ui
    def standings() -> TagChild:
        every = list(scores().values())
        return widgets.card(tenants.worst(Standings.of(every))) if every else None

    @render.ui
    def watched_tenant() -> TagChild:
        if not (name := inputs.watched()["name"]):
            return None
        if name not in scores():
            return widgets.problem(f"Nothing has been learned of “{widgets.brief(name)}”.")
        return widgets.card(tenants.scores("This tenant", [scores()[name]]))

    @render.ui
    def letters() -> TagChild:
        """These may be large, so they are sent only when they change."""
        return None if (records := dead_letters()) is None else _dead_letters(records)


def _absent(failure: Failure) -> Tag:
    advice = widgets.empty(
        "Kafka does not answer" if failure.unanswered else "No service to watch",
        "This page keeps trying. If your service is elsewhere, start the app with its settings: ",
        tags.code("stream-nb app --config config.toml"),
        ". To see a sample service: ",
        tags.code("stream-nb demo --app"),
    )
    advice.append(widgets.problem(failure.cause))
    return advice


def _outage(failure: Failure, last: Overview) -> Tag:
    what = "Kafka has not answered" if failure.unanswered else "The service can't be read"
    since = f"since {_clock(last.now.time)} ({duration(time.time() - last.now.time)} ago)"
    message = f"{what} {since}, so the figures below are from then. The cause: {failure.cause}"
    return widgets.problem(message).add_class("outage")


def _show(overview: Overview, notices: list[Tag]) -> TagList:
    """Each part keeps its place whatever else there is, so that the page can update it there."""
    kafka, topics = overview.settings.kafka, overview.settings.topics
    where = f"Reads “{topics.input}” and writes “{topics.output}” on {kafka.bootstrap_servers}"
    per_tenant = bool(overview.now.tenants)
    curves = charts.learning_curve(overview.now.scores, per_tenant), _rolling(overview)
    cards = map(widgets.card, (_models(overview), _partitions(overview)))
    return TagList(
        widgets.heading(f"Group {kafka.group}", where),
        tags.div(*notices),
        _tiles(overview),
        tags.div(*map(ui.HTML, curves), class_="halves"),
        tags.div(*cards, class_="halves"),
        widgets.card(_predictions(overview.predictions)).add_class("rows"),
    )


def _tiles(overview: Overview) -> Tag:
    now, recent = overview.now, overview.past[-RATE_POINTS:]
    champion, first, last = next(iter(now.scores.values())), recent[0], recent[-1]
    rate = max(last.predicted - first.predicted, 0) / (last.time - first.time or 1)
    figures = {
        f"accuracy on the last {champion.rolling.scored:,}": percent(champion.rolling.accuracy),
        "workers": "?" if isinstance(now.workers, str) else f"{len(now.workers):,}",
        "predictions": f"{last.predicted:,}",
        "events a second": f"{rate:,.0f}" if len(recent) > 1 else "-",
        "lag, in records": f"{sum(each.lag for each in now.partitions):,}",
        "dead letters": f"{sum(each.dead_letters for each in now.partitions):,}",
    }
    tiles = (tags.div(tags.strong(figure), name) for name, figure in figures.items())
    return tags.div(*tiles, class_="tiles")


def _warnings(overview: Overview) -> list[str]:
    damaged = [
        f"The state of partition {number} can't be read, so its figures are behind: {each.damage}."
        for number, each in enumerate(overview.now.partitions)
        if each.damage and not each.committed
    ]
    return [concern.message for concern in overview.concerns] + damaged[:3]


def _rolling(overview: Overview) -> str:
    past = [point for point in overview.past if None not in point.accuracies]
    if len(past) < 2:
        return ""
    ago = [point.time - overview.now.time for point in past]
    lines: list[Any] = [(ago, y) for y in zip(*(point.accuracies for point in past), strict=True)]
    across = Axis(min(ago[0], -30), 0, "seconds ago", lambda second: f"{0 - second:g}")
    curves = dict(zip(overview.now.scores, lines, strict=False))
    plot, keys = charts.accuracies(across, curves, (lines[-2], lines[-1]))
    caption = "The share of the last 1,000 predictions that were right."
    return parts.chart("Rolling accuracy", plot, keys, caption)


def _models(overview: Overview) -> TextTable:
    scores = overview.now.scores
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


def _partitions(overview: Overview) -> TextTable:
    now = overview.now
    workers = {"?": range(len(now.partitions))} if isinstance(now.workers, str) else now.workers
    owners = {number: name for name, owned in workers.items() for number in owned}
    furthest = sorted(enumerate(now.partitions), key=lambda item: -item[1].lag)[:MOST_PARTITIONS]
    rows = [
        (
            str(number),
            owners.get(number, "none"),
            *(f"{count:,}" for count in (each.lag, each.predicted, each.waiting)),
            f"{duration(now.time - each.committed)} ago" if each.committed else "never",
        )
        for number, each in sorted(furthest)
    ]
    cut = f"The {len(rows)} furthest behind. " * (len(rows) < len(now.partitions))
    header = ("partition", "owner", "lag", "predicted", "waiting", "committed")
    return TextTable("Partitions", header, rows, f"{cut}Waiting events have no label yet.", 2)


def _predictions(predictions: list[Values]) -> TextTable:
    def row(said: Values) -> list[str]:
        guess, label = said["prediction"], said.get("label")
        mark = "" if None in (guess, label) else "✓ " if guess == label else "✗ "
        when = _clock(datetime.fromisoformat(said["time"]).timestamp())
        sure = percent(said.get("probabilities", {}).get(guess))
        about = when, *(said.get(name, "") for name in names)
        cells = *about, guess or "none", sure, f"{mark}{label or ''}"
        return [widgets.brief(str(cell)) for cell in cells]

    names = ("tenant", "id") if any("tenant" in said for said in predictions) else ("id",)
    rows = list(map(row, predictions[::-1][:SHOWN_PREDICTIONS]))
    header = ("time", *names, "prediction", "probability", "label")
    return TextTable("Latest predictions", header, rows, "" if rows else "None yet.", len(header))


def _dead_letters(records: list[Record]) -> Tag:
    def letter(record: Record) -> Tag:
        topic, partition, offset, why = map(
            record.header, ("topic", "partition", "offset", "message")
        )
        text = (record.value or b"").decode(errors="backslashreplace")
        whole = "\n".join(map(printable, text.split("\n")))
        return tags.div(
            widgets.caption(
                f"{_clock(record.time / 1000)} · {topic}[{partition}] at offset {offset}"
            ),
            tags.p(why),
            tags.details(tags.summary(widgets.brief(whole, 200) or "(empty)"), tags.pre(whole)),
            class_="letter",
        )

    letters = list(map(letter, reversed(records))) or [widgets.caption("None.")]
    return tags.figure(tags.h4("Latest dead letters"), *letters)


def _clock(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds)
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().date() else f"{moment:%F %H:%M}"
