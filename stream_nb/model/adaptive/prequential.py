"""The adaptive predict-then-learn loop: both models learn, and the one in the lead answers."""

from stream_nb.model import evidence as plain_evidence
from stream_nb.model import welford
from stream_nb.model.adaptive import evidence, prototypes, referee, restart, training, wild
from stream_nb.model.adaptive.reading import Tracker, Workspace, is_number, read
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Structured
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.decision import Rule
from stream_nb.model.prequential import Forecast, Reasons, choose_contest, conclude, explain_row
from stream_nb.model.state import State

LIGHTEST, HEAVIEST = 1e-6, 100.0
"""The bounds on how much one event counts in the tracker, relative to the mean weight."""


@loop
def predict_then_learn(
    state: State,
    slots: Codes,
    cells: Cells,
    steps: Steps,
    tracker: Tracker,
    room: Workspace,
    rule: Rule,
    forecast: Forecast,
    reasons: Reasons,
) -> None:
    """Take the steps one by one. A late label is judged by what both models would say now."""
    at, plain, tables = 0, room.plain, tracker.tables
    tame = Cells(cells.starts, cells.codes, room.tame)
    for step in range(len(steps.rows)):
        row, label = steps.rows[step], steps.labels[step]
        tracks, factor = referee.is_sure_to_answer(state, tracker), 1.0
        if not tracks or (label != NO_CLASS and referee.is_contest(tables.head[0])):
            plain_evidence.score_row(state, slots, cells, row, plain)
            factor = referee.temper(tables.head[0], plain)
            plain_evidence.normalise(plain)

        readings = room.readings[: read(state, slots, tracker, cells, row, room.readings)]
        evidence.set_priors(tables, room, room.scores)
        for reading in readings:
            evidence.add_reading(tables, room, reading, room.scores)
        scale = prototypes.add_nearness(tables, room, readings)
        plain_evidence.normalise(room.scores)

        if steps.predicts[step]:
            tracks = tracks or referee.tracker_answers(tracker, rule, plain)
            for model_column, column in enumerate(tracker.columns):
                tracked = 0.0 if column == NO_CLASS else room.scores[column]
                answer = tracked if tracks else plain[model_column]
                forecast.probabilities[at, model_column] = answer
            conclude(state, rule, forecast, at)
            if len(reasons.prior) and choose_contest(rule, forecast, reasons, at):
                if tracks:
                    _explain_tracker(tracker, room, readings, scale, reasons, at)
                else:
                    explain_row(state, slots, cells, row, reasons, at)
                    reasons.prior[at] *= factor
                    for cell in range(cells.starts[row], cells.starts[row + 1]):
                        reasons.cells[cell] *= factor
            at += 1
        if label != NO_CLASS:
            class_ = tables.classes[tracker.columns[label]]
            wild.screen(state, slots, tame, label, tables, class_, readings)
            _learn(tracker, room, readings, scale, cells.values, label, steps.weights[step])
            welford.learn_row(state, slots, tame, row, label, steps.weights[step])


@inline
def _learn(
    tracker: Tracker,
    room: Workspace,
    readings: Structured,
    scale: float,
    values: Floats,
    model_label: int,
    weight: float,
) -> None:
    tables, label, errors = tracker.tables, tracker.columns[model_label], room.scores
    head = tables.head[0]
    head.mean_weight += (weight - head.mean_weight) / (head.lessons + 1)
    weight = min(max(weight / head.mean_weight, LIGHTEST), HEAVIEST)
    heed = min(weight, 1.0)  # An average must not overshoot.
    is_known = referee.has_seen(tracker, model_label)  # Missing a new class is no error.
    usurper = NO_CLASS
    if is_known and referee.is_contest(head):
        referee.keep_score(head, room.plain, model_label, room.scores, label, weight)
    if is_known:
        usurper = restart.watch_class(tables, label, room.scores, heed)
    for column in range(len(errors)):
        errors[column] = is_known * weight * ((column == label) - errors[column])
    training.learn_prior(tables, room, label, heed)
    if scale:
        prototypes.learn(tables, room, readings, scale, label, heed)
    training.learn_cells(tables, room, readings, values, label, heed)
    if usurper != NO_CLASS:
        restart.restart_class(tables, label)
        restart.restart_class(tables, usurper)


@inline
def _explain_tracker(
    tracker: Tracker, room: Workspace, readings: Structured, scale: float, why: Reasons, at: int
) -> None:
    # Where all other probabilities are zero, the rival may be a class that the shard lacks.
    for other in range(len(tracker.columns)):
        if other != why.chosen[at] and not referee.has_seen(tracker, why.rival[at]):
            why.rival[at] = other
    chosen, rival = tracker.columns[why.chosen[at]], tracker.columns[why.rival[at]]
    tables, scores = tracker.tables, room.parts
    evidence.set_priors(tables, room, scores)
    why.prior[at] = scores[chosen] - scores[rival]
    for reading in readings:
        scores[chosen] = scores[rival] = 0.0
        evidence.add_reading(tables, room, reading, scores)
        if scale and is_number(reading):
            for column in (chosen, rival):
                scores[column] += prototypes.part_of(tables, room, reading, scale, column)
        why.cells[reading.cell] = scores[chosen] - scores[rival]
