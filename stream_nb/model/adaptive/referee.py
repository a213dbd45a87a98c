"""The plain model against the tracker: making the contest fair, scoring it, and who answers."""

import math

from stream_nb.model.adaptive.reading import Tracker
from stream_nb.model.adaptive.weights import DOUBT, descend
from stream_nb.model.arrays import NO_CLASS, Floats, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.decision import Rule, likeliest
from stream_nb.model.logarithm import log
from stream_nb.model.state import PRIOR_SLOT, State

APPRENTICESHIP = 10
"""How often the label must have gone back to an earlier class before the tracker may answer.
From rows that are sorted by class, it can learn only to repeat the last label."""
CLEAR_LEAD, LONGEST_LEAD = 2.0, 10.0
SAFE_LEAD, SPOT_CHECKS = 6.0, 0.25
"""While the tracker is this far ahead, the plain model is scored on only this share of events."""
GOLDEN = (5**0.5 - 1) / 2
SHARPNESS_STEP = 0.05


@inline
def temper(head: Structured, scores: Floats) -> float:
    """Scale the plain model's scores, which are overconfident, and return the factor.

    The best class's margin shrinks to about its logarithm, times a learned sharpness.
    """
    best = second = -math.inf
    for score in scores:
        best, second = max(best, score), max(second, min(best, score))
    margin, factor = best - second, math.exp(head.value)
    if 0 < margin < math.inf:
        factor *= math.asinh(margin) / margin
    for column in range(len(scores)):
        scores[column] = (scores[column] - best) * factor if best > -math.inf else best
    return factor


@inline
def _merit(probabilities: Floats, label: int) -> float:
    """A point for being right, and half the log of the label's probability."""
    right = True
    for probability in probabilities:
        right &= probability <= probabilities[label]
    return right + 0.5 * log(probabilities[label] + DOUBT)


@inline
def keep_score(
    head: Structured, plain: Floats, label: int, tracked: Floats, its_label: int, weight: float
) -> None:
    """Move the lead, and learn the plain model's sharpness."""
    lead = head.lead + weight * (_merit(tracked, its_label) - _merit(plain, label))
    head.lead = min(max(lead, -LONGEST_LEAD), LONGEST_LEAD)
    gradient = 0.0
    for column in range(len(plain)):
        gradient += ((column == label) - plain[column]) * log(max(plain[column], 1e-4))
    descend(head, weight * gradient, SHARPNESS_STEP)
    head.value = min(max(head.value, -4.0), 2.0)


@inline
def has_seen(tracker: Tracker, model_column: int) -> bool:
    """Whether the tracker has had a lesson in one of the model's classes."""
    column = tracker.columns[model_column]
    return bool(column != NO_CLASS and tracker.tables.classes[column].last > 0)


@inline
def is_contest(head: Structured) -> bool:
    """Whether the next lesson is scored. The golden ratio keeps out of step with any cycle."""
    return bool(head.lead < SAFE_LEAD or head.lessons * GOLDEN % 1 < SPOT_CHECKS)


@inline
def is_sure_to_answer(state: State, tracker: Tracker) -> bool:
    """Whether the tracker answers, whatever the plain model says."""
    for column in range(len(tracker.columns)):
        if state.weight[PRIOR_SLOT, column] > 0 and not has_seen(tracker, column):
            return False
    return _leads(tracker.tables.head[0])


@inline
def _leads(head: Structured) -> bool:
    return bool(head.lead >= CLEAR_LEAD and head.returns >= APPRENTICESHIP)


@inline
def tracker_answers(tracker: Tracker, rule: Rule, plain: Floats) -> bool:
    """It must lead, and know the class that the plain model favours: another shard's, perhaps."""
    return _leads(tracker.tables.head[0]) and has_seen(tracker, likeliest(rule, plain, NO_CLASS))
