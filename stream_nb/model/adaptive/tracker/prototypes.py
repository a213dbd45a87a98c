"""Prototypes: a few typical events of each class, which tell what numbers say only together.

They move as in online k-means, and each number's weight in the distance is learned
(Hammer and Villmann, 2002).
"""

import numpy as np

from stream_nb.model.adaptive.tracker.reading import Workspace, is_number
from stream_nb.model.adaptive.tracker.tables import NEAR, PROTOTYPES, Tables
from stream_nb.model.adaptive.tracker.weights import descend, flushed
from stream_nb.model.arrays import Structured
from stream_nb.model.compiled import inline
from stream_nb.model.state import PRIOR_SLOT

FIRST_TRUST, LEAST_TRUST = 0.5, 0.025
EVENT_STEP, NUMBER_STEP = 0.3, 0.09
SLOWEST = 0.1
"""The least part of the way that a prototype moves towards an event."""


@inline
def _relevance(tables: Tables, reading: Structured) -> float:
    return float(reading.strength * (FIRST_TRUST + tables.trust[reading.slot, NEAR].value))


@inline
def _gap(tables: Tables, room: Workspace, reading: Structured, column: int) -> float:
    gap = reading.rank - tables.centres[reading.link, column, room.nearest[column]]
    return float(gap * gap)


@inline
def _trust(tables: Tables) -> float:
    return float(FIRST_TRUST + tables.trust[PRIOR_SLOT, NEAR].value)


@inline
def add_nearness(tables: Tables, room: Workspace, readings: Structured) -> float:
    """Take from each class's score the distance to its nearest prototype.

    Distances are divided by their mean over the classes. Returns that factor, or 0 if unused.
    """
    distances, measured = room.distances.flat, False
    for each in range(room.distances.size):
        distances[each] = 0
    for reading in readings:
        if is_number(reading) and reading.strength:
            centres, measured = tables.centres[reading.link].flat, True
            rank, relevance = np.float32(reading.rank), np.float32(_relevance(tables, reading))
            for each in range(room.distances.size):
                gap = rank - centres[each]
                distances[each] += relevance * gap * gap
    if not measured:
        return 0.0
    total, seen = 0.0, 0
    for column in range(len(room.scores)):
        nearest, least = 0, room.distances[column, 0]
        for each in range(1, tables.classes[column].placed):
            distance = room.distances[column, each]
            nearest, least = each if distance < least else nearest, min(distance, least)
        room.nearest[column] = nearest
        if tables.classes[column].last:
            total, seen = total + least, seen + 1
    scale = 1 / (total / max(seen, 1) + 0.001)
    for column in range(len(room.scores)):
        room.scores[column] -= _trust(tables) * scale * room.distances[column, room.nearest[column]]
    return scale


@inline
def part_of(
    tables: Tables, room: Workspace, reading: Structured, scale: float, column: int
) -> float:
    """One number's part of what `add_nearness` added to a class's score."""
    weight = _trust(tables) * scale * _relevance(tables, reading)
    return -weight * _gap(tables, room, reading, column)


@inline
def _adjust(trust: Structured, gradient: float, step: float) -> None:
    descend(trust, gradient, step)
    trust.value = max(trust.value, LEAST_TRUST - FIRST_TRUST)


@inline
def learn(
    tables: Tables, room: Workspace, readings: Structured, scale: float, label: int, heed: float
) -> None:
    """Learn how far to trust the distances, and move a prototype of the label's class."""
    errors, class_, gradient = room.scores, tables.classes[label], 0.0
    for column in range(len(errors)):
        gradient -= errors[column] * room.distances[column, room.nearest[column]]
    _adjust(tables.trust[PRIOR_SLOT, NEAR], gradient * scale, EVENT_STEP)
    moved = room.nearest[label]
    if class_.placed < PROTOTYPES:
        moved = class_.placed
        class_.placed += 1
    class_.uses[moved] = min(class_.uses[moved] + heed, 1 / SLOWEST)
    rate = heed / class_.uses[moved]
    for reading in readings:
        if is_number(reading) and reading.strength:
            gradient = 0.0
            for column in range(len(errors)):
                gradient -= errors[column] * _gap(tables, room, reading, column)
            _adjust(tables.trust[reading.slot, NEAR], gradient * scale, NUMBER_STEP)
            centre = tables.centres[reading.link, label, moved]
            centre = flushed(centre + rate * (reading.rank - centre))
            tables.centres[reading.link, label, moved] = centre
