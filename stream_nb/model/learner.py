"""The plain model: statistics, and the kernels that run on them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec.msgpack import encode
from msgspec.structs import replace

from stream_nb.model import dense, outliers, snapshot
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Indexes
from stream_nb.model.batch import Batch, Cells, Steps
from stream_nb.model.decision import Rule
from stream_nb.model.evidence import TERMS
from stream_nb.model.frozen import predict_all
from stream_nb.model.omission import Omission
from stream_nb.model.outliers import Screen
from stream_nb.model.parallel import learn_all, learn_lesson
from stream_nb.model.prequential import Forecast, Memos, Reasons, predict_then_learn
from stream_nb.model.single import single_kernels
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.statistics import Statistics
from stream_nb.settings.model import ModelSettings


class Share(NamedTuple):
    """The shard that a lesson came through, and the lesson in that shard's terms."""

    learner: Learner
    lesson: Lesson


class Learner:
    """A whole model, or the part of one that a shard has taught.

    Other kinds of model extend it. They keep these statistics, which merge, and may keep more
    with each shard.

    >>> from stream_nb.model.admission import admit_whole
    >>> from stream_nb.settings.model import Limits
    >>> learner = Learner(ModelSettings())
    >>> batch = Batch.dense(["gamount"], np.array([[10.0], [900.0], [20.0]]))
    >>> steps = Steps.in_order(np.array([0, 1, NO_CLASS], np.int32), predict=True)
    >>> lesson = admit_whole(learner.statistics, batch, steps, ["ok", "fraud"], Limits())
    >>> forecast, _ = learner.run(lesson)
    >>> learner.statistics.classes[forecast.predicted[-1]]
    'ok'
    """

    memo_keys: Sequence[str] = ()
    """The names of the columns of `Forecast.memos`. They depend only on the kind of model."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.statistics = Statistics(settings)
        self.screen = Screen(self.statistics) if settings.outliers == "drop" else None
        self._rule = Rule.of([], {}, 0.0)

    def __reduce__(self) -> tuple[type[Self], tuple[ModelSettings], Snapshot]:
        """Pickle a snapshot: joblib would map the arrays read-only, and kernels write to them."""
        return type(self), (self.settings,), self.snapshot()

    def __setstate__(self, saved: Snapshot) -> None:
        self.restore(saved)

    @property
    def rule(self) -> Rule:
        """How probabilities become a prediction."""
        classes, settings = self.statistics.classes, self.settings
        if len(self._rule.order) != len(classes):
            self._rule = Rule.of(classes, settings.decision_thresholds, settings.min_confidence)
        return self._rule

    def run(
        self,
        lesson: Lesson,
        share: Share | None = None,
        *,
        explain: bool = False,
        memos: Memos | None = None,
    ) -> tuple[Forecast, Reasons]:
        """Take a lesson's steps in order. What is learned is also added to the share's shard.

        A model that judges itself by what it published writes a memo with each prediction, in
        `Forecast.memos`. Keep it with the waiting event, and give it back through `memos` when
        the label comes, with a column for each of `memo_keys` and NaN where the event lacks one.
        A memo suits any shard and any later classes, and is unchanged by storing it as float32.
        An event with no memo is learned all the same, and judged by what the model says now.
        """
        size, classes = np.count_nonzero(lesson.steps.predicts), len(self.statistics.classes)
        forecast = Forecast.empty(int(size), classes, len(self.memo_keys))
        reasons = Reasons.empty(int(size) * explain, len(lesson.cells.values) * explain, classes)
        if share:
            share.learner.statistics.state.head["clock"] = self.statistics.clock
            if self.screen and share.learner.screen:
                share.learner.screen.ranges = self.screen.ranges
        if omission := self._omission(lesson):
            memos = memos or Memos.none(len(lesson.steps.rows), len(self.memo_keys))
            lesson, memos = omission.lesson(lesson), omission.memos(lesson.steps, memos)
            share = Share(share.learner, omission.lesson(share.lesson)) if share else None
        self._take_steps(lesson, share, memos, (forecast, reasons))
        return forecast, reasons

    def _omission(self, lesson: Lesson) -> Omission | None:
        """The lesson's wild readings, if it has any that must be kept out."""
        slots, cells, steps = lesson
        if not self.screen or (steps.labels == NO_CLASS).all():
            return None
        wild = self.screen.wild(slots, cells, steps.rows, steps.labels)
        return Omission(lesson, wild) if wild else None

    def _tamed(self, slots: Codes, values: Floats, column: int) -> Floats:
        """One event's values, with those missing that must be kept out."""
        if self.screen:
            cells = Cells(np.array([0, len(slots)]), np.arange(len(slots), dtype=np.uint32), values)
            for _, cell in self.screen.wild(
                slots, cells, cells.starts[:1], np.array([column], "i4")
            ):
                values = np.where(cells.codes == cell, np.nan, values)
        return values

    def _take_steps(
        self,
        lesson: Lesson,
        share: Share | None,
        memos: Memos | None,
        out: tuple[Forecast, Reasons],
    ) -> None:
        state, (forecast, reasons) = self.statistics.state, out
        if not len(reasons.prior) and (form := dense.dense_form(state, lesson)):
            dense.predict_then_learn(state, *form, self.rule, forecast)
        else:
            predict_then_learn(state, *lesson, self.rule, forecast, reasons, np.empty(TERMS))
        if share:
            learn_lesson(share.learner.statistics.state, share.lesson)

    def question(self, batch: Batch) -> Lesson:
        """The lesson that predicts each row and learns nothing."""
        steps = Steps.in_order(np.full(len(batch), NO_CLASS, np.int32), predict=True)
        return Lesson(self.statistics.find(batch.keys), batch.cells, steps)

    def learn(self, lessons: Sequence[Lesson]) -> None:
        """Learn lessons that predict nothing."""
        tame = [o.lesson(each) if (o := self._omission(each)) else each for each in lessons]
        learn_all(self.statistics, tame)

    def predict(self, batches: Sequence[Batch]) -> Floats:
        """The class probabilities of the batches' rows."""
        return predict_all(self.statistics, batches)

    def predict_one(self, slots: Codes, values: Floats) -> Floats:
        """The class probabilities of one event, given a slot and a value for each of its cells."""
        out = np.empty(len(self.statistics.classes))
        single_kernels().predict(self.statistics.state, slots, values, out)
        return out

    def learn_one(self, slots: Codes, values: Floats, column: int, weight: float) -> None:
        """Learn one event whose keys and class have been admitted."""
        values = self._tamed(slots, values, column) if self.screen else values
        single_kernels().learn(self.statistics.state, slots, values, column, weight)

    def merge(self, other: Self) -> None:
        """Add a model that learned apart from this one. Each one's newest lesson counts as now."""
        theirs = Statistics(other.settings)
        theirs.merge(other.statistics)
        mine = self.statistics.clock
        self.statistics.postpone(theirs.clock)
        theirs.postpone(mine)
        self.statistics.merge(theirs)
        if self.screen and other.screen:
            self.screen.ranges.take(other.screen.ranges.dump())

    def gather(self, shards: Sequence[Self]) -> None:
        """Catch up with what the shards share beside their statistics."""
        for shard in shards:
            if self.screen and shard.screen and shard.screen.ranges is not self.screen.ranges:
                self.screen.ranges.take(shard.screen.ranges.dump())
                shard.screen.ranges = self.screen.ranges

    def adopt(self, shard: Self) -> None:
        """Take from a shard what does not merge. The plain model has nothing of the kind."""

    def begin_checkpoint(self) -> None:
        """Have the next snapshot of some slots hold all that belongs to no slot."""

    def snapshot(self, slots: Indexes | None = None) -> Snapshot:
        """All that was learned, or the given slots, as plain data."""
        taken = snapshot.take(self.statistics, slots)
        if self.screen and taken.learned:
            taken = replace(taken, local={"ranges": encode(self.screen.ranges.dump(taken.keys))})
        return taken

    def restore(self, saved: Snapshot) -> Codes:
        """Overwrite what a snapshot holds, and return its slots."""
        ranges = outliers.parse(saved.local["ranges"]) if "ranges" in saved.local else None
        slots = snapshot.apply(self.statistics, saved)
        if self.screen and ranges:
            self.screen.ranges.take(ranges)
        elif self.screen:
            self.screen.ranges.estimate(self.statistics, slots)
        return slots
