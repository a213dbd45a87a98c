"""The whole report."""

from html import escape
from importlib.resources import files

from stream_nb.evaluation.terminal import percent
from stream_nb.replay import tables
from stream_nb.replay.report import charts
from stream_nb.replay.report.features import distributions
from stream_nb.replay.result import Result
from stream_nb.text_tables import TextTable

STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(result: Result) -> str:
    """A document that needs no other file."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<title>{escape(tables.title(result))}</title>"
        f"<style>body{{margin:0;background:#f5f6f8}}{STYLE}</style></head>"
        f"<body>{body(result)}</body></html>\n"
    )


def body(result: Result) -> str:
    """The report, to stand in another page."""
    features = distributions(result.summary)
    return (
        f'<div class="snb report"><h1>{escape(tables.title(result))}</h1>'
        f'<p class="caption">{escape(tables.counts(result))}</p>{findings(result)}'
        f"{features and '<h2>What the model has learned</h2>'}{features}</div>"
    )


def findings(result: Result) -> str:
    """All but the title and the features' distributions."""
    scored, performance = result.scores.scored, result.performance
    beside = [
        charts.learning_curve({name: each.scores for name, each in result.performances.items()}),
        card(tables.folds(result)) if performance.folds else "",
        charts.calibration(result),
        charts.confusion_matrix(result),
        card(tables.classes(result.scores)) if scored else "",
        card(tables.drift(result)) if result.drift else "",
        charts.scatter(result),
    ]
    return "".join(
        [
            headline(result),
            remarks(result),
            card(tables.models(result)) if scored else "",
            charts.rolling_accuracy(result),
            f'<div class="halves">{"".join(beside)}</div>',
        ]
    )


def headline(result: Result) -> str:
    """The accuracy beside the baselines, and which is ahead."""
    good, sentence = tables.verdict(result)
    names = (
        f"accuracy of {tables.champion(result)}",
        "guessing the majority",
        "repeating the last label",
    )
    tiles = "".join(
        f"<div><strong>{percent(share)}</strong>{escape(name)}</div>"
        for name, share in zip(names, (result.accuracy, *result.baselines), strict=True)
    )
    tone = "good" if good else "warning"
    return f'<div class="tiles">{tiles}</div><p class="{tone}">{escape(sentence)}</p>'


def remarks(result: Result) -> str:
    """Notes on the input, hints, and the first bad rows."""
    items = "".join(f"<li>{escape(line)}</li>" for line in (*result.remarks.notes, *result.hints))
    listed = f"<figure><h4>Worth checking</h4><ul>{items}</ul></figure>" if items else ""
    return listed + (card(tables.bad_rows(result)) if result.rejected else "")


def card(table: TextTable) -> str:
    """A table, which scrolls by itself where it is too wide."""
    return f'<figure class="scroll">{table.html()}</figure>'
