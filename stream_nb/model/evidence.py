"""The scoring rule: a class's log prior, plus the log likelihood that each cell gives it.

Every loop that scores rows takes its terms from here.

>>> scores = np.array([log_density(1.0, mean, *density(1.0)) for mean in (0.0, 3.0)])
>>> normalise(scores)
>>> scores.round(3)
array([0.818, 0.182])
"""

import math
from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import Codes, Floats, Structured
from stream_nb.model.batch import Cells
from stream_nb.model.compiled import inline
from stream_nb.model.logarithm import log
from stream_nb.model.state import (
    COUNT_GROUP,
    FEATURE,
    NOTHING,
    PRIOR_SLOT,
    TEXT_GROUP,
    TOKEN,
    State,
)
from stream_nb.model.welford import remaining

TINY = 1e-300
"""A smaller variance or probability counts as zero."""
FARTHEST = 1e200
"""The most that one far value can take from a score, so that sums stay finite."""
TERMS = 128
"""How many logarithms are taken together."""


@inline
def density(variance: float) -> tuple[float, float]:
    """A Gaussian's precision and log height."""
    return 0.5 / variance, -0.5 * log(variance)


@inline
def log_density(value: float, centre: float, precision: float, log_height: float) -> float:
    """A Gaussian's log density, but for the constant that all classes share."""
    gap = value - centre
    return log_height - min(gap * gap * precision, FARTHEST)


@inline
def _set_density(moment: Structured, mean: float, variance: float) -> None:
    moment.centre = mean
    moment.precision, moment.log_height = density(variance)


@inline
def derive_densities(state: State, slot: int) -> None:
    """Bring a Gaussian feature's densities up to date with its statistics.

    A class that has never seen the feature borrows the pooled distribution. One that has seen
    a single value gets the pooled variance over its n squared. A feature that is constant, or
    that one class alone has seen, gives no evidence.
    """
    entry, classes = state.entries[slot], state.head[0].classes
    pending, entry.pending = entry.pending, 0
    changed = state.moments[entry.link, entry.last]
    if pending == 1 and entry.regular and changed.variance > TINY:
        _set_density(changed, changed.mean, changed.variance)
        return
    total, origin, shift, variance, seen, varied = 0.0, 0.0, 0.0, 0.0, 0, 0
    for column in range(classes):
        weight, moment = state.weight[slot, column], state.moments[entry.link, column]
        if weight > 0:
            origin = origin if seen else moment.mean  # So that equal means differ by exactly 0.
            total, shift = total + weight, shift + weight * (moment.mean - origin)
            seen += 1
            varied += moment.variance > TINY
    share = 1 / total if seen else 0.0
    mean = origin + shift * share
    for column in range(classes):
        moment = state.moments[entry.link, column]
        spread = moment.variance + (moment.mean - mean) ** 2
        variance += state.weight[slot, column] * share * spread
    was_telling = pending == 1 and changed.precision > 0
    entry.regular = varied == classes and classes > 1
    for column in range(classes):
        weight, moment = state.weight[slot, column], state.moments[entry.link, column]
        if seen < 2 or (variance <= TINY and not entry.regular):
            moment.centre = moment.precision = moment.log_height = 0.0
        elif weight == 0:
            _set_density(moment, mean, variance)
        elif moment.variance > TINY:
            if column == entry.last or not was_telling:
                _set_density(moment, moment.mean, moment.variance)
        else:
            _set_density(moment, moment.mean, max(variance / max(weight, 1.0) ** 2, TINY))


@inline
def add_gaussian(state: State, slot: int, value: float, scores: Floats) -> None:
    """Add a measurement's log density to each class's score."""
    entry = state.entries[slot]
    if entry.pending:
        derive_densities(state, slot)
    for column in range(len(scores)):
        moment = state.moments[entry.link, column]
        scores[column] += log_density(value, moment.centre, moment.precision, moment.log_height)


class _Smoothing(NamedTuple):
    """What the classes' probabilities of one token have in common."""

    pooled: float
    pooled_total: float
    alpha: float
    total_alpha: float
    left: float
    total_left: float


