"""Predictions as JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from io import BytesIO
from itertools import chain, islice, pairwise, repeat
from typing import Any

import msgspec
import numpy as np

from stream_nb.formats.output.answers import Answers, by_name, run_starts
from stream_nb.model.arrays import Classes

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
    tenant: str | None = None
    abstained: bool = False
    explanation: Any = None
    fields: Any = None
    missing: list[str] | None = None


def write_json(answers: Answers) -> tuple[Sequence[int], list[bytes]]:
    """An object for each event, and an array for an array of events."""
    if not answers.in_array.any():
        return range(len(answers)), _encode_each(predictions(answers))
    each, starts = predictions(answers), run_starts(answers.records)
    records = (
        list(islice(each, stop - start)) if answers.in_array[start] else next(each)
        for start, stop in pairwise(starts)
    )
    return starts[:-1], _encode_each(records)


def _encode_each(records: Iterable[Any]) -> list[bytes]:
    """One buffer that is then cut up is faster than one that grows for each record."""
    return list(map(bytes.rstrip, BytesIO(_ENCODER.encode_lines(records))))


def predictions(answers: Answers) -> Iterator[Prediction]:
    """One for each event. Each number is made as it is written, so it stays in the cache."""
    placed = answers.offsets is not None
    columns: list[Iterable[Any]] = [
        answers.ids or repeat(None),
        _names(answers.classes, answers.predicted),
        _probabilities(answers),
        _names(answers.label_names, answers.labels),
        repeat(answers.model),
        answers.learned.data,
        repeat(answers.partition if placed else None),
        repeat(None) if answers.offsets is None else answers.offsets.data,
    ]
    has_more = answers.explanations or answers.kept or answers.missing or answers.abstained.any()
    if has_more or answers.tenants:
        columns.append(answers.tenants or repeat(None))
    if has_more:
        reasons = (
            why and {"against": why.runner_up, "contributions": why.contributions}
            for why in answers.explanations or repeat(None)
        )
        columns += answers.abstained.tolist(), reasons, answers.kept or repeat(None)
        columns.append(answers.missing or repeat(None))
    return map(Prediction, *columns)


def _names(classes: tuple[str, ...], codes: Classes) -> list[str | None]:
    names: list[str | None] = np.array([*classes, None], object).take(codes).tolist()
    return names


def _all(answers: Answers) -> Iterator[Iterable[Any]]:
    """For each run of predictions that knew the same classes, their probabilities by name."""
    known = answers.known
    for start, stop in pairwise(run_starts(known)):
        order = sorted(range(known[start]), key=answers.classes.__getitem__)
        build = _probabilities_type(tuple(answers.classes[column] for column in order))
        values = iter(answers.probabilities[start:stop].take(order, axis=1).ravel().data)
        yield map(build, *[values] * len(order)) if order else repeat({}, stop - start)


def _probabilities(answers: Answers) -> Iterable[Any]:
    if answers.top is None and answers.names is None:
        return chain.from_iterable(_all(answers))
    return repeat(None) if answers.top == 0 else by_name(answers.classes, *answers.shown())


@lru_cache(16)
def _probabilities_type(classes: tuple[str, ...]) -> Callable[..., Any]:
    """A struct, which is built thrice as fast as a dict, if one can have fields so named."""
    attributes = {f"class{at}": name for at, name in enumerate(classes)}
    try:
        return msgspec.defstruct("Probabilities", list(attributes), rename=attributes, gc=False)
    except ValueError:
        return lambda *probabilities: dict(zip(classes, probabilities, strict=True))
