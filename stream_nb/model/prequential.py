"""The predict-then-learn loop: each event is predicted with just the lessons before it.

>>> from stream_nb import OnlineNaiveBayes
>>> OnlineNaiveBayes().prequential([[1.0], [9.0], [2.0], [8.0]], list("abab")).predictions
array([None, 'a', 'a', 'b'], dtype=object)
"""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Floats, Indexes
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.decision import Rule, decide, likeliest
from stream_nb.model.evidence import add_cell, normalise, score_row, set_priors
from stream_nb.model.state import PRIOR_SLOT, State
from stream_nb.model.welford import learn_row

NO_MEMO = -1


class Forecast(NamedTuple):
    """One row for each step that predicts.

    Classes are in the order of their first lesson, and a prediction knew the first `known`.
    `memos` holds what the model wants back with each event's label: see `Learner.run`.
    """

    probabilities: Floats
    predicted: Classes
    known: Classes
    learned: Indexes
    memos: Floats

    @classmethod
    def empty(cls, size: int, classes: int, memo_width: int = 0) -> Self:
        """Room for a kernel to fill."""
        predicted, known = np.empty(size, np.int32), np.empty(size, np.int32)
        learned, memos = np.empty(size, np.int64), np.empty((size, memo_width))
        return cls(np.empty((size, classes)), predicted, known, learned, memos)

    @classmethod
    def blank(cls, size: int, classes: int, memo_width: int = 0) -> Self:
        """What a model says that has learned nothing."""
        predicted, known = np.full(size, NO_CLASS, np.int32), np.zeros(size, np.int32)
        learned, memos = np.zeros(size, np.int64), np.full((size, memo_width), np.nan)
        return cls(np.zeros((size, classes)), predicted, known, learned, memos)


class Memos(NamedTuple):
    """Where each late lesson finds the memo of its event's prediction.

    `rows` has an entry for each step, which is read only if the step learns without predicting.
    It is NO_MEMO, or a row of `earlier`, or `len(earlier) + n` for the run's own nth prediction.
    """

    earlier: Floats
    rows: Indexes

    @classmethod
    def none(cls, steps: int, memo_width: int) -> Self:
        """For steps of which none has a memo."""
        return cls(np.empty((0, memo_width)), np.full(steps, NO_MEMO))


class Reasons(NamedTuple):
    """The parts of the log odds of each chosen class against its rival. Empty unless wanted.

    The chosen class is the prediction, or the most probable class if the model abstained.
    `cells` runs parallel to the batch's cells.
    """

    chosen: Classes
    rival: Classes
    prior: Floats
    cells: Floats
    scratch: Floats

    @classmethod
    def empty(cls, size: int, cells: int, classes: int) -> Self:
        """Room for a kernel to fill."""
        chosen, rival = np.full(size, NO_CLASS, np.int32), np.full(size, NO_CLASS, np.int32)
        return cls(chosen, rival, np.zeros(size), np.zeros(cells), np.empty(classes))


@inline
def conclude(state: State, rule: Rule, forecast: Forecast, at: int) -> None:
    """Fill in the rest of a forecast from its probabilities."""
    known = state.head[0].classes
    while known > 0 and state.weight[PRIOR_SLOT, known - 1] == 0:
        known -= 1
    forecast.predicted[at] = decide(rule, forecast.probabilities[at])
    forecast.known[at] = known
    forecast.learned[at] = state.head[0].learned


@inline
def choose_contest(rule: Rule, forecast: Forecast, reasons: Reasons, at: int) -> bool:
    """Pick the two classes that an explanation compares. False if there are not two yet."""
    probabilities, scratch = forecast.probabilities[at], reasons.scratch
    for column in range(len(scratch)):
        scratch[column] = probabilities[column] if column < forecast.known[at] else -math.inf
    chosen = forecast.predicted[at]
    reasons.chosen[at] = likeliest(rule, scratch, NO_CLASS) if chosen == NO_CLASS else chosen
    reasons.rival[at] = likeliest(rule, scratch, reasons.chosen[at])
    return bool(reasons.rival[at] != NO_CLASS)


@inline
def explain_row(state: State, slots: Codes, cells: Cells, row: int, why: Reasons, at: int) -> None:
    """Write the parts of the log odds of the chosen class against its rival."""
    chosen, rival, scores = why.chosen[at], why.rival[at], why.scratch
    set_priors(state, scores)
    why.prior[at] = scores[chosen] - scores[rival]
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        scores[chosen] = scores[rival] = 0.0
        add_cell(state, slots[cells.codes[cell]], cells.values[cell], scores)
        why.cells[cell] = scores[chosen] - scores[rival]


@loop
def predict_then_learn(
    state: State,
    slots: Codes,
    cells: Cells,
    steps: Steps,
    rule: Rule,
    forecast: Forecast,
    reasons: Reasons,
    terms: Floats,
) -> None:
    """Take the steps one by one, so that each prediction knows exactly the lessons before it."""
    at = 0
    for step in range(len(steps.rows)):
        row, label = steps.rows[step], steps.labels[step]
        if steps.predicts[step]:
            score_row(state, slots, cells, row, forecast.probabilities[at], terms)
            normalise(forecast.probabilities[at])
            conclude(state, rule, forecast, at)
            if len(reasons.prior) and choose_contest(rule, forecast, reasons, at):
                explain_row(state, slots, cells, row, reasons, at)
            at += 1
        if label != NO_CLASS:
            learn_row(state, slots, cells, row, label, steps.weights[step])