@inline
def _smoothing(state: State, slot: int, classes: int) -> _Smoothing:
    head, entry = state.head[0], state.entries[slot]
    group = state.entries[entry.link]
    pooled = pooled_total = 0.0
    for column in range(classes):
        pooled += state.weight[slot, column]
        pooled_total += state.weight[entry.link, column]
    alpha = head.text_alpha if group.role == TEXT_GROUP else head.alpha
    size = max(group.size, head.width) if group.role == COUNT_GROUP else group.size
    left = remaining(state, head.clock - entry.stamp)
    total_left = remaining(state, head.clock - group.stamp)
    return _Smoothing(pooled, pooled_total, alpha, alpha * size, left, total_left)


@inline
def _probability(seen: float, total: float, its: _Smoothing) -> float:
    """A token's smoothed probability in a class that has `seen` it, among a `total` of its group.

    A token that no class has seen gives no evidence. A class that has seen nothing of the
    token's group borrows the pooled probability.
    """
    if total == 0:
        seen, total = its.pooled, its.pooled_total
    probability = (seen * its.left + its.alpha) / (total * its.total_left + its.total_alpha)
    return max(probability, TINY) if its.pooled else 1.0


@inline
def add_token(state: State, slot: int, count: float, scores: Floats) -> None:
    """Add `count` times a token's log probability to each class's score."""
    its = _smoothing(state, slot, len(scores))
    seen, totals = state.weight[slot], state.weight[state.entries[slot].link]
    for column in range(len(scores)):
        scores[column] += count * log(_probability(seen[column], totals[column], its))


@inline
def _add_tokens(
    state: State, slots: Codes, codes: Codes, counts: Floats, scores: Floats, terms: Floats
) -> int:
    """`add_token` for some of the first cells, up to any measurement. Returns how many it took.

    A few classes are too few for the processor to take their logarithms side by side. Those of
    several tokens are enough.
    """
    classes, taken = len(scores), 0
    while taken < len(codes) and (taken + 1) * classes <= len(terms):
        slot = slots[codes[taken]]
        if state.entries[slot].role not in (TOKEN, NOTHING):
            break
        its, own = _smoothing(state, slot, classes), terms[taken * classes :]
        seen, totals = state.weight[slot], state.weight[state.entries[slot].link]
        for column in range(classes):
            own[column] = _probability(seen[column], totals[column], its)
        taken += 1
    for at in range(taken * classes):
        terms[at] = log(terms[at])
    for cell in range(taken):
        count, own = counts[cell], terms[cell * classes :]
        for column in range(0 if math.isnan(count) else classes):
            scores[column] += count * own[column]
    return taken


@inline
def add_cell(state: State, slot: int, value: float, scores: Floats) -> None:
    """Add the evidence of any cell."""
    role = state.entries[slot].role
    if math.isnan(value):
        return
    if role == FEATURE:
        add_gaussian(state, slot, value, scores)
    elif role == TOKEN:
        add_token(state, slot, value, scores)


@inline
def set_priors(state: State, scores: Floats) -> None:
    """Start each score at the log of its class's weight: minus infinity until it has any."""
    for column in range(len(scores)):
        weight = state.weight[PRIOR_SLOT, column]
        scores[column] = log(max(weight, TINY)) if weight > 0 else -math.inf


@inline
def normalise(scores: Floats) -> None:
    """Turn scores into probabilities in place; into zeros if no class has been learned."""
    best = -math.inf
    for each in scores:
        best = max(best, each)
    total = 0.0
    for column in range(len(scores)):
        scores[column] = math.exp(scores[column] - best) if best > -math.inf else 0.0
        total += scores[column]
    for column in range(len(scores)):
        scores[column] /= max(total, 1.0)


@inline
def score_row(
    state: State, slots: Codes, cells: Cells, row: int, out: Floats, terms: Floats
) -> None:
    """Write each class's score for one row of a batch. `terms` is room for TERMS numbers."""
    set_priors(state, out)
    cell, stop = cells.starts[row], cells.starts[row + 1]
    while cell < stop:
        slot, taken = slots[cells.codes[np.uint64(cell)]], 0
        if state.entries[slot].role == TOKEN:
            rest = cells.codes[cell:stop], cells.values[cell:stop]
            taken = _add_tokens(state, slots, *rest, out, terms)
        if not taken:
            add_cell(state, slot, cells.values[np.uint64(cell)], out)
        cell += max(taken, 1)
