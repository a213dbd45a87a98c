"""A lesson that predicts its events as they are, but learns them without some of their cells."""

import numpy as np

from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Indexes
from stream_nb.model.batch import Batch, Cells, Steps
from stream_nb.model.prequential import Memos


class Omission:
    """Leaves some cells out of what a lesson teaches.

    Each step that loses a cell becomes two: the second learns a copy of the row without it.
    """

    def __init__(self, lesson: Lesson, omitted: list[tuple[int, int]]) -> None:
        """`omitted` has a step and a cell for each."""
        steps, cells = np.array(omitted).T
        self._steps, copies = np.unique(steps, return_inverse=True)
        batch, rows = Batch((), lesson.cells), lesson.steps.rows
        self._cells: Cells = Batch.stack([batch, batch.take(rows[self._steps].astype("u4"))]).cells
        self._copies: Indexes = len(batch) + np.arange(len(self._steps))
        moved = self._cells.starts[self._copies[copies]] - lesson.cells.starts[rows[steps]]
        self._cells.values[cells + moved] = np.nan

    def lesson(self, lesson: Lesson) -> Lesson:
        """The lesson that this was made for, or the same in a shard's terms."""
        steps, after = lesson.steps, self._steps + 1
        split = Steps(
            np.insert(steps.rows, after, self._copies),
            np.insert(steps.predicts, after, False),
            np.insert(steps.labels, after, steps.labels[self._steps]),
            np.insert(steps.weights, after, steps.weights[self._steps]),
        )
        split.labels[self._steps + np.arange(len(after))] = NO_CLASS
        return Lesson(lesson.slots, self._cells, split)

    def memos(self, steps: Steps, memos: Memos) -> Memos:
        """The memos of the steps as they were, for the steps as they now are."""
        own = len(memos.earlier) + steps.predicts.cumsum() - 1
        rows = np.where(steps.predicts, own, memos.rows)
        return memos._replace(rows=np.insert(rows, self._steps + 1, rows[self._steps]))
