"""How the tracker learns: averages that forget, and weights that follow the log loss downhill."""

import math

from stream_nb.model.adaptive import ruler
from stream_nb.model.adaptive.evidence import (
    DOUBT,
    EXCESS_SCALE,
    Reading,
    log_shares,
    mark_of,
    ring_bells,
)
from stream_nb.model.adaptive.tables import FAST, RECENT, SLOW, Tables
from stream_nb.model.arrays import Floats, Records
from stream_nb.model.compiled import inline, loop
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.model.welford import combine


def _rate(half_life: float) -> float:
    return float(1 - 0.5 ** (1 / half_life))


BELL_RATES = (_rate(4), _rate(128))  # in a class's own events
EXCESS_RATE = _rate(16)  # in a token's or a bin's own events
SHARE_RATES = (_rate(2), _rate(128))  # in the shard's events

TRUST_STEP, PRIOR_STEP, MARK_STEP, SLOPE_STEP = 0.03, 0.03, 0.06, 0.1
FLAT_VARIANCE = 1 / 12
"""The variance of ranks, from which each bell starts."""
LEAST_VARIANCE = 0.003
NEGLIGIBLE = 1e-12
"""A smaller number is stored as zero, since processors are slow on those near underflow."""

WORSE_THAN_CHANCE = 0.6
ALARM = 5.0
LONGEST_LEAD = 10.0


@inline
def _flushed(number: float) -> float:
    return number if abs(number) > NEGLIGIBLE else 0.0


@inline
def descend(weight: Records, gradient: float, step: float) -> None:
    """AdaGrad (Duchi, Hazan and Singer, 2011), with a sum that leaks so that it never stalls."""
    squares = weight.squares * 0.998 + gradient * gradient
    weight.squares = _flushed(squares)
    weight.value += step * gradient / math.sqrt(squares + 0.2)


@inline
def keep_score(tables: Tables, label: int, tracker: float, plain: float, weight: float) -> None:
    """Note the probabilities that the tracker and the plain model gave the true class.

    A class that keeps getting much less than its share is one whose features now mislead.
    Page's cumulative sum (1954) finds that, and the class starts afresh.
    """
    head, class_ = tables.head[0], tables.classes[label]
    lead = head.lead + weight * math.log((tracker + DOUBT) / (plain + DOUBT))
    head.lead = min(max(lead, -LONGEST_LEAD), LONGEST_LEAD)
    shortfall = math.log((WORSE_THAN_CHANCE * class_.slow_share + DOUBT) / (tracker + DOUBT))
    class_.alarm = max(class_.alarm + shortfall, 0.0)
    if class_.alarm > ALARM:
        class_.alarm = 0.0
        class_.restarts += 1
        forget_class(tables, label)


@loop
def forget_class(tables: Tables, column: int) -> None:
    """Zero all that the features say about one class."""
    for slot in range(len(tables.marks)):
        _clear(tables.marks[slot, column])
    for link in range(len(tables.bins)):
        for mark in tables.bins[link, column]:
            _clear(mark)
    for link in range(len(tables.bells)):
        for bell in tables.bells[link, column]:
            bell.count = bell.mean = bell.variance = bell.precision = bell.log_height = 0.0
    for link in range(len(tables.slopes)):
        slope = tables.slopes[link, column]
        slope.value = slope.squares = 0.0


@inline
def _clear(mark: Records) -> None:
    mark.value = mark.squares = mark.excess = 0.0


@inline
def learn_prior(tables: Tables, label: int, errors: Floats) -> None:
    """Learn how far to trust the classes' shares, then count the label in them."""
    head = tables.head[0]
    head.lessons += 1
    tables.classes[label].lessons += 1
    fast_rate, slow_rate = max(SHARE_RATES[FAST], 1 / head.lessons), SHARE_RATES[SLOW]
    slow_rate = max(slow_rate, 1 / head.lessons)
    fast_gradient = slow_gradient = 0.0
    for column in range(len(errors)):
        class_, hit = tables.classes[column], column == label
        fast, slow = log_shares(class_)
        fast_gradient += errors[column] * fast
        slow_gradient += errors[column] * slow
        class_.fast_share = _flushed(class_.fast_share + fast_rate * (hit - class_.fast_share))
        class_.slow_share = _flushed(class_.slow_share + slow_rate * (hit - class_.slow_share))
    descend(tables.trust[PRIOR_SLOT, FAST], fast_gradient, PRIOR_STEP)
    descend(tables.trust[PRIOR_SLOT, SLOW], slow_gradient, PRIOR_STEP)


@inline
def learn_marks(
    tables: Tables, slot: int, reading: Reading, label: int, errors: Floats, pace: float
) -> None:
    """Learn from a cell's token, or from its number's bin."""
    gradient = 0.0
    for column in range(len(errors)):
        mark, error = mark_of(tables, slot, reading, column), errors[column] * reading.strength
        gradient += error * mark.excess
        descend(mark, error, pace * MARK_STEP)
        excess = (column == label) - tables.classes[column].slow_share
        mark.excess = _flushed(mark.excess + EXCESS_RATE * (excess - mark.excess))
    descend(tables.trust[reading.group, RECENT], gradient * EXCESS_SCALE, pace * TRUST_STEP)


@inline
def learn_number(
    tables: Tables,
    reading: Reading,
    value: float,
    label: int,
    errors: Floats,
    pace: float,
    scratch: Floats,
) -> None:
    """Learn from a number's rank, then let its ruler move."""
    link, rank = reading.link, reading.rank
    for speed in range(2):
        ring_bells(tables, reading, speed, scratch)
        gradient = 0.0
        for column in range(len(errors)):
            gradient += errors[column] * scratch[column]
        descend(tables.trust[reading.group, speed], gradient * reading.strength, pace * TRUST_STEP)
        _move_bell(tables.bells[link, label, speed], rank, BELL_RATES[speed])
    for column in range(len(errors)):
        gradient = errors[column] * rank * reading.strength
        descend(tables.slopes[link, column], gradient, pace * SLOPE_STEP)
    ruler.observe(tables.rulers[link], tables.bins[link], reading.bin_, value)


@inline
def _move_bell(bell: Records, rank: float, rate: float) -> None:
    """Welford's update, with the past worth at most `1 / rate - 1` values."""
    before = bell.variance if bell.count else FLAT_VARIANCE
    bell.count = min(bell.count + 1.0, 1 / rate - 1)
    mean, variance = combine(bell.count, bell.mean, before, 1.0, rank, 0.0)
    bell.mean, bell.variance = _flushed(mean), _flushed(variance)
    bell.precision = 0.5 / (variance + LEAST_VARIANCE)
    bell.log_height = -0.5 * math.log(2 * math.pi * (variance + LEAST_VARIANCE))
