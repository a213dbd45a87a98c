"""Learning: Welford's update, Chan's merge, and forgetting.

The mean and variance of 2, 4 and 9, one value at a time:

>>> mean = variance = 0.0
>>> for seen, value in enumerate([2.0, 4.0, 9.0]):
...     mean, variance = combine(seen, mean, variance, 1.0, value, 0.0)
>>> mean, round(variance, 3)
(5.0, 8.667)
"""

import math
from typing import Any

from stream_nb.model.arrays import NO_CLASS, Codes, Flags, Structured
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.state import FEATURE, PRIOR_SLOT, TOKEN, State

FAINTEST = 1e-100
"""Fading stops here, so that what was once seen never underflows into never seen."""


@inline
def combine(
    weight: float, mean: float, variance: float, added: float, its_mean: float, its_variance: float
) -> tuple[float, float]:
    """The mean and variance of two weighted samples together (Chan, Golub and LeVeque, 1979).

    With one value as the second sample this is Welford's update (1962). Keeping the variance,
    not the sum of squares, means that forgetting need only scale the weight.
    """
    total = weight + added
    kept, share = weight / total, added / total
    gap = its_mean - mean
    return mean + share * gap, kept * (variance + share * gap * gap) + share * its_variance


@inline
def remaining(state: State, age: int) -> float:
    """The part of a weight that is left after `age` events."""
    decay = state.head[0].decay
    return max(math.exp2(-age * decay), FAINTEST) if decay > 0 and age > 0 else 1.0


@inline
def fade(state: State, slot: int, now: int) -> None:
    """Bring a slot's weights to the time `now`. Slots fade only when touched."""
    entry = state.entries[slot]
    factor = remaining(state, now - entry.stamp)
    if factor < 1:
        for column in range(state.head[0].classes):
            if state.weight[slot, column] > 0:
                state.weight[slot, column] = max(state.weight[slot, column] * factor, FAINTEST)
    entry.stamp = now


@inline
def mark_known(state: State, entry: Structured) -> None:
    """Count a slot as learned, and a token in its group's size."""
    if not entry.known:
        entry.known = True
        if entry.role == TOKEN:
            state.entries[entry.link].size += 1
            state.entries[entry.link].known = True


@inline
def start_lesson(state: State, label: int, weight: float) -> None:
    """Count one more event, in the clock and in its class's prior."""
    head = state.head[0]
    head.learned += 1
    head.clock += 1
    if head.decay > 0:
        fade(state, PRIOR_SLOT, head.clock)
    state.weight[PRIOR_SLOT, label] += weight


@inline
def learn_cell(state: State, slot: int, value: float, label: int, weight: float) -> None:
    """Add one measurement, or one token's count, to a class."""
    head, entry = state.head[0], state.entries[slot]
    if math.isnan(value):
        return
    if entry.role == FEATURE:
        if head.decay > 0:
            fade(state, slot, head.clock)
        moment, before = state.moments[entry.link, label], state.weight[slot, label]
        moment.mean, moment.variance = combine(
            before, moment.mean, moment.variance, weight, value, 0.0
        )
        state.weight[slot, label] = before + weight
        entry.known, entry.last, entry.pending = True, label, min(entry.pending + 1, 2)
    elif entry.role == TOKEN:
        if head.decay > 0:
            fade(state, slot, head.clock)
            fade(state, entry.link, head.clock)
        mark_known(state, entry)
        state.weight[slot, label] += weight * value
        state.weight[entry.link, label] += weight * value


@inline
def learn_row(
    state: State, slots: Codes, cells: Cells, row: int, label: int, weight: float
) -> None:
    """Add one event to its class."""
    start_lesson(state, label, weight)
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        learn_cell(state, slots[cells.codes[cell]], cells.values[cell], label, weight)


@loop
def learn(state: State, slots: Codes, cells: Cells, steps: Steps) -> None:
    """Learn each step that has a label."""
    for step in range(len(steps.rows)):
        if steps.labels[step] != NO_CLASS:
            learn_row(
                state, slots, cells, steps.rows[step], steps.labels[step], steps.weights[step]
            )


@inline
def merge_slot(
    state: State, slot: int, other: State, source: int, columns: Any, stamp: int, scale: float
) -> None:
    """Add a slot of `other`, whose classes are here `columns`, scaled and dated `stamp`."""
    entry = state.entries[slot]
    mark_known(state, entry)
    fade(state, slot, max(entry.stamp, stamp))
    factor = remaining(state, entry.stamp - stamp) * scale
    for theirs in range(len(columns)):
        added, column = other.weight[source, theirs], columns[theirs]
        if added > 0 and factor < 1:
            added = max(added * factor, FAINTEST)
        if added > 0 and entry.role == FEATURE:
            moment = state.moments[entry.link, column]
            its = other.moments[other.entries[source].link, theirs]
            before = state.weight[slot, column]
            moment.mean, moment.variance = combine(
                before, moment.mean, moment.variance, added, its.mean, its.variance
            )
        state.weight[slot, column] += added
    entry.pending = 2


@loop
def merge(state: State, other: State, slots: Codes, columns: Codes, wanted: Flags) -> None:
    """Add `other`, whose slots and classes are here `slots` and `columns`, to the wanted slots."""
    for source, slot in enumerate(slots):
        if wanted[slot] and other.entries[source].known:
            merge_slot(state, slot, other, source, columns, other.entries[source].stamp, 1.0)
