"""Predicting many events with a model that is not learning meanwhile, on all cores."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import Codes, Floats
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.compiled import loop
from stream_nb.model.evidence import (
    add_gaussian,
    add_token,
    derive_densities,
    log_density,
    normalise,
    set_priors,
)
from stream_nb.model.state import FEATURE, TOKEN, State
from stream_nb.model.statistics import Statistics
from stream_nb.model.threads import spread

CELLS_A_TASK = 2**18
BLOCK = 64
"""The rows of a matrix that are scored side by side."""


class Frozen(NamedTuple):
    """What every prediction would work out again: log priors, and each key's log likelihoods."""

    slots: Codes
    priors: Floats
    tokens: Floats


def predict_all(statistics: Statistics, batches: Sequence[Batch]) -> Floats:
    """The class probabilities of the batches' rows."""
    out = np.empty((sum(map(len, batches)), len(statistics.classes)))
    spread(lambda task: task(), list(_tasks(statistics, batches, out)))
    return out


def _tasks(
    statistics: Statistics, batches: Sequence[Batch], out: Floats
) -> Iterator[Callable[[], None]]:
    state, classes = statistics.state, len(statistics.classes)
    keys: Sequence[str] | None = None
    for batch in batches:
        if batch.keys != keys:
            keys = batch.keys
            model = Frozen(statistics.find(keys), np.empty(classes), np.zeros((len(keys), classes)))
            _freeze(state, model)
        own, out = out[: len(batch)], out[len(batch) :]
        cells, matrix = batch.cells, batch.cells.as_matrix(len(model.slots))
        size = max(CELLS_A_TASK * len(batch) // max(len(cells.values), 1), BLOCK)
        for start in range(0, len(batch), size):
            part = own[start : start + size]
            if matrix is None or len(part) < BLOCK:
                rest = cells._replace(starts=cells.starts[start:])
                yield partial(_predict, state, model, rest, part)
            else:
                scratch = np.empty((1 + classes, BLOCK))
                yield partial(_predict_matrix, state, model, matrix[start:], scratch, part)


@loop
def _freeze(state: State, model: Frozen) -> None:
    set_priors(state, model.priors)
    for code, slot in enumerate(model.slots):
        if state.entries[slot].role == TOKEN:
            add_token(state, slot, 1.0, model.tokens[code])
        elif state.entries[slot].role == FEATURE and state.entries[slot].pending:
            derive_densities(state, slot)


@loop
def _predict(state: State, model: Frozen, cells: Cells, out: Floats) -> None:
    has_numbers = len(state.moments) > 0
    for row in range(len(out)):
        scores = out[row]
        for column in range(len(scores)):
            scores[column] = model.priors[column]
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            code, value = cells.codes[cell], cells.values[cell]
            if math.isnan(value):
                continue
            if has_numbers and state.entries[model.slots[code]].role == FEATURE:
                add_gaussian(state, model.slots[code], value, scores)
            else:
                for column in range(len(scores)):
                    scores[column] += value * model.tokens[code, column]
        normalise(scores)


@loop
def _predict_matrix(
    state: State, model: Frozen, matrix: Floats, scratch: Floats, out: Floats
) -> None:
    """`_predict` with the loop over rows innermost, where the compiler can vectorise it."""
    classes = len(model.priors)
    values = scratch[classes]
    for first in range(0, len(out), BLOCK):
        rows = min(BLOCK, len(out) - first)
        for column in range(classes):
            scratch[column, :] = model.priors[column]
        for code in range(len(model.slots)):
            entry = state.entries[model.slots[code]]
            for row in range(rows):
                values[row] = matrix[first + row, code]
            for column in range(classes):
                scores = scratch[column]
                if entry.role == FEATURE:
                    moment = state.moments[entry.link, column]
                    shape = moment.centre, moment.precision, moment.log_height
                    for row in range(rows):
                        added = log_density(values[row], *shape)
                        scores[row] += 0.0 if math.isnan(values[row]) else added
                else:
                    each = model.tokens[code, column]
                    for row in range(rows):
                        scores[row] += 0.0 if math.isnan(values[row]) else values[row] * each
        for row in range(rows):
            for column in range(classes):
                out[first + row, column] = scratch[column, row]
            normalise(out[first + row])
