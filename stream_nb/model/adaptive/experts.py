"""The experts together, and the scoring and teaching of those that look at the layout's fields."""

import math
from typing import NamedTuple

from stream_nb.model import evidence
from stream_nb.model.adaptive import blend, comoments, conjunctions, gaussians, point
from stream_nb.model.adaptive.blend import LINEAR, PRIOR, QUADRATIC, SHARES, WEIGHTS
from stream_nb.model.adaptive.tracker import reading
from stream_nb.model.adaptive.tracker import steps as tracking
from stream_nb.model.arrays import NO_CLASS, Floats, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.logarithm import log
from stream_nb.model.state import PRIOR_SLOT, State

ENOUGH, FEWEST = 2.0**15, 1 / 32
"""Past so many of a class's events, the conjunctions learn a falling share of them, down to this.
Each one that they learn adds rows to a commit."""
SMOOTHING = 1.0
"""How many boxes the classes' shares of all events count for."""


class Experts(NamedTuple):
    """All that the loop reads and teaches, beside the plain statistics."""

    blend: Structured
    class_codes: Floats
    tracker: reading.Tracker
    fields: point.Fields
    sums: comoments.Sums
    gaussians: gaussians.Gaussians
    grid: conjunctions.Grid
    table: conjunctions.Table


class Workspace(NamedTuple):
    """What each expert works out for an event."""

    blend: blend.Workspace
    tracker: reading.Workspace
    point: point.Point
    gaussians: gaussians.Workspace
    boxes: conjunctions.Workspace
    gaps: Floats  # by number
    sampled: Floats  # by class: its share of the events that the conjunctions learn
    scores: Floats  # by class
    terms: Floats  # of the plain model's scores


@inline
def sample(state: State, label: int, sampled: Floats) -> float:
    """Write the classes' shares of what the conjunctions learn, and return the label's chance."""
    weights, learned = state.weight[PRIOR_SLOT], state.head[0].learned
    whole = total = chance = 0.0
    for column in range(len(sampled)):
        whole += weights[column]
    for column in range(len(sampled)):
        events = learned * weights[column] / whole
        sampled[column] = max(min(events, ENOUGH), events * FEWEST)
        chance = sampled[column] / events if column == label and events > 0 else chance
        total += sampled[column]
    for column in range(len(sampled)):
        sampled[column] = max(sampled[column] / total, 1e-9)
    return chance


@inline
def score_together(experts: Experts, room: Workspace, placed: bool) -> None:
    """Write the scores of the experts that look at the layout's fields."""
    scores = room.blend.scores
    if placed:
        gaussians.measure(experts.gaussians, room.point, room.gaussians)
    for column, own in enumerate(experts.fields.columns):
        prior = scores[PRIOR, column] if own != NO_CLASS else math.nan
        linear = quadratic = weights = shares = 0.0
        if placed and own != NO_CLASS:
            for at in range(len(room.gaps)):
                first, second = gaussians.terms(
                    experts.gaussians, room.point, room.gaussians, at, own
                )
                linear, quadratic = linear + first, quadratic + second
            weights, shares = room.boxes.weights[own], log(lift(experts, room, column))
        scores[LINEAR, column], scores[QUADRATIC, column] = prior + linear, prior + quadratic
        scores[SHARES, column] = prior + shares
        scores[WEIGHTS, column] = (
            prior + weights if tracking.is_mixed(experts.tracker) else math.nan
        )


@inline
def lift(experts: Experts, room: Workspace, column: int) -> float:
    """In proportion to how much commoner a class is in the event's boxes than overall."""
    shares = room.boxes.shares[experts.fields.columns[column]]
    return float(SMOOTHING + shares / room.sampled[column])


@inline
def teach_conjunctions(
    experts: Experts, room: Workspace, label: int, weight: float, luck: float
) -> None:
    boxes, columns, scores = room.boxes, experts.fields.columns, room.scores
    for column, own in enumerate(columns):
        known = own != NO_CLASS
        scores[column] = log(room.sampled[column]) + boxes.weights[own] if known else -math.inf
    evidence.normalise(scores)
    for column, own in enumerate(columns):
        if own != NO_CLASS:
            boxes.errors[own] = weight * ((column == label) - scores[column])
    salt = experts.grid.salt
    conjunctions.learn(experts.table, boxes, salt, columns[label], min(weight, 1.0), luck)
