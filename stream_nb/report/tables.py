"""A result in words and tables, for the terminal, the report and the app alike."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from stream_nb.display import listed, percent, several
from stream_nb.evaluation.performance import Performance
from stream_nb.evaluation.scores import Scores
from stream_nb.evaluation.tenant_scores import ANOTHER, MOST_LISTED, OTHER
from stream_nb.report import tenants
from stream_nb.report.findings import Findings
from stream_nb.report.text_tables import TextTable
from stream_nb.settings.events import EventSettings

MOST_CLASSES = 30
MOST_FOLDS = 20
MOST_MARKS = 8
MOST_SOURCES = 8
MAJORITY, REPEAT = "majority", "repeat last"
LEARNED = "events learned", "events that the tenant had taught"
"""The axis of a learning curve, without tenants and with them."""


def title(result: Findings) -> str:
    """What was run on what."""
    names = [PurePath(source).name for source in result.sources]
    kind = "Replay" if result.method == "replay" else "Evaluation"
    return f"{kind} of {' and '.join(names) if len(names) == 2 else listed(names, 1)}"


def setup(result: Findings) -> str:
    """Which model predicted which column of which data, and what it was not shown."""
    events, model = EventSettings.stored(result.saved.events), result.saved.choose().settings
    each = f", with a model for each “{model.per}”" if model.per else ""
    data = listed((PurePath(source).name for source in result.sources), MOST_SOURCES)
    text = f"{model.kind.capitalize()} Naive Bayes predicts “{events.label}” in {data}{each}."
    if events.include:
        text += f" Features: {', '.join(events.include)}."
    ids = [f"{events.id} (the event id)"] * (events.id not in ("", EventSettings.id))
    left = ", ".join([*events.ignore, *ids])
    return f"{text} Left out: {left}." if left else text


def counts(result: Findings) -> str:
    """How it was run, and on how much."""
    scores = result.scores
    parts = [several(result.events, "event"), f"{scores.scored:,} scored"]
    if result.standings:
        parts[0] += f" of {several(result.standings.count, 'tenant')}"
    if result.method == "replay" and result.events > scores.labels:
        parts.append(f"{result.events - scores.labels:,} without a label")
    if scores.labels - scores.scored > 1:
        parts.append(f"{scores.labels - scores.scored:,} with no prediction")
    if result.rejected:
        parts.append(f"{result.rejected:,} rejected")
    return f"{result.description[0].upper()}{result.description[1:]}: {', '.join(parts)}."


def champion(result: Findings) -> str:
    """What a sentence calls the first model."""
    first, *others = result.performances
    return f"the {first} model" if others else "the model"


def verdict(result: Findings) -> tuple[bool, str]:
    """Whether the model beats both baselines, and a sentence that says so."""
    accuracy, (majority, repeat) = result.accuracy, result.baselines
    if accuracy is None or majority is None or repeat is None:
        return False, "No prediction was scored: none was made after a label had been learned."
    repeat *= result.method == "replay"  # The order of the rows means nothing to an evaluation.
    rule = "repeating the last label" if repeat > majority else "guessing the majority class"
    model = f"T{champion(result)[1:]}"
    gap = 100 * (accuracy - max(majority, repeat))
    own = result.performance
    if majority > 0.95 and own.average_precision and own.positive == own.scores.rarest:
        chance = own.scores.per_class[own.positive or ""].support / own.scores.scored
        return own.average_precision > 2 * chance, (
            f"{own.positive!r} is rare, so accuracy says little. {model} ranks it with an average "
            f"precision of {own.average_precision:.2f}, where chance gives {chance:.3f}."
        )
    if abs(gap) < 0.05:
        return False, f"{model} is no better than {rule}."
    if gap > 0:
        return True, f"{model} is {gap:.1f} points ahead of {rule}."
    why = " Labels come in runs." if repeat > majority else ""
    return False, f"{model} is {-gap:.1f} points behind {rule}.{why}"


def models(result: Findings) -> TextTable:
    """Each model beside the baselines."""
    figures = [_figures(each) for each in result.performances.values()]
    names = [name for name in figures[0] if any(row[name] != "-" for row in figures)]
    rows = [
        (model, *(row[name] for name in names))
        for model, row in zip(result.performances, figures, strict=True)
    ]
    blank = [""] * (len(names) - 1)
    rules = zip(
        (MAJORITY, REPEAT)[: 1 + (result.method == "replay")], result.baselines, strict=False
    )
    rows += [(rule, percent(share), *blank) for rule, share in rules] if names else []
    positive = result.performance.positive
    meanings = {
        "temporal": "Temporal is kappa against repeating the last label.",
        "AP": f"AP is the average precision for the class {positive!r}.",
    }
    note = " ".join(meanings[name] for name in names if name in meanings)
    return TextTable("Scores", ("model", *names), rows, note)


def folds(result: Findings) -> TextTable:
    """Each fold's accuracy, their mean and their deviation."""
    tested = {name: each for name, each in result.performances.items() if each.folds}
    columns = [each.folds[:MOST_FOLDS] for each in tested.values()]
    rows = [(str(at), *map(percent, row)) for at, row in enumerate(zip(*columns, strict=False), 1)]
    spreads = zip(*(each.spread for each in tested.values()), strict=True)
    rows += [(n, *map(percent, row)) for n, row in zip(("mean", "deviation"), spreads, strict=True)]
    more = len(result.performance.folds) - MOST_FOLDS
    note = f"The mean includes {more:,} more folds." if more > 0 else ""
    return TextTable("Accuracy by fold", ("fold", *tested), rows, note)


