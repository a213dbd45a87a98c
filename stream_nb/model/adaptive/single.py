"""One event at a time, where making the kernel's arguments would cost more than the work."""

import operator
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from stream_nb.model.adaptive.binding import workspace
from stream_nb.model.adaptive.blend import MEMO_KEYS
from stream_nb.model.adaptive.experts import Experts
from stream_nb.model.adaptive.prequential import predict_then_learn
from stream_nb.model.arrays import Codes, Floats
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import direct
from stream_nb.model.decision import Rule
from stream_nb.model.prequential import Forecast, Memos, Reasons
from stream_nb.model.state import State


class Stage:
    """The kernel's arguments for one event, good while the model is made of the same `parts`."""

    _kernel: ClassVar[Callable[..., int] | None] = None

    def __init__(
        self, state: State, experts: Experts, rule: Rule, parts: tuple[object, ...]
    ) -> None:
        self._parts, self._slots = parts, experts.tracker.slots
        size = len(self._slots)
        self._cells = Cells(np.array([0, size]), np.arange(size, dtype=np.uint32), np.empty(size))
        self._steps = Steps.in_order(np.empty(1, np.int32), predict=True)
        self._forecast = Forecast.empty(1, len(experts.class_codes), len(MEMO_KEYS))
        memos = Memos.none(1, len(MEMO_KEYS))
        lesson = self._slots, self._cells, self._steps, memos
        results = self._forecast, Reasons.empty(0, 0, 0), 0
        self._arguments = state, *lesson, experts, workspace(experts, size), rule, *results
        Stage._kernel = Stage._kernel or direct(predict_then_learn, *self._arguments)

    def fits(self, parts: tuple[object, ...], size: int) -> bool:
        """Whether it still holds the model's arrays, and has room for so many cells."""
        return size <= len(self._slots) and all(map(operator.is_, parts, self._parts))

    def run(self, slots: Codes, values: Floats, label: int, weight: float) -> Floats:
        """Predict an event, then learn it unless its label is NO_CLASS."""
        size = self._cells.starts[1] = len(slots)
        self._slots[:size], self._cells.values[:size] = slots, values
        self._steps.labels[0], self._steps.weights[0] = label, weight
        assert Stage._kernel
        Stage._kernel(*self._arguments)
        probabilities: Floats = self._forecast.probabilities[0].copy()
        return probabilities
