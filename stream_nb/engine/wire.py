"""Predictions as JSON."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from io import BytesIO
from itertools import chain, pairwise, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.engine.outcome import Outcome, Source
from stream_nb.engine.plan import per_row
from stream_nb.model.arrays import NO_CLASS, Classes

_ENCODER = msgspec.json.Encoder()


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """One published prediction. Fields that are None are left out, except `prediction`."""

    id: Any = None
    prediction: str | msgspec.UnsetType | None = msgspec.UNSET
    probabilities: Any = None
    label: str | None = None
    model: str | None = None
    learned: int | None = None
    partition: int | None = None
    offset: int | None = None
    abstained: bool = False
    explanation: Any = None


def encode_predictions(
    outcome: Outcome, source: Source | None = None
) -> tuple[list[int], list[bytes]]:
    """The records that get an answer, and each one's answer: an array for an array of events."""
    predictions = _predictions(outcome, source or Source())
    records, in_array = outcome.records.tolist(), outcome.events.in_array
    if in_array is None:
        return records, _encode_each(predictions)
    predictions = list(predictions)
    starts = _run_starts(outcome.records)
    answers = (
        predictions[start:stop] if in_array[outcome.rows[start]] else predictions[start]
        for start, stop in pairwise(starts)
    )
    return [records[start] for start in starts[:-1]], _encode_each(answers)


def _encode_each(answers: Iterable[Any]) -> list[bytes]:
    """One buffer that is then cut up is faster than one that grows for each answer."""
    return list(map(bytes.rstrip, BytesIO(_ENCODER.encode_lines(answers))))


def _run_starts(values: NDArray[Any]) -> list[int]:
    """Where each run of equal values starts, and where the last one ends."""
    return [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)] if len(values) else []


def _predictions(outcome: Outcome, source: Source) -> Iterable[Prediction]:
    events, rows = outcome.events, outcome.rows
    ids: Iterable[Any] = events.ids or repeat(None)
    if events.ids and len(rows) < len(events):
        ids = map(events.ids.__getitem__, rows.tolist())
    columns: list[Iterable[Any]] = [
        ids,
        _names(outcome.classes, outcome.predicted),
        chain.from_iterable(_probabilities(outcome)),
        _names(events.labels.classes, events.labels.codes[rows]),
        repeat(outcome.model),
        outcome.learned.tolist(),
        repeat(None if source.offsets is None else source.partition),
        repeat(None) if source.offsets is None else per_row(source.offsets, events)[rows].tolist(),
    ]
    abstained = (outcome.predicted == NO_CLASS) & (outcome.known > 0)
    if outcome.explanations or abstained.any():
        columns.append(abstained.tolist())
    if outcome.explanations:
        columns.append(
            why and {"against": why.runner_up, "contributions": why.contributions}
            for why in outcome.explanations
        )
    return map(Prediction, *columns)


def _names(classes: list[str], codes: Classes) -> list[str | None]:
    names: list[str | None] = np.array([*classes, None], object).take(codes).tolist()
    return names


def _probabilities(outcome: Outcome) -> Iterator[Iterable[Any]]:
    """For each run of predictions that knew the same classes, their probabilities by name."""
    known = outcome.known
    for start, stop in pairwise(_run_starts(known)):
        order = sorted(range(known[start]), key=outcome.classes.__getitem__)
        build = _probabilities_type(tuple(outcome.classes[column] for column in order))
        columns = outcome.probabilities[start:stop].T[order].tolist()
        yield map(build, *columns) if columns else repeat({}, stop - start)


@lru_cache(16)
def _probabilities_type(classes: tuple[str, ...]) -> Callable[..., Any]:
    """A struct, which is built thrice as fast as a dict, if one can have fields so named."""
    attributes = {f"class{at}": name for at, name in enumerate(classes)}
    try:
        return msgspec.defstruct("Probabilities", list(attributes), rename=attributes, gc=False)
    except ValueError:
        return lambda *probabilities: dict(zip(classes, probabilities, strict=True))
