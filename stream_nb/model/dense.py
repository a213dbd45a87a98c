"""A shortcut for events that all have the same numeric fields. It gives the same bits.

The statistics are copied so that each class's features lie side by side. The processor can then
update several features with one instruction.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Codes, Flags, Floats
from stream_nb.model.batch import Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.decision import Rule
from stream_nb.model.evidence import (
    TINY,
    density,
    derive_densities,
    log_density,
    normalise,
    set_priors,
)
from stream_nb.model.prequential import Forecast, conclude
from stream_nb.model.state import FEATURE, State
from stream_nb.model.welford import combine, start_lesson

FEWEST_STEPS = 64
"""Fewer don't repay the copying."""


class Sheets(NamedTuple):
    """The fields of MOMENT, and the weights, each with a row for each class."""

    weight: Floats
    mean: Floats
    variance: Floats
    centre: Floats
    precision: Floats
    log_height: Floats
    regular: Flags

    @classmethod
    def empty(cls, classes: int, features: int) -> Self:
        """Room for a kernel to fill."""
        return cls._make([*np.empty((6, classes, features)), np.empty(features, np.bool_)])


def dense_form(state: State, lesson: Lesson) -> tuple[Codes, Floats, Steps, Sheets] | None:
    """The arguments of this module's kernels, if they can take the lesson."""
    slots, cells, steps = lesson
    if len(steps.rows) < FEWEST_STEPS or state.head["decay"][0] > 0:
        return None
    matrix = cells.as_matrix(len(slots))
    if matrix is None or (state.entries["role"][slots] != FEATURE).any():
        return None
    if len(set(slots.tolist())) < len(slots):
        return None
    return slots, matrix, steps, Sheets.empty(state.head["classes"][0], len(slots))


@inline
def _load(state: State, slot: int, sheets: Sheets, feature: int) -> None:
    for column in range(len(sheets.weight)):
        moment, at = state.moments[state.entries[slot].link, column], (column, feature)
        sheets.weight[at] = state.weight[slot, column]
        sheets.mean[at], sheets.variance[at] = moment.mean, moment.variance
    _load_densities(state, slot, sheets, feature)


@inline
def _load_densities(state: State, slot: int, sheets: Sheets, feature: int) -> None:
    entry = state.entries[slot]
    if entry.pending:
        derive_densities(state, slot)
    sheets.regular[feature] = entry.regular
    for column in range(len(sheets.weight)):
        moment, at = state.moments[entry.link, column], (column, feature)
        sheets.centre[at], sheets.precision[at] = moment.centre, moment.precision
        sheets.log_height[at] = moment.log_height


@inline
def _store(state: State, slot: int, sheets: Sheets, feature: int) -> None:
    for column in range(len(sheets.weight)):
        _store_class(state, slot, sheets, feature, column)


@inline
def _store_class(state: State, slot: int, sheets: Sheets, feature: int, column: int) -> None:
    entry, at = state.entries[slot], (column, feature)
    moment = state.moments[entry.link, column]
    state.weight[slot, column] = sheets.weight[at]
    moment.mean, moment.variance = sheets.mean[at], sheets.variance[at]
    entry.known |= sheets.weight[at] > 0
    entry.pending = 2


@inline
def _learn_row(sheets: Sheets, values: Floats, label: int, added: float) -> None:
    weights, means, variances = sheets.weight[label], sheets.mean[label], sheets.variance[label]
    for feature in range(len(values)):
        value, before = values[feature], (weights[feature], means[feature], variances[feature])
        mean, variance = combine(*before, added, value, 0.0)
        after = before if math.isnan(value) else (before[0] + added, mean, variance)
        weights[feature], means[feature], variances[feature] = after


@inline
def _derive_row(sheets: Sheets, label: int) -> bool:
    """Give a class the densities of regular features. False if some feature is not one."""
    means, variances, regular = sheets.mean[label], sheets.variance[label], True
    centres, precisions = sheets.centre[label], sheets.precision[label]
    log_heights = sheets.log_height[label]
    for feature in range(len(means)):
        centres[feature] = means[feature]
        precisions[feature], log_heights[feature] = density(variances[feature])
    for feature in range(len(means)):
        regular &= sheets.regular[feature] & (variances[feature] > TINY)
    return regular


@inline
def _evidence(sheets: Sheets, column: int, feature: int, value: float) -> float:
    at = column, feature
    return log_density(value, sheets.centre[at], sheets.precision[at], sheets.log_height[at])


@inline
def _add_evidence(sheets: Sheets, values: Floats, scores: Floats) -> None:
    """Two classes at a time, so that neither sum waits for its previous addition."""
    for first in range(0, len(scores), 2):
        second = min(first + 1, len(scores) - 1)
        one, other = scores[first], scores[second]
        for feature in range(len(values)):
            if not math.isnan(values[feature]):
                one += _evidence(sheets, first, feature, values[feature])
                other += _evidence(sheets, second, feature, values[feature])
        scores[first], scores[second] = one, other


@loop
def learn(state: State, slots: Codes, matrix: Floats, steps: Steps, sheets: Sheets) -> None:
    """As `welford.learn`."""
    for feature in range(len(slots)):
        _load(state, slots[feature], sheets, feature)
    for step in range(len(steps.rows)):
        if steps.labels[step] != NO_CLASS:
            start_lesson(state, steps.labels[step], steps.weights[step])
            _learn_row(sheets, matrix[steps.rows[step]], steps.labels[step], steps.weights[step])
    for feature in range(len(slots)):
        _store(state, slots[feature], sheets, feature)


@loop
def predict_then_learn(
    state: State,
    slots: Codes,
    matrix: Floats,
    steps: Steps,
    sheets: Sheets,
    rule: Rule,
    forecast: Forecast,
) -> None:
    """As `prequential.predict_then_learn`, without explanations."""
    for feature in range(len(slots)):
        _load(state, slots[feature], sheets, feature)
    at = 0
    for step in range(len(steps.rows)):
        values, label = matrix[steps.rows[step]], steps.labels[step]
        if steps.predicts[step]:
            set_priors(state, forecast.probabilities[at])
            _add_evidence(sheets, values, forecast.probabilities[at])
            normalise(forecast.probabilities[at])
            conclude(state, rule, forecast, at)
            at += 1
        if label == NO_CLASS:
            continue
        start_lesson(state, label, steps.weights[step])
        _learn_row(sheets, values, label, steps.weights[step])
        if not _derive_row(sheets, label):
            for feature in range(len(slots)):
                if not sheets.regular[feature]:  # Then the state has all its other lessons.
                    _store_class(state, slots[feature], sheets, feature, label)
                elif sheets.variance[label, feature] > TINY:
                    continue
                else:
                    _store(state, slots[feature], sheets, feature)
                _load_densities(state, slots[feature], sheets, feature)
    for feature in range(len(slots)):
        _store(state, slots[feature], sheets, feature)
