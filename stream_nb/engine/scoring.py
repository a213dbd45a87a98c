"""Pairing each label with the prediction that was published for its event."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.engine.join import Match
from stream_nb.engine.tickets import EventTicket, Published
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.model.arrays import NO_CLASS, Flags, Floats, Indexes, distinct, integers
from stream_nb.model.batch import Steps
from stream_nb.model.explanation import Explanation
from stream_nb.model.prequential import Forecast
from stream_nb.table.coded import factorize


class Predictions(NamedTuple):
    """One model's forecast for some rows of the events."""

    classes: list[str]
    rows: Indexes
    forecast: Forecast
    explanations: list[Explanation | None] | None


def publish(model: str, predictions: Predictions, tickets: Mapping[int, EventTicket]) -> None:
    """Write each prediction on its row's ticket, if the event will wait."""
    probabilities, predicted, known, learned = predictions.forecast[:4]
    for classes in distinct(known).tolist():
        rows = known == classes
        table = np.ascontiguousarray(probabilities[rows, :classes], "<f8")
        said = map(
            Published,
            repeat(model),
            repeat(msgspec.json.encode(predictions.classes[:classes])),
            table.view(f"V{8 * classes}").ravel().tolist() if classes else repeat(b""),
            predicted[rows].tolist(),
            learned[rows].tolist(),
        )
        for row, published in zip(predictions.rows[rows].tolist(), said, strict=True):
            if ticket := tickets.get(row):
                ticket.published.append(published)


def score(
    model: str, predictions: Predictions, steps: Steps, items: Indexes, matches: Sequence[Match]
) -> Scored:
    """A row for each step that learns. Its labels are columns of the predictions' classes."""
    probabilities, predicted, _, learned = predictions.forecast[:4]
    labelled = steps.labels != NO_CLASS
    prompt = labelled[steps.predicts]
    if not prompt.all():
        probabilities, predicted, learned = (
            probabilities[prompt],
            predicted[prompt],
            learned[prompt],
        )
    scored = Scored(predictions.classes, steps.labels[labelled], predicted, probabilities, learned)
    if not matches:
        return scored
    late = [matches[item].event for item in items[~steps.predicts].tolist()]
    return _with_late(model, scored, steps.predicts[labelled], late)


def _with_late(model: str, prompt: Scored, is_prompt: Flags, events: list[EventTicket]) -> Scored:
    """Spread the prompt rows out, and fill the rest from the events' tickets."""
    said = [p for event in events for p in event.published if p.model == model]
    rows = np.flatnonzero(~is_prompt)
    if len(said) < len(events):  # A challenger that came later has said nothing of some.
        rows = rows[[any(p.model == model for p in event.published) for event in events]]
    rosters, codes = factorize([p.classes for p in said])
    columns = {name: column for column, name in enumerate(prompt.classes)}
    places = [
        [columns.setdefault(n, len(columns)) for n in msgspec.json.decode(r)] for r in rosters
    ]
    size = len(is_prompt)
    predicted, learned = np.full(size, NO_CLASS, np.int32), np.zeros(size, np.int64)
    probabilities = np.zeros((size, len(columns)))
    predicted[is_prompt], learned[is_prompt] = prompt.predicted, prompt.learned
    probabilities[is_prompt, : len(prompt.classes)] = prompt.probabilities
    learned[rows] = integers([p.learned for p in said])
    for code, place in enumerate(places):
        own = np.flatnonzero(codes == code)
        group = [said[at] for at in own.tolist()]
        predicted[rows[own]] = np.array([*place, NO_CLASS])[integers([p.predicted for p in group])]
        stored = np.frombuffer(b"".join([p.probabilities for p in group]), "<f8")
        probabilities[rows[own, None], place] = stored.reshape(len(group), len(place))
    return Scored(list(columns), prompt.truth, predicted, probabilities, learned)


def widen(probabilities: Floats, classes: int) -> Floats:
    """The same probabilities with zeros for classes that came later."""
    return np.pad(probabilities, ((0, 0), (0, classes - probabilities.shape[1])))


def chain_scored(parts: Sequence[Scored]) -> Scored:
    """Consecutive scored rows as one."""
    if len(parts) == 1:
        return parts[0]
    classes = list(dict.fromkeys(name for part in parts for name in part.classes))
    columns = {name: column for column, name in enumerate(classes)}
    moved = []
    for part in parts:
        places = np.array([*map(columns.__getitem__, part.classes), NO_CLASS], np.int32)
        probabilities = np.zeros((len(part.truth), len(classes)))
        probabilities[:, places[:-1]] = part.probabilities
        moved.append((places[part.truth], places[part.predicted], probabilities, part.learned))
    return Scored(classes, *map(np.concatenate, zip(*moved, strict=True)))


def chain_predictions(parts: Sequence[Predictions]) -> Predictions:
    """Consecutive predictions of one model as one."""
    if len(parts) == 1:
        return parts[0]
    classes = parts[-1].classes
    forecasts = [
        part.forecast._replace(probabilities=widen(part.forecast.probabilities, len(classes)))
        for part in parts
    ]
    forecast = Forecast(*map(np.concatenate, zip(*forecasts, strict=True)))
    why = [explanation for part in parts for explanation in part.explanations or ()]
    return Predictions(
        classes, np.concatenate([part.rows for part in parts]), forecast, why or None
    )
