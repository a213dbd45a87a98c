"""One event at a time, where making the kernel's arguments would cost more than the work."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from stream_nb.model.adaptive.prequential import predict_then_learn
from stream_nb.model.adaptive.reading import Tracker, Workspace
from stream_nb.model.adaptive.tables import Tables
from stream_nb.model.arrays import Codes, Floats
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import direct
from stream_nb.model.decision import Rule
from stream_nb.model.prequential import Forecast, Reasons
from stream_nb.model.statistics import Statistics


class Stage:
    """The kernel's arguments for one event of up to `size` cells, good until the model grows."""

    _kernel: ClassVar[Callable[..., None] | None] = None

    def __init__(self, statistics: Statistics, tables: Tables, rule: Rule, size: int) -> None:
        state, classes = statistics.state, len(statistics.classes)
        self._state, self._tables = state, tables
        self._slots = slots = np.empty(size, np.uint32)
        self._cells = Cells(np.array([0, size]), np.arange(size, dtype=np.uint32), np.empty(size))
        self._steps = Steps.in_order(np.empty(1, np.int32), predict=True)
        self._room = Workspace.of(self._cells, statistics.gaussians, classes, classes)
        self._forecast = Forecast.empty(1, classes)
        tracker = Tracker(tables, state.entries, slots, np.arange(classes, dtype=np.int32))
        lesson, results = (
            (slots, self._cells, self._steps),
            (self._forecast, Reasons.empty(0, 0, 0)),
        )
        self._arguments = state, *lesson, tracker, self._room, rule, *results
        self._run = Stage._kernel = Stage._kernel or direct(predict_then_learn, *self._arguments)

    def fits(self, statistics: Statistics, tables: Tables, size: int) -> bool:
        """Whether it still holds the model's arrays, and has room for so many cells."""
        return (
            statistics.state is self._state and tables is self._tables and size <= len(self._slots)
        )

    def run(self, slots: Codes, values: Floats, label: int, weight: float) -> Floats:
        """Predict an event, then learn it unless its label is NO_CLASS."""
        size = self._cells.starts[1] = len(slots)
        self._slots[:size] = slots
        self._cells.values[:size] = self._room.tame[:size] = values
        self._steps.labels[0], self._steps.weights[0] = label, weight
        self._run(*self._arguments)
        probabilities: Floats = self._forecast.probabilities[0].copy()
        return probabilities
