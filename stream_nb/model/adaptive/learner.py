"""The adaptive model's experts, behind the plain model's interface."""

import threading
from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from msgspec.structs import replace

from stream_nb.model.adaptive import storage
from stream_nb.model.adaptive.binding import Binder, workspace
from stream_nb.model.adaptive.blend import MEMO_KEYS
from stream_nb.model.adaptive.comoments import Comoments
from stream_nb.model.adaptive.prequential import predict_then_learn
from stream_nb.model.adaptive.shared import Shared
from stream_nb.model.adaptive.single import Stage
from stream_nb.model.adaptive.tracker import storage as tracker_storage
from stream_nb.model.adaptive.tracker.reading import Tracker
from stream_nb.model.adaptive.tracker.tables import Tables
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.learner import Learner, Share
from stream_nb.model.parallel import learn_lesson
from stream_nb.model.prequential import Forecast, Memos, Reasons
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.settings.model import ModelSettings

LARGEST_INHERITANCE = 2**25
"""A new shard copies no tracker whose model has more bytes, since every shard would."""


class AdaptiveLearner(Learner):
    """Given a share, it predicts and learns with that shard's tracker; otherwise with its own.

    The other experts are in `shared`, of which each shard keeps a copy.
    """

    memo_keys = MEMO_KEYS

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.statistics.extra_bytes = storage.size_in_bytes
        self.shared = Shared()
        self._shards: list[Shared] = []
        self._binder = Binder(self.statistics)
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

    @property
    def comoments(self) -> Comoments:
        """Its own and all its shards' together."""
        total = self.shared.comoments.aligned(
            self.statistics.classes, self.shared.revision.layout.numbers
        )
        for shard in self._shards:
            total = total.merged(shard.comoments)
        return total

    def _take_steps(
        self,
        lesson: Lesson,
        share: Share | None,
        memos: Memos | None,
        out: tuple[Forecast, Reasons],
    ) -> None:
        steps, statistics = lesson.steps, self.statistics
        home = cast(Self, share.learner) if share else self
        tracker, lessons = self._tracker(lesson, share), np.flatnonzero(steps.labels != NO_CLASS)
        memos = memos or Memos.none(len(steps.rows), len(MEMO_KEYS))
        keeper = home.shared if len(lessons) else None
        if share and keeper and keeper not in self._shards:
            self._shards.append(keeper)
        longest, start, at = int(np.diff(lesson.cells.starts).max(initial=0)), 0, 0
        while start < len(steps.rows):
            count = max(self.shared.revision.due - statistics.learned, 1)
            revises = count <= len(lessons)
            some = slice(start, lessons[count - 1] + 1 if revises else len(steps.rows))
            experts = self._binder.experts(self.shared, tracker, keeper)
            part = lesson.slots, lesson.cells, steps.select(some)
            rest = memos._replace(rows=memos.rows[some]), experts, workspace(experts, longest)
            at = predict_then_learn(statistics.state, *part, *rest, self.rule, *out, at)
            if revises:
                self.shared.revise(statistics, self.comoments)
            start, lessons = some.stop, lessons[count:]
        if share and keeper:
            learn_lesson(home.statistics.state, share.lesson)
            keeper.take(self.shared, self.shared.take_written())

    def _tracker(self, lesson: Lesson, share: Share | None) -> Tracker:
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
        own, classes = home.statistics, self.statistics.classes
        columns = np.array([own.columns.get(name, NO_CLASS) for name in classes], np.int32)
        return Tracker(home.tables, own.state.entries, slots, columns, len(own.classes))

    def learn(self, lessons: Sequence[Lesson]) -> None:
        """Learn on one thread, since the order of events matters."""
        for lesson in lessons:
            self.run(lesson)

    def predict(self, batches: Sequence[Batch]) -> Floats:
        parts = [self.run(self.question(batch))[0].probabilities for batch in batches]
        return np.concatenate([np.empty((0, len(self.statistics.classes))), *parts])

    def predict_one(self, slots: Codes, values: Floats) -> Floats:
        return self._stage(len(slots)).run(slots, values, NO_CLASS, 1.0)

    def learn_one(self, slots: Codes, values: Floats, column: int, weight: float) -> None:
        self._stage(len(slots)).run(slots, self._tamed(slots, values, column), column, weight)
        if self.statistics.learned >= self.shared.revision.due:
            self.shared.revise(self.statistics, self.comoments)

    def _stage(self, size: int) -> Stage:
        """Each thread has a stage of its own, so that many can predict at once."""
        statistics, shared, stage = (
            self.statistics,
            self.shared,
            getattr(self._thread, "stage", None),
        )
        parts = statistics.state, self.tables, shared.revision, shared.comoments, shared.table
        if not (stage and stage.fits(parts, size)):
            slots, classes = np.empty(2 * size, np.uint32), len(statistics.classes)
            columns = np.arange(classes, dtype=np.int32)
            tracker = Tracker(self.tables, statistics.state.entries, slots, columns, classes)
            experts = self._binder.experts(shared, tracker, shared)
            parts = *parts[:3], shared.comoments, shared.table
            stage = self._thread.stage = Stage(statistics.state, experts, self.rule, parts)
        return cast(Stage, stage)

    def merge(self, other: Self) -> None:
        """Merge the statistics and co-moments. The rest is that of the one with more lessons."""
        mine, theirs = self.comoments, other.comoments
        elder = other.statistics.learned > self.statistics.learned
        super().merge(other)
        if elder:
            self._copy_tracker(other)
            self.shared = Shared()
            self.shared.take(other.shared, other.shared.table.rows)
        numbers = self.shared.revision.layout.numbers
        self.shared.comoments = mine.aligned(self.statistics.classes, numbers).merged(theirs)
        self.shared.revise(self.statistics, self.shared.comoments)

    def gather(self, shards: Sequence[Self]) -> None:
        """Take what is later in the shards' copies."""
        super().gather(shards)
        if self in shards:
            return
        for shard in sorted(shards, key=lambda shard: -shard.statistics.learned):
            copy = shard.shared
            whole = copy.news is None or copy not in self._shards
            for rows in [copy.table.rows] if whole else copy.news or []:
                self.shared.take(copy, rows)
            copy.news = []
        self._shards = [shard.shared for shard in shards]
        self.shared.table.written[:] = False

    def adopt(self, shard: Self) -> None:
        """Predict with the shard's tracker, and copy it only in order to learn or be saved."""
        self._lender = shard if shard.statistics.learned else None

    def _copy_tracker(self, other: Self) -> None:
        tables, theirs = other.tables, other.statistics
        keys = theirs.keys[PRIOR_SLOT:]
        packed = tracker_storage.pack(tables, theirs, np.arange(PRIOR_SLOT, len(theirs.keys)))
        slots, columns = self.statistics.add_keys(keys), self.statistics.add_classes(theirs.classes)
        self._tables, self._lender = Tables.empty().fitted(self.statistics), None
        rows = tracker_storage.check(packed, keys, len(columns))
        tracker_storage.store(self._tables, self.statistics, slots, columns, rows)

    def begin_checkpoint(self) -> None:
        self.shared.unstored = True
        self.shared.table.written[:] = self.shared.table.rows["version"] > 0

    def snapshot(self, slots: Indexes | None = None) -> Snapshot:
        """Given slots, it also holds whatever else changed since it was last given some."""
        if not self.statistics.learned:
            return super().snapshot(slots)
        tables = self.tables
        rows = np.arange(PRIOR_SLOT, len(self.statistics.keys)) if slots is None else slots
        local = tracker_storage.pack(tables, self.statistics, rows)
        local["shared"] = storage.pack(self.shared, self.comoments, whole=slots is None)
        plain = super().snapshot(slots)
        return replace(plain, local=plain.local | local)

    def restore(self, saved: Snapshot) -> Codes:
        """It also takes a plain model's snapshot, and then starts by following that model."""
        if not saved.learned:
            return super().restore(saved)
        local = storage.upgraded(saved.local)
        stored = storage.check(local["shared"])
        rows = (
            tracker_storage.check(local, saved.keys, len(saved.classes))
            if "head" in local
            else None
        )
        slots = super().restore(saved)
        storage.store(self.shared, stored)
        if rows:
            self._lender = None
            columns = slice(len(saved.classes))
            tracker_storage.store(self.tables, self.statistics, slots, columns, rows)
        return slots
