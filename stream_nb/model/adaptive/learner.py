"""The adaptive model's statistics and tracker, behind the plain model's interface."""

import threading
from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from msgspec.structs import replace

from stream_nb.model.adaptive import storage
from stream_nb.model.adaptive.prequential import predict_then_learn
from stream_nb.model.adaptive.reading import Tracker, Workspace
from stream_nb.model.adaptive.single import Stage
from stream_nb.model.adaptive.tables import Tables, size_in_bytes
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.learner import Learner, Share
from stream_nb.model.parallel import learn_lesson
from stream_nb.model.prequential import Forecast, Reasons
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.settings.model import ModelSettings

LARGEST_INHERITANCE = 2**25
"""A new shard copies no tracker whose model has more bytes, since every shard would."""


class AdaptiveLearner(Learner):
    """Given a share, it predicts and learns with that shard's tracker; otherwise with its own."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.statistics.extra_bytes = size_in_bytes
        self._tables = Tables.empty()
        self._shape = (0, 0, 0)
        self._lender: Self | None = None
        self._thread = threading.local()

    @property
    def tables(self) -> Tables:
        """Its own tracker, with room for all that the statistics hold."""
        if self._lender:
            self._copy_tracker(self._lender)
        statistics = self.statistics
        shape = len(statistics.keys), statistics.gaussians, len(statistics.classes)
        if shape != self._shape:
            self._tables, self._shape = self._tables.fitted(statistics), shape
        return self._tables

    def _take_steps(
        self, lesson: Lesson, share: Share | None, forecast: Forecast, reasons: Reasons
    ) -> None:
        home = cast(Self, share.learner) if share else self
        slots = share.lesson.slots if share else lesson.slots
        if lender := home._lender:
            if (lesson.steps.labels == NO_CLASS).all():
                home = lender
            elif share and lender.statistics.nbytes > LARGEST_INHERITANCE:
                home._lender = None
            else:
                home._copy_tracker(lender)
            keys = self.statistics.keys
            slots = home.statistics.find([keys[slot] for slot in lesson.slots.tolist()])
        state, classes, own = self.statistics.state, self.statistics.classes, home.statistics
        columns = np.array([own.columns.get(name, NO_CLASS) for name in classes], np.int32)
        tracker = Tracker(home.tables, own.state.entries, slots, columns)
        room = Workspace.of(lesson.cells, own.gaussians, len(own.classes), len(classes))
        predict_then_learn(state, *lesson, tracker, room, self.rule, forecast, reasons)
        if share:
            tame = share.lesson._replace(cells=lesson.cells._replace(values=room.tame))
            learn_lesson(share.learner.statistics.state, tame)

    def learn(self, lessons: Sequence[Lesson]) -> None:
        """Learn on one thread, since the order of events matters."""
        for lesson in lessons:
            self.run(lesson)

    def predict(self, batches: Sequence[Batch]) -> Floats:
        parts = [self.run(self.question(batch))[0].probabilities for batch in batches]
        return np.concatenate([np.empty((0, len(self.statistics.classes))), *parts])

    def predict_one(self, slots: Codes, values: Floats) -> Floats:
        return self._run_one(slots, values, NO_CLASS, 1.0)

    def learn_one(self, slots: Codes, values: Floats, column: int, weight: float) -> None:
        self._run_one(slots, values, column, weight)

    def _run_one(self, slots: Codes, values: Floats, column: int, weight: float) -> Floats:
        # Each thread has a stage of its own, so that many can predict at once.
        tables, stage = self.tables, getattr(self._thread, "stage", None)
        if not (stage and stage.fits(self.statistics, tables, len(slots))):
            stage = self._thread.stage = Stage(self.statistics, tables, self.rule, 2 * len(slots))
        return stage.run(slots, values, column, weight)

    def merge(self, other: Self) -> None:
        """Merge the statistics, and keep the tracker that has had more lessons."""
        super().merge(other)
        if other.tables.head["lessons"][0] > self.tables.head["lessons"][0]:
            self._copy_tracker(other)

    def adopt(self, shard: Self) -> None:
        """Predict with the shard's tracker, and copy it only in order to learn or be saved."""
        self._lender = shard if shard.statistics.learned else None

    def _copy_tracker(self, other: Self) -> None:
        tables, theirs = other.tables, other.statistics
        keys = theirs.keys[PRIOR_SLOT:]
        packed = storage.pack(tables, theirs, np.arange(PRIOR_SLOT, len(theirs.keys)))
        slots, columns = self.statistics.add_keys(keys), self.statistics.add_classes(theirs.classes)
        self._tables, self._lender = Tables.empty().fitted(self.statistics), None
        rows = storage.check(packed, keys, len(columns))
        storage.store(self._tables, self.statistics, slots, columns, rows)

    def snapshot(self, slots: Indexes | None = None) -> Snapshot:
        if not self.statistics.learned:
            return super().snapshot(slots)
        tables = self.tables
        rows = np.arange(PRIOR_SLOT, len(self.statistics.keys)) if slots is None else slots
        return replace(super().snapshot(slots), local=storage.pack(tables, self.statistics, rows))

    def restore(self, saved: Snapshot) -> Codes:
        if not saved.learned:
            return super().restore(saved)
        rows = storage.check(saved.local, saved.keys, len(saved.classes))
        slots = super().restore(saved)
        self._lender = None
        storage.store(self.tables, self.statistics, slots, slice(len(saved.classes)), rows)
        return slots
