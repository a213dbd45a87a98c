"""The plain model against the tracker: making the contest fair, scoring it, and who answers."""

import math

from stream_nb.model.adaptive.reading import Tracker
from stream_nb.model.adaptive.weights import DOUBT, descend
from stream_nb.model.arrays import NO_CLASS, Floats, Records
from stream_nb.model.compiled import inline
from stream_nb.model.decision import Rule, likeliest

APPRENTICESHIP = 10
"""How often the label must have gone back to an earlier class before the tracker may answer.
From rows that are sorted by class, it can learn only to repeat the last label."""
CLEAR_LEAD, LONGEST_LEAD = 2.0, 10.0
SHARPNESS_STEP = 0.05


@inline
def temper(head: Records, scores: Floats) -> float:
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
    return right + 0.5 * math.log(probabilities[label] + DOUBT)


@inline
def keep_score(
    head: Records, plain: Floats, label: int, tracked: Floats, its_label: int, weight: float
) -> None:
    """Move the lead, and learn the plain model's sharpness."""
    lead = head.lead + weight * (_merit(tracked, its_label) - _merit(plain, label))
    head.lead = min(max(lead, -LONGEST_LEAD), LONGEST_LEAD)
    gradient = 0.0
    for column in range(len(plain)):
        gradient += ((column == label) - plain[column]) * math.log(max(plain[column], 1e-4))
    descend(head, weight * gradient, SHARPNESS_STEP)
    head.value = min(max(head.value, -4.0), 2.0)


@inline
def has_seen(tracker: Tracker, model_column: int) -> bool:
    """Whether the tracker has had a lesson in one of the model's classes."""
    column = tracker.columns[model_column]
    return bool(column != NO_CLASS and tracker.tables.classes[column].last > 0)


@inline
def tracker_answers(tracker: Tracker, rule: Rule, plain: Floats) -> bool:
    """It must lead, and know the class that the plain model favours: another shard's, perhaps."""
    head = tracker.tables.head[0]
    if head.lead < CLEAR_LEAD or head.returns < APPRENTICESHIP:
        return False
    return has_seen(tracker, likeliest(rule, plain, NO_CLASS))
