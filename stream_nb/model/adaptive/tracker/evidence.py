"""The tracker's scores: a term for the prior and one for each cell, as in Naive Bayes."""

import math

from stream_nb.model.adaptive.tracker.reading import Workspace, is_number
from stream_nb.model.adaptive.tracker.tables import FAST, RECENT, SLOW, Tables
from stream_nb.model.adaptive.tracker.weights import DOUBT
from stream_nb.model.arrays import Floats, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.logarithm import log
from stream_nb.model.state import PRIOR_SLOT

FIRST_TRUST = (0.07, 0.15, 0.03)
"""The weight that each kind of a cell's evidence starts with."""
FIRST_SHARE_TRUST = (0.0, 0.5)
STRONGEST = 6.0
"""The most that one bell can say against a class, in log odds."""
EXCESS_SCALE = 5.6
"""Brings a difference of shares to about the size of a bell's evidence."""


@inline
def set_priors(tables: Tables, room: Workspace, scores: Floats) -> None:
    """Start each score from its class's share of recent labels: minus infinity until it has one."""
    for column in range(len(scores)):
        class_ = tables.classes[column]
        score = 0.0 if class_.last else -math.inf
        for speed in range(2):
            room.log_shares[speed, column] = evidence = log(class_.shares[speed] + DOUBT)
            score += (FIRST_SHARE_TRUST[speed] + tables.trust[PRIOR_SLOT, speed].value) * evidence
        scores[column] = score


@inline
def add_reading(tables: Tables, room: Workspace, reading: Structured, scores: Floats) -> None:
    """Add a cell's term to each class's score."""
    trust = (FIRST_TRUST[RECENT] + tables.trust[reading.group, RECENT].value) * EXCESS_SCALE
    if is_number(reading):
        _add_effects(tables.bins[reading.link, reading.bin], reading.strength, trust, scores)
    else:
        _add_effects(tables.tokens[reading.slot], reading.strength, trust, scores)
    if reading.graded:
        _add_bells(tables, room, reading, FAST, scores)
        _add_bells(tables, room, reading, SLOW, scores)


@inline
def _add_effects(effects: Structured, strength: float, trust: float, scores: Floats) -> None:
    for column in range(len(scores)):
        scores[column] += strength * (effects[column].value + trust * effects[column].excess)


@inline
def _add_bells(
    tables: Tables, room: Workspace, reading: Structured, speed: int, scores: Floats
) -> None:
    """Each class's log density of the rank, relative to the best or to a flat density."""
    bells, rings = tables.bells[reading.link, speed], room.rings[reading.link, speed]
    rank, best = reading.rank, 0.0
    for column in range(len(rings)):
        gap = rank - bells[column].mean
        rings[column] = density = bells[column].log_height - gap * gap * bells[column].precision
        best = max(best, density)
    trust = FIRST_TRUST[speed] + tables.trust[reading.slot, speed].value
    for column in range(len(rings)):
        rings[column] = evidence = max(rings[column] - best, -STRONGEST)
        scores[column] += trust * evidence
