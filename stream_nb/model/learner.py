"""The plain model: statistics, and the kernels that run on them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model import dense, snapshot
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Indexes
from stream_nb.model.batch import Batch, Steps
from stream_nb.model.decision import Rule
from stream_nb.model.frozen import predict_all
from stream_nb.model.parallel import learn_all, learn_lesson
from stream_nb.model.prequential import Forecast, Memos, Reasons, predict_then_learn
from stream_nb.model.single import single_kernels
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.statistics import Statistics
from stream_nb.settings.model import ModelSettings


class Share(NamedTuple):
    """The shard that a lesson came through, and the lesson in that shard's terms."""

    learner: "Learner"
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
            self._rule = Rule.of(classes, settings.thresholds, settings.min_confidence)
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
        self._take_steps(lesson, share, forecast, reasons)
        return forecast, reasons

    def _take_steps(
        self, lesson: Lesson, share: Share | None, forecast: Forecast, reasons: Reasons
    ) -> None:
        state = self.statistics.state
        if not len(reasons.prior) and (form := dense.dense_form(state, lesson)):
            dense.predict_then_learn(state, *form, self.rule, forecast)
        else:
            predict_then_learn(state, *lesson, self.rule, forecast, reasons)
        if share:
            learn_lesson(share.learner.statistics.state, share.lesson)

    def question(self, batch: Batch) -> Lesson:
        """The lesson that predicts each row and learns nothing."""
        steps = Steps.in_order(np.full(len(batch), NO_CLASS, np.int32), predict=True)
        return Lesson(self.statistics.find(batch.keys), batch.cells, steps)

    def learn(self, lessons: Sequence[Lesson]) -> None:
        """Learn lessons that predict nothing."""
        learn_all(self.statistics, lessons)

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
        single_kernels().learn(self.statistics.state, slots, values, column, weight)

    def merge(self, other: Self) -> None:
        """Add a model that learned apart from this one. Each one's newest lesson counts as now."""
        theirs = Statistics(other.settings)
        theirs.merge(other.statistics)
        mine = self.statistics.clock
        self.statistics.postpone(theirs.clock)
        theirs.postpone(mine)
        self.statistics.merge(theirs)

    def adopt(self, shard: Self) -> None:
        """Take from a shard what does not merge. The plain model has nothing of the kind."""

    def snapshot(self, slots: Indexes | None = None) -> Snapshot:
        """All that was learned, or the given slots, as plain data."""
        return snapshot.take(self.statistics, slots)

    def restore(self, saved: Snapshot) -> Codes:
        """Overwrite what a snapshot holds, and return its slots."""
        return snapshot.apply(self.statistics, saved)
