"""What the loop asks of the tracker: to score an event, to learn it, and to explain it."""

import math

from stream_nb.model.adaptive.tracker import evidence, prototypes, restart, training
from stream_nb.model.adaptive.tracker.reading import Tracker, Workspace, is_number
from stream_nb.model.arrays import NO_CLASS, Floats, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.evidence import normalise

LIGHTEST, HEAVIEST = 1e-6, 100.0
"""The bounds on how much one event counts, relative to the mean weight."""
FEWEST_LESSONS = 16
RETURNS = 3
"""How often the label must go back to an earlier class to show that rows are not sorted by it."""


@inline
def is_mixed(tracker: Tracker) -> bool:
    """Whether the classes come mixed. Sorted rows could teach only to repeat the last label."""
    head = tracker.tables.head[0]
    return bool(head.returns >= RETURNS and head.lessons >= FEWEST_LESSONS)


@inline
def _has_seen(tracker: Tracker, model_column: int) -> bool:
    column = tracker.columns[model_column]
    return bool(column != NO_CLASS and tracker.tables.classes[column].last > 0)


@inline
def score(tracker: Tracker, room: Workspace, readings: Structured, out: Floats) -> float:
    """Write the score of each of the model's classes that it has seen.

    Returns the scale of the event's distances, which `learn` and `explain` need.
    """
    evidence.set_priors(tracker.tables, room, room.scores)
    for reading in readings:
        evidence.add_reading(tracker.tables, room, reading, room.scores)
    scale = prototypes.add_nearness(tracker.tables, room, readings)
    for column in range(len(out)):
        speaks = is_mixed(tracker) and _has_seen(tracker, column)
        out[column] = room.scores[tracker.columns[column]] if speaks else math.nan
    return scale


@inline
def relative_weight(tracker: Tracker, weight: float) -> float:
    """Count a lesson's weight in the mean, and return it in proportion to that."""
    head = tracker.tables.head[0]
    head.mean_weight += (weight - head.mean_weight) / (head.lessons + 1)
    return float(min(max(weight / head.mean_weight, LIGHTEST), HEAVIEST))


@inline
def learn(
    tracker: Tracker,
    room: Workspace,
    readings: Structured,
    scale: float,
    values: Floats,
    model_label: int,
    weight: float,
) -> None:
    """Learn the event that was scored last."""
    tables, label, errors = tracker.tables, tracker.columns[model_label], room.scores
    normalise(errors)
    heed = min(weight, 1.0)  # An average must not overshoot.
    is_known = _has_seen(tracker, model_label)  # Missing a new class is no error.
    usurper = restart.watch_class(tables, label, errors, heed) if is_known else NO_CLASS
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
def explain(
    tracker: Tracker,
    room: Workspace,
    readings: Structured,
    scale: float,
    contest: tuple[int, int],
    factor: float,
    parts: Floats,
) -> None:
    """Add to each cell's part what it says for one class against another, times a factor."""
    chosen, rival = tracker.columns[contest[0]], tracker.columns[contest[1]]
    tables, scores = tracker.tables, room.parts
    for reading in readings:
        scores[chosen] = scores[rival] = 0.0
        evidence.add_reading(tables, room, reading, scores)
        if scale and is_number(reading):
            for column in (chosen, rival):
                scores[column] += prototypes.part_of(tables, room, reading, scale, column)
        parts[reading.cell] += factor * (scores[chosen] - scores[rival])
