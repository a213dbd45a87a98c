"""From probabilities to a prediction: ties, thresholds and abstaining."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import NO_CLASS, Classes, Floats
from stream_nb.model.compiled import inline, loop


class Rule(NamedTuple):
    """How probabilities become a prediction.

    `order` lists the classes by name, which settles ties. A threshold of 0 is none.

    >>> rule = Rule.of(["ok", "fraud"], {"fraud": 0.1}, min_confidence=0.0)
    >>> int(decide(rule, np.array([0.8, 0.2])))
    1
    """

    order: Classes
    thresholds: Floats
    min_confidence: float

    @classmethod
    def of(
        cls, classes: Sequence[str], thresholds: Mapping[str, float], min_confidence: float
    ) -> Self:
        """The rule for these classes."""
        order = np.array(sorted(range(len(classes)), key=classes.__getitem__), np.int32)
        bars = np.array([thresholds.get(name, 0.0) for name in classes], np.float64)
        return cls(order, bars, float(min_confidence))


@inline
def likeliest(rule: Rule, probabilities: Floats, apart_from: int) -> int:
    """The most probable class but one."""
    best, highest = NO_CLASS, -1.0
    for column in rule.order:
        if column != apart_from and probabilities[column] > highest:
            best, highest = column, probabilities[column]
    return best


@inline
def decide(rule: Rule, probabilities: Floats) -> int:
    """The predicted class, or none.

    A class with a threshold is predicted exactly when it reaches it; of several, the one that is
    furthest past. Otherwise the most probable other class is, if it reaches `min_confidence`.
    """
    best, highest, flagged, furthest = NO_CLASS, 0.0, NO_CLASS, 0.0
    for column in rule.order:
        probability, threshold = probabilities[column], rule.thresholds[column]
        if threshold == 0:
            if probability > highest:
                best, highest = column, probability
        elif probability >= threshold and probability / threshold > furthest:
            flagged, furthest = column, probability / threshold
    if flagged != NO_CLASS:
        return flagged
    return best if highest >= rule.min_confidence else NO_CLASS


@loop
def decide_all(rule: Rule, probabilities: Floats, predicted: Classes) -> None:
    """`decide` for every row."""
    for row in range(len(predicted)):
        predicted[row] = decide(rule, probabilities[row])
