"""The tracker's scores: a term for the prior and one for each cell, as in Naive Bayes."""

import math
from typing import NamedTuple

import numpy as np

from stream_nb.model.adaptive.ruler import locate
from stream_nb.model.adaptive.tables import FAST, RECENT, SLOW, Tables
from stream_nb.model.arrays import Floats, Records
from stream_nb.model.compiled import inline
from stream_nb.model.state import FEATURE, PRIOR_SLOT, TOKEN, State

FIRST_TRUST = (0.07, 0.15, 0.03)
"""The weight that each kind of evidence starts with."""
STRONGEST = 6.0
"""The most that one bell can say against a class, in log odds."""
EXCESS_SCALE = 5.6
"""Brings a difference of shares to about the size of a bell's evidence."""
DOUBT = 0.02
"""Added to a probability before its log is taken, which bounds what one event can prove."""


class Reading(NamedTuple):
    """Where a cell's lessons are kept."""

    group: int  # the slot of its number, or of its token's group
    link: int  # a number's row
    bin_: int
    rank: float
    strength: float  # how much it counts: 0 if it can't tell classes apart


@inline
def is_present(state: State, slot: int, value: float) -> bool:
    """Whether a cell holds anything that the shard keeps."""
    role = state.entries[slot].role
    return bool((role == FEATURE and not math.isnan(value)) or (role == TOKEN and value > 0))


@inline
def _is_contested(state: State, group: int) -> bool:
    seen = 0
    for column in range(state.head[0].classes):
        seen += state.weight[group, column] > 0
        if seen == 2:
            return True
    return False


@inline
def read(state: State, tables: Tables, slot: int, value: float) -> Reading:
    """Look up a present cell.

    As in the plain model, a feature says nothing until it has had two values and two classes.
    """
    entry = state.entries[slot]
    link = np.int64(entry.link)
    if entry.role == FEATURE:
        bin_, rank = locate(tables.rulers[link], value)
        telling = tables.rulers[link].size > 1 and _is_contested(state, slot)
        return Reading(slot, link, bin_, rank, 1.0 if telling else 0.0)
    strength = 1.0 if value == 1 else min(math.log2(1 + value), 8.0)
    telling = state.entries[link].size > 1 and _is_contested(state, link)
    return Reading(link, 0, 0, 0.0, strength if telling else 0.0)


@inline
def mark_of(tables: Tables, slot: int, reading: Reading, column: int) -> Records:
    """What a class has learned of the cell's token, or of its number's bin."""
    if reading.group == slot:
        return tables.bins[reading.link, column, reading.bin_]
    return tables.marks[slot, column]


@inline
def trust_in(tables: Tables, group: int, kind: int) -> float:
    """The weight of one kind of a feature's evidence."""
    return float(FIRST_TRUST[kind] + tables.trust[group, kind].value)


@inline
def ring_bells(tables: Tables, reading: Reading, speed: int, out: Floats) -> None:
    """Write each class's log density of the rank, relative to the best or to a flat density."""
    best = 0.0
    for column in range(len(out)):
        bell = tables.bells[reading.link, column, speed]
        gap = reading.rank - bell.mean
        out[column] = bell.log_height - gap * gap * bell.precision
        best = max(best, out[column])
    for column in range(len(out)):
        out[column] = max(out[column] - best, -STRONGEST)


@inline
def add_cell(
    state: State, tables: Tables, slot: int, value: float, scratch: Floats, scores: Floats
) -> None:
    """Add a cell's term to each class's score."""
    if not is_present(state, slot, value):
        return
    reading = read(state, tables, slot, value)
    if reading.strength == 0:
        return
    trust = trust_in(tables, reading.group, RECENT) * EXCESS_SCALE
    for column in range(len(scores)):
        mark = mark_of(tables, slot, reading, column)
        scores[column] += reading.strength * (mark.value + trust * mark.excess)
    if reading.group == slot:
        for speed in range(2):
            ring_bells(tables, reading, speed, scratch)
            trust = trust_in(tables, slot, speed)
            for column in range(len(scores)):
                scores[column] += trust * scratch[column]
        for column in range(len(scores)):
            scores[column] += tables.slopes[reading.link, column].value * reading.rank


@inline
def log_shares(class_: Records) -> tuple[float, float]:
    """The evidence of a class's share of recent labels, at both speeds."""
    return math.log(class_.fast_share + DOUBT), math.log(class_.slow_share + DOUBT)


@inline
def set_priors(tables: Tables, scores: Floats) -> None:
    """Start each score from how common its class is: minus infinity until it has been seen."""
    trust = tables.trust[PRIOR_SLOT]
    for column in range(len(scores)):
        fast, slow = log_shares(tables.classes[column])
        prior = trust[FAST].value * fast + trust[SLOW].value * slow
        scores[column] = prior if tables.classes[column].lessons else -math.inf
