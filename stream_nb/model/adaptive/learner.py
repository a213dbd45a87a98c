"""The adaptive model's statistics and tracker, behind the plain model's interface."""

from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from msgspec.structs import replace

from stream_nb.model.adaptive import storage
from stream_nb.model.adaptive.prequential import Shard, Workspace, predict_then_learn
from stream_nb.model.adaptive.tables import Tables
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Indexes
from stream_nb.model.batch import Batch, Cells, Steps
from stream_nb.model.learner import Learner, Share
from stream_nb.model.prequential import Forecast, Reasons
from stream_nb.model.settings import ModelSettings
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT


class AdaptiveLearner(Learner):
    """Given a share, it predicts and learns with that shard's tracker; otherwise with its own."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self._tables = Tables.empty()
        self._shape = (0, 0, 0)

    @property
    def tables(self) -> Tables:
        """The tracker, with room for all that the statistics hold."""
        statistics = self.statistics
        shape = len(statistics.keys), statistics.gaussians, len(statistics.classes)
        if shape != self._shape:
            self._tables, self._shape = self._tables.fitted(statistics), shape
        return self._tables

    def _take_steps(
        self, lesson: Lesson, share: Share | None, forecast: Forecast, reasons: Reasons
    ) -> None:
        home = cast(Self, share.learner) if share else self
        classes, own = self.statistics.classes, home.statistics
        columns = np.array([own.columns.get(name, NO_CLASS) for name in classes], np.int32)
        slots = share.lesson.slots if share else lesson.slots
        shard = Shard(home.tables, own.state, slots, columns, home is not self)
        room = Workspace(np.empty(len(classes)), *np.zeros((2, len(own.classes))))
        state = self.statistics.state
        predict_then_learn(state, *lesson, shard, room, self.rule, forecast, reasons)

    def learn(self, lessons: Sequence[Lesson]) -> None:
        """Learn on one thread, since the order of events matters."""
        for lesson in lessons:
            self.run(lesson)

    def predict(self, batches: Sequence[Batch]) -> Floats:
        parts = [self.run(self.question(batch))[0].probabilities for batch in batches]
        return np.concatenate([np.empty((0, len(self.statistics.classes))), *parts])

    def predict_one(self, slots: Codes, values: Floats) -> Floats:
        probabilities: Floats = self._run_one(slots, values, NO_CLASS, 1.0).probabilities[0]
        return probabilities

    def learn_one(self, slots: Codes, values: Floats, column: int, weight: float) -> None:
        self._run_one(slots, values, column, weight)

    def _run_one(self, slots: Codes, values: Floats, column: int, weight: float) -> Forecast:
        cells = Cells(np.array([0, len(slots)]), np.arange(len(slots), dtype=np.uint32), values)
        label, weights = np.array([column], np.int32), np.array([weight], np.float64)
        steps = Steps(np.zeros(1, np.int64), np.array([column == NO_CLASS]), label, weights)
        return self.run(Lesson(slots, cells, steps))[0]

    def merge(self, other: Self) -> None:
        """Merge the statistics, and keep the tracker that has had more lessons."""
        super().merge(other)
        if other.tables.head["lessons"][0] > self.tables.head["lessons"][0]:
            self.adopt(other)

    def adopt(self, shard: Self) -> None:
        """Take a copy of the shard's tracker."""
        theirs = shard.statistics
        keys = theirs.keys[PRIOR_SLOT:]
        packed = storage.pack(shard.tables, theirs, theirs.find(keys))
        slots = self.statistics.add_keys(keys)
        columns = self.statistics.add_classes(theirs.classes)
        self._tables = Tables.empty().fitted(self.statistics)
        rows = storage.check(packed, keys, len(columns))
        storage.store(self.tables, self.statistics, slots, columns, rows)

    def snapshot(self, slots: Indexes | None = None) -> Snapshot:
        every = np.arange(PRIOR_SLOT, len(self.statistics.keys))
        local = storage.pack(self.tables, self.statistics, every if slots is None else slots)
        return replace(super().snapshot(slots), local=local)

    def restore(self, saved: Snapshot) -> Codes:
        """A plain model's snapshot has no tracker, and leaves this one as it is."""
        if not saved.local:
            return super().restore(saved)
        rows = storage.check(saved.local, saved.keys, len(saved.classes))
        slots = super().restore(saved)
        columns = np.arange(len(saved.classes), dtype=np.uint32)
        storage.store(self.tables, self.statistics, slots, columns, rows)
        return slots
