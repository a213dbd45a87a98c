"""The adaptive predict-then-learn loop: both models learn, and the one in the lead answers."""

from typing import NamedTuple

import numpy as np

from stream_nb.model import evidence as plain
from stream_nb.model import welford
from stream_nb.model.adaptive import evidence, ruler, training
from stream_nb.model.adaptive.tables import Tables
from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Floats
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.decision import Rule, likeliest
from stream_nb.model.prequential import Forecast, Reasons, _explain, choose_contest, conclude
from stream_nb.model.state import State

APPRENTICESHIP = 30
"""The tracker may answer only after this many lessons."""
HEAVIEST = 100.0
"""The most that one event's weight can count in the tracker, relative to the mean weight."""


class Shard(NamedTuple):
    """The tracker and the statistics that it lies beside, which may be the whole model's."""

    tables: Tables
    state: State
    slots: Codes
    columns: Classes  # the shard's column for each of the model's, or NO_CLASS
    apart: bool  # whether `state` is another than the model's


class Workspace(NamedTuple):
    """Room for one event."""

    plain: Floats  # probabilities, by the model's columns
    tracked: Floats  # probabilities, then errors, by the shard's columns
    scratch: Floats


@inline
def _track(shard: Shard, cells: Cells, row: int, room: Workspace) -> None:
    evidence.set_priors(shard.tables, room.tracked)
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        slot, value = np.int64(shard.slots[cells.codes[cell]]), cells.values[cell]
        evidence.add_cell(shard.state, shard.tables, slot, value, room.scratch, room.tracked)
    plain.normalise(room.tracked)


@inline
def _has_seen(shard: Shard, model_column: int) -> bool:
    column = shard.columns[model_column]
    return bool(column != NO_CLASS and shard.tables.classes[column].lessons > 0)


@inline
def _tracker_answers(shard: Shard, rule: Rule, room: Workspace) -> bool:
    """It must lead, and know the class that the plain model favours and at least one other."""
    head = shard.tables.head[0]
    if head.lead <= 0 or head.lessons < APPRENTICESHIP:
        return False
    favourite = likeliest(rule, room.plain, NO_CLASS)
    return _has_seen(shard, favourite) and bool(
        shard.tables.classes[shard.columns[favourite]].lessons < head.lessons
    )


@inline
def _explain_tracker(
    shard: Shard, cells: Cells, row: int, why: Reasons, at: int, scratch: Floats
) -> None:
    # A class that the shard has not seen can be the rival only if all others have underflowed.
    chosen = shard.columns[why.chosen[at]]
    rival = shard.columns[why.rival[at]] if _has_seen(shard, why.rival[at]) else chosen
    scores = why.scratch[: len(scratch)]
    evidence.set_priors(shard.tables, scores)
    why.prior[at] = scores[chosen] - scores[rival]
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        slot, value = np.int64(shard.slots[cells.codes[cell]]), cells.values[cell]
        scores[chosen] = scores[rival] = 0.0
        evidence.add_cell(shard.state, shard.tables, slot, value, scratch, scores)
        why.cells[cell] = scores[chosen] - scores[rival]


@inline
def _judge(shard: Shard, label: int, weight: float, room: Workspace) -> None:
    """Score both models against the label, and turn the tracker's probabilities into errors."""
    head, column, errors = shard.tables.head[0], shard.columns[label], room.tracked
    head.mean_weight += (weight - head.mean_weight) / (head.lessons + 1)
    relative = min(weight / head.mean_weight, HEAVIEST) if _has_seen(shard, label) else 0.0
    if relative > 0:
        training.keep_score(shard.tables, column, errors[column], room.plain[label], relative)
    for each in range(len(errors)):
        errors[each] = relative * ((each == column) - errors[each])
    training.learn_prior(shard.tables, column, errors)


@inline
def _learn_row(
    state: State,
    slots: Codes,
    shard: Shard,
    cells: Cells,
    row: int,
    label: int,
    weight: float,
    room: Workspace,
) -> None:
    """Teach the tracker, and the plain statistics all but wild readings: they never forget."""
    tables, column, errors, present = shard.tables, shard.columns[label], room.tracked, 0
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        slot = shard.slots[cells.codes[cell]]
        present += evidence.is_present(shard.state, slot, cells.values[cell])
    # Each cell's weights correct the same error, so the more cells, the smaller their steps.
    pace = np.sqrt(np.sqrt(10 / max(present, 4)))
    welford.start_lesson(state, label, weight)
    if shard.apart:
        welford.start_lesson(shard.state, column, weight)
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        code, value = cells.codes[cell], cells.values[cell]
        slot = np.int64(shard.slots[code])
        if evidence.is_present(shard.state, slot, value):
            reading = evidence.read(shard.state, tables, slot, value)
            training.learn_marks(tables, slot, reading, column, errors, pace)
            if reading.group == slot:
                wild = ruler.is_wild(tables.rulers[reading.link], value)
                training.learn_number(tables, reading, value, column, errors, pace, room.scratch)
                if wild:
                    continue
        welford.learn_cell(state, slots[code], value, label, weight)
        if shard.apart:
            welford.learn_cell(shard.state, shard.slots[code], value, column, weight)


@loop
def predict_then_learn(
    state: State,
    slots: Codes,
    cells: Cells,
    steps: Steps,
    shard: Shard,
    room: Workspace,
    rule: Rule,
    forecast: Forecast,
    reasons: Reasons,
) -> None:
    """Take the steps one by one. A late label is judged by what both models would say now."""
    at = 0
    for step in range(len(steps.rows)):
        row, label, weight = steps.rows[step], steps.labels[step], steps.weights[step]
        learns = label != NO_CLASS and weight > 0
        plain.predict_row(state, slots, cells, row, room.plain)
        tracks = steps.predicts[step] and _tracker_answers(shard, rule, room)
        if tracks or learns:
            _track(shard, cells, row, room)
        if steps.predicts[step]:
            for model_column, column in enumerate(shard.columns):
                tracked = 0.0 if column == NO_CLASS else room.tracked[column]
                answer = tracked if tracks else room.plain[model_column]
                forecast.probabilities[at, model_column] = answer
            conclude(state, rule, forecast, at)
            if len(reasons.prior) and choose_contest(rule, forecast, reasons, at):
                if tracks:
                    _explain_tracker(shard, cells, row, reasons, at, room.scratch)
                else:
                    _explain(state, slots, cells, row, reasons, at)
            at += 1
        if learns:
            _judge(shard, label, weight, room)
            _learn_row(state, slots, shard, cells, row, label, weight, room)
