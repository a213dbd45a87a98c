"""Learned weights, which follow the log loss downhill."""

import math

from stream_nb.model.arrays import Structured
from stream_nb.model.compiled import inline

NEGLIGIBLE = 1e-12
"""A smaller number is stored as zero, since processors are slow on those near underflow."""
SLIGHT = 0.01
"""A smaller gradient is not worth a step."""
DOUBT = 0.02
"""Added to a probability before its log is taken, which bounds what one event can prove."""


def rate_of(half_life: float) -> float:
    """How far an average moves towards each value, if a value weighs half after so many more."""
    return float(1 - 0.5 ** (1 / half_life))


@inline
def flushed(number: float) -> float:
    """The number, or zero if it is negligible."""
    return number if abs(number) > NEGLIGIBLE else 0.0


@inline
def descend(weight: Structured, gradient: float, step: float) -> None:
    """AdaGrad (Duchi, Hazan and Singer, 2011), with a sum that leaks so that it never stalls."""
    if abs(gradient) > SLIGHT:
        weight.squares = squares = weight.squares * 0.998 + gradient * gradient
        weight.value += step * gradient / math.sqrt(squares + 0.2)
