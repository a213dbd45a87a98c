"""Running a batch of mixed tenants through a pool: names to numbers, the kernel, and back."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.model.admission import past_classes
from stream_nb.model.arrays import NO_CLASS, Classes, Floats
from stream_nb.model.batch import Batch, Cells, Steps
from stream_nb.model.evidence import TERMS
from stream_nb.model.keys import field_of, group_of
from stream_nb.model.outliers import RANGE, judge
from stream_nb.model.prequential import Forecast, Reasons
from stream_nb.model.tenants.admission import (
    PAST_SIZE,
    PAST_VOCABULARY,
    WILD,
    Bounds,
    Taught,
    leave_out,
)
from stream_nb.model.tenants.arena import range_of
from stream_nb.model.tenants.pool import Pool
from stream_nb.model.tenants.prequential import (
    FOUND_WILD,
    NEEDS_ROOM,
    NEEDS_WIDTH,
    PROGRESS,
    Given,
    Out,
    Policy,
    predict_then_learn,
)
from stream_nb.model.tenants.vocabulary import NO_KEY, UNNAMED, Names, used_names
from stream_nb.settings.model import Limits


class Lessons(NamedTuple):
    """Steps over a batch. Each has a tenant's number, and a label that is a place in `classes`."""

    batch: Batch
    steps: Steps
    classes: Sequence[str]
    tenants: Classes


class Ran(NamedTuple):
    """The columns of `forecast` and `reasons` are each tenant's own.

    `names` has the place in `classes` of each that was known, and NO_CLASS for the others.
    `refused` has the reason for each step whose class is past a limit. The counters have what else
    was not learned: tokens by group, and readings by field.
    """

    forecast: Forecast
    reasons: Reasons
    classes: list[str]
    names: Classes
    refused: dict[int, str]
    overflow: Counter[str]
    unplaced: Counter[str]
    wild: Counter[str]


Words = Callable[[Sequence[str], Names], Cells | None]
"""Gives for each key the numbers of its words' keys, if any key is a short text."""


def run(model: Pool, shard: Pool | None, lessons: Lessons, limits: Limits, words: Words) -> Ran:
    """Take the steps in order. What is learned is also added to the shard."""
    batch, steps, classes, tenants = lessons
    settings, vocabulary, (starts, codes, values) = model.settings, model.vocabulary, batch.cells
    keys, labels = (
        vocabulary.keys.add(batch.keys).take(codes),
        _numbered(lessons, vocabulary.classes),
    )
    keys[np.isnan(values)] = NO_KEY
    taught = Taught(keys.copy(), values.copy(), np.zeros(len(keys), np.uint8))
    cells = Cells(starts, np.arange(len(keys), dtype=np.uint32), values)
    short = words(batch.keys, vocabulary.keys)
    texts = (short, codes) if short else (Cells(starts[:0], codes[:0], values[:0]), codes[:0])
    order = tenants.astype(np.uint16).argsort(kind="stable")  # A radix sort. Near enough is enough.
    given = Given(
        tenants,
        order,
        steps.predicts.cumsum() - 1,
        steps._replace(labels=labels),
        cells,
        keys,
        taught,
        *texts,
    )
    decay = 1 / settings.half_life if settings.half_life else 0.0
    rule = _thresholds(model), float(settings.min_confidence)
    policy = Policy(Bounds.of(limits), *rule, decay, settings.outliers == "drop", bool(shard))
    width = model.arena.heads["classes"][tenants[tenants != UNNAMED]].max(initial=1)
    out = _empty(int(steps.predicts.sum()), int(width), len(keys), explain=settings.explain > 0)
    own = shard or model
    while status := predict_then_learn(model.arena, own.arena, given, policy, out):
        if status == NEEDS_ROOM:
            model.make_room()
            own.make_room()
        elif status == NEEDS_WIDTH:
            out = _widened(out)
        elif status == FOUND_WILD:
            _judge(model, own, given, out)

    known = out.forecast.known
    names = np.where(np.arange(out.names.shape[1]) < known[:, None], out.names, NO_CLASS)
    known_classes, names = used_names(vocabulary.classes.texts, names)
    vocabulary.sweep()
    over = np.flatnonzero((labels == NO_CLASS) & (steps.labels != NO_CLASS)).tolist()
    sizes = model.arena.heads["classes"]
    refused = {
        s: past_classes(classes[steps.labels[s]], sizes[tenants[s]] + 1, limits) for s in over
    }

    def count(fate: int, name: Callable[[str], str]) -> Counter[str]:
        return Counter(name(batch.keys[code]) for code in codes[taught.fates == fate].tolist())

    left_out = count(PAST_VOCABULARY, group_of), count(PAST_SIZE, field_of), count(WILD, field_of)
    return Ran(out.forecast, out.reasons, known_classes, names, refused, *left_out)


def _numbered(lessons: Lessons, names: Names) -> Classes:
    """The number of each step's class. Classes that no step has get none."""
    classes, labels = used_names(lessons.classes, lessons.steps.labels)
    return np.append(names.add(classes), np.int32(NO_CLASS)).take(labels)


def _thresholds(model: Pool) -> Floats:
    names, given = model.vocabulary.classes, model.settings.decision_thresholds
    thresholds = np.zeros(len(names.texts) + 1)  # The last takes those of unnamed classes.
    thresholds[names.find(list(given))] = list(given.values())
    return thresholds


def _empty(size: int, width: int, cells: int, *, explain: bool) -> Out:
    reasons = Reasons.empty(size * explain, cells * explain, width)
    names, slots = np.zeros((size, width), np.int32), np.zeros((2, cells), np.uint32)
    progress = np.array([(0, -1, -1)], PROGRESS)
    return Out(
        progress,
        Forecast.blank(size, width),
        names,
        reasons,
        *slots,
        np.empty(width),
        np.empty(TERMS),
    )  # type: ignore[call-arg]


def _widened(out: Out) -> Out:
    width = out.names.shape[1]
    more = (0, 0), (0, width // 2 + 1)
    names, probabilities = np.pad(out.names, more), np.pad(out.forecast.probabilities, more)
    return out._replace(
        forecast=out.forecast._replace(probabilities=probabilities),
        names=names,
        reasons=out.reasons._replace(scratch=np.empty(names.shape[1])),
        thresholds=np.empty(names.shape[1]),
    )


def _judge(model: Pool, shard: Pool, given: Given, out: Out) -> None:
    """Keep a wild reading out of its lesson, unless it is one of many."""
    done, cell, column = out.progress.item()
    step = given.order[done]
    number, vocabulary, arena = int(given.tenants[step]), model.vocabulary, model.arena
    start, lessons = range_of(arena, number, out.slots[cell], column)
    row = arena.data[start : start + RANGE.itemsize].view(RANGE)[0]
    pair = (
        vocabulary.keys.texts[given.keys[cell]],
        vocabulary.classes.texts[given.steps.labels[step]],
    )
    before = model.suspicions.setdefault(number, {}).get(pair)
    suspicion, believed = judge(row, lessons, before, given.cells.values[cell])
    model.suspicions[number][pair] = shard.suspicions.setdefault(number, {})[pair] = suspicion
    if not believed:
        leave_out(given.taught, cell, WILD)
