"""Kernels for one event, with as few arguments as can be: the call costs more than the work."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import Codes, Floats
from stream_nb.model.compiled import direct, loop
from stream_nb.model.decision import Rule, decide
from stream_nb.model.evidence import add_cell, normalise, set_priors
from stream_nb.model.state import State
from stream_nb.model.statistics import Statistics
from stream_nb.model.welford import learn_cell, start_lesson
from stream_nb.settings.model import ModelSettings


@loop
def _predict(state: State, slots: Codes, values: Floats, out: Floats) -> None:
    set_priors(state, out)
    for cell in range(len(slots)):
        add_cell(state, slots[cell], values[cell], out)
    normalise(out)


@loop
def _learn(state: State, slots: Codes, values: Floats, label: int, weight: float) -> None:
    start_lesson(state, label, weight)
    for cell in range(len(slots)):
        learn_cell(state, slots[cell], values[cell], label, weight)


@loop
def _decide(rule: Rule, probabilities: Floats) -> int:
    return decide(rule, probabilities)


class SingleKernels(NamedTuple):
    """Machine code that takes a slot and a value for each cell."""

    predict: Callable[[State, Codes, Floats, Floats], None]
    learn: Callable[[State, Codes, Floats, int, float], None]
    decide: Callable[[Rule, Floats], int]


@cache
def single_kernels() -> SingleKernels:
    """Compile or load the kernels."""
    event = Statistics(ModelSettings()).state, np.empty(0, np.uint32), np.empty(0)
    return SingleKernels(
        direct(_predict, *event, np.empty(0)),
        direct(_learn, *event, 0, 1.0),
        direct(_decide, Rule.of([], {}, 0.0), np.empty(0)),
    )
