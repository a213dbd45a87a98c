"""How the tracker learns an event. The workspace's scores hold each class's error."""

import math

import numpy as np

from stream_nb.model.adaptive.tracker.evidence import EXCESS_SCALE
from stream_nb.model.adaptive.tracker.histogram import observe
from stream_nb.model.adaptive.tracker.reading import Workspace, is_number
from stream_nb.model.adaptive.tracker.tables import FAST, RECENT, SLOW, Tables
from stream_nb.model.adaptive.tracker.weights import descend, flushed, rate_of
from stream_nb.model.arrays import Floats, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.model.welford import combine

BELL_RATES = (rate_of(4), rate_of(128))  # in a class's own events
EXCESS_RATE = rate_of(16)  # in a token's or a bin's own events
SHARE_RATES = (rate_of(2), rate_of(128))  # in the shard's events

TRUST_STEP, EFFECT_STEP = 0.03, 0.07
FLAT_VARIANCE = 1 / 12
"""The variance of ranks, from which each bell starts."""
LEAST_VARIANCE = 0.003
STALE = 0.05
"""A bell keeps its width, which is costly to work out, until its variance is this far off."""


@inline
def learn_prior(tables: Tables, room: Workspace, label: int, heed: float) -> None:
    """Learn how far to trust the classes' shares, then count the label in them."""
    head, errors = tables.head[0], room.scores
    head.returns += 0 < tables.classes[label].last < head.lessons
    head.lessons += 1
    tables.classes[label].last = head.lessons
    for speed in range(2):
        rate, gradient = heed * max(SHARE_RATES[speed], 1 / head.lessons), 0.0
        for column in range(len(errors)):
            gradient += errors[column] * room.log_shares[speed, column]
            shares = tables.classes[column].shares
            shares[speed] = flushed(shares[speed] + rate * ((column == label) - shares[speed]))
        descend(tables.trust[PRIOR_SLOT, speed], gradient, TRUST_STEP)


@inline
def learn_cells(
    tables: Tables, room: Workspace, readings: Structured, values: Floats, label: int, heed: float
) -> None:
    """Learn from each token, and from each number's bin and rank."""
    # Each cell's weights correct the same error, so the more cells, the smaller their steps.
    pace = math.sqrt(math.sqrt(10 / max(len(readings), 4)))
    for reading in readings:
        _learn_effects(tables, room.scores, reading, label, heed, pace)
        if reading.graded:
            _learn_bell(tables, room, reading, FAST, label, heed, pace)
            _learn_bell(tables, room, reading, SLOW, label, heed, pace)
        if is_number(reading):
            link = reading.link
            observe(tables.histograms[link], tables.bins[link], reading.bin, values[reading.cell])


@inline
def _learn_effects(
    tables: Tables, errors: Floats, reading: Structured, label: int, heed: float, pace: float
) -> None:
    effects = (
        tables.bins[reading.link, reading.bin]
        if is_number(reading)
        else tables.tokens[reading.slot]
    )
    strength, gradient = reading.strength, 0.0
    for column in range(len(errors)):
        effect, error = effects[column], errors[column] * strength
        gradient += error * effect.excess
        descend(effect, error, pace * EFFECT_STEP)
        excess = (column == label) - tables.classes[column].shares[SLOW]
        effect.excess = flushed(effect.excess + heed * EXCESS_RATE * (excess - effect.excess))
    descend(tables.trust[reading.group, RECENT], gradient * EXCESS_SCALE, pace * TRUST_STEP)


@inline
def _learn_bell(
    tables: Tables,
    room: Workspace,
    reading: Structured,
    speed: int,
    label: int,
    heed: float,
    pace: float,
) -> None:
    """Welford's update, with the past worth at most `1 / rate - 1` values."""
    rings, gradient = room.rings[reading.link, speed], 0.0
    for column in range(len(rings)):
        gradient += room.scores[column] * rings[column]
    descend(tables.trust[reading.slot, speed], gradient, pace * TRUST_STEP)
    bell = tables.bells[reading.link, speed, label]
    count, before = (bell.count, bell.variance) if bell.count else (1.0, FLAT_VARIANCE)
    mean, variance = combine(count, bell.mean, before, heed, reading.rank, 0.0)
    bell.count = min(count + heed, 1 / BELL_RATES[speed] - 1)
    bell.mean, bell.variance = flushed(mean), flushed(variance)
    variance += LEAST_VARIANCE
    if abs(2 * bell.precision * variance - 1) > STALE:
        bell.precision = 0.5 / variance
        bell.log_height = -0.5 * np.log(np.float32(2 * math.pi * variance))