def classes(scores: Scores) -> TextTable:
    """Precision, recall and F1 of the largest classes."""
    shown, each = largest(scores, MOST_CLASSES), list(scores.per_class.items())
    rows = [
        (name, f"{own.support:,}", percent(own.precision), percent(own.recall), percent(own.f1))
        for name, own in map(each.__getitem__, shown)
    ]
    header = ("class", "events", "precision", "recall", "F1")
    return TextTable("Classes", header, rows, left_out(scores, shown))


def thresholds(performance: Performance) -> TextTable:
    """What each threshold on one class would flag, and that class's calibration."""
    name = performance.flagged_class or ""
    rows = [
        (
            f"{row.threshold:g}",
            *map(_small_percent, (row.flagged, row.precision, row.recall, row.said, row.observed)),
        )
        for row in performance.thresholds.get(name, ())
    ]
    header = ("threshold", "flagged", "precision", "recall", "said", "observed")
    note = (
        "Said and observed are the class's mean probability and its real share, between that "
        "threshold and the next. Set model.thresholds, or model.flag_rate for a share."
    )
    return TextTable(f"Thresholds for {name!r}", header, rows, note)


def _small_percent(share: float | None) -> str:
    return f"{share:.2%}" if share and share < 0.01 else percent(share)


def confusion(scores: Scores) -> TextTable:
    """The counts for the largest classes."""
    shown = largest(scores, MOST_CLASSES)
    names = [scores.classes[at] for at in shown]
    cells = scores.confusion[np.ix_(shown, shown)].tolist()
    rows = [(name, *(f"{n:,}" for n in row)) for name, row in zip(names, cells, strict=True)]
    header = ("label \\ prediction", *names)
    return TextTable("Confusion matrix", header, rows, left_out(scores, shown))


def drift(result: Findings) -> TextTable:
    """The first rises in errors, and each feature's first shift."""
    rises = [mark for mark in result.drift or () if mark.feature is None]
    shifts: dict[str, list[int]] = {}
    for mark in result.drift or ():
        if mark.feature is not None:
            shifts.setdefault(mark.description, []).append(mark.scored)
    found = [(mark.scored, mark.description) for mark in rises[:MOST_MARKS]] + [
        (at[0], f"{words} ({len(at)} times)" if len(at) > 1 else words)
        for words, at in list(shifts.items())[:MOST_MARKS]
    ]
    rows = [(words, f"{at:,}") for at, words in sorted(found)]
    note = f"These came first. Rises in errors: {len(rises)}; features that shifted: {len(shifts)}."
    note = note if len(rows) < len(rises) + len(shifts) else ""
    return TextTable("Drift", ("what", "first noticed"), rows, note if rows else "None was found.")


def bad_rows(result: Findings) -> TextTable:
    """The first rows that were rejected."""
    rows = [(bad.place, bad.message) for bad in result.remarks.first_bad]
    more = result.rejected - len(rows)
    note = f"… and {more:,} more" if more else ""
    return TextTable(f"Rejected: {result.rejected:,}", ("where", "why"), rows, note, 2)


def all_tables(result: Findings) -> Iterator[TextTable]:
    """The tables that apply, in reading order."""
    if result.scores.scored:
        yield models(result)
        if result.performance.folds:
            yield folds(result)
        yield classes(result.scores)
        if result.performance.flagged_class:
            yield thresholds(result.performance)
        if has_matrix(result):
            yield confusion(result.scores)
        if result.standings:
            yield tenants.worst(result.standings)
    if result.drift is not None:
        yield drift(result)
    if result.rejected:
        yield bad_rows(result)


def has_matrix(result: Findings) -> bool:
    """Tenants that each have their own classes would leave a confusion matrix almost empty."""
    return not result.standings or len(result.scores.classes) <= MOST_CLASSES


def largest(scores: Scores, most: int) -> list[int]:
    """The positions of the named classes with the most labels, in order of name."""
    order = np.argsort(-scores.confusion.sum(axis=1), kind="stable").tolist()
    return sorted([at for at in order if scores.classes[at] not in (OTHER, ANOTHER)][:most])


def left_out(scores: Scores, shown: list[int]) -> str:
    """A note for a table that has no room for every class."""
    total = len(scores.classes)
    if OTHER in scores.classes:
        return f"The {len(shown)} largest of the first {MOST_LISTED} classes that tenants had."
    return f"The {len(shown)} largest of {total:,} classes." if len(shown) < total else ""


def _figures(performance: Performance) -> dict[str, str]:
    scores = performance.scores
    numbers = {
        "log loss": scores.log_loss,
        "kappa": scores.kappa,
        "temporal": scores.temporal_kappa if performance.rolling else None,
        "AUC": performance.roc_auc,
        "AP": performance.average_precision,
    }
    return {
        "accuracy": percent(scores.accuracy),
        "balanced": percent(scores.balanced_accuracy),
        **{name: "-" if value is None else f"{value:.3f}" for name, value in numbers.items()},
    }
