"""What one shard has taught one model, and which of it the next commit must write."""

import numpy as np

from stream_nb.model.admission import Lesson, admit_like
from stream_nb.model.arrays import Codes, Indexes, distinct
from stream_nb.model.batch import Batch
from stream_nb.model.budget import Budget
from stream_nb.model.learner import Learner, Share
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT, TOKEN, UNKNOWN_SLOT


class LearnerStore:
    """A learner that is stored in snapshots: a whole one, and then those of the slots touched."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.budgets: dict[str, Budget] = {}
        self._touched: list[Codes] = []
        self._stored_empty = True
        """A part's first lessons may bring what it inherits, in slots that no batch touched."""
        self._half_life = learner.settings.half_life
        """That of the last stored changes, by which weights fade until another takes over."""
        self.pages: list[range] = []
        """The slots of a checkpoint that takes several dumps, the next page last."""

    def paginate(self, size: int) -> None:
        """Have the next dumps hold the slots in order, about `size` bytes in each."""
        self.learner.begin_checkpoint()
        statistics = self.learner.statistics
        slots = range(PRIOR_SLOT, len(statistics.keys))
        step = max(len(slots) * size // statistics.nbytes, 1)
        self.pages = [slots[start : start + step] for start in range(0, len(slots), step)][::-1]

    def touch(self, slots: Codes) -> None:
        """Note slots that the next changes must hold."""
        self._touched.append(slots)
        if len(self._touched) > 64:
            self._touched = [distinct(np.concatenate(self._touched))]

    def snapshot(self, whole: bool) -> Snapshot:
        """The next page, or else all that was learned, or what changed since the last call."""
        if self.pages:
            snapshot = self.learner.snapshot(np.array(self.pages.pop()))
        else:
            everything = whole or self._stored_empty
            snapshot = self.learner.snapshot(None if everything else self._changed_slots())
        self._stored_empty = not snapshot.learned
        self._touched.clear()
        return snapshot

    def overwrite(self, snapshot: Snapshot, half_life: float | None) -> Codes | None:
        """Take a snapshot that has faded by this half-life, and return any slots changed."""
        self._stored_empty &= not snapshot.learned
        if not snapshot.learned:
            return None
        statistics, before, self._half_life = self.learner.statistics, self._half_life, half_life
        if before == half_life == self.learner.settings.half_life:
            return self.learner.restore(snapshot)
        statistics.settle(before)
        self.learner.restore(snapshot)
        if half_life != self.learner.settings.half_life:
            statistics.settle(half_life)
        return np.arange(PRIOR_SLOT, len(statistics.keys), dtype=np.uint32)

    def _changed_slots(self) -> Indexes:
        entries = self.learner.statistics.state.entries
        slots = np.concatenate([[UNKNOWN_SLOT, PRIOR_SLOT], *self._touched])
        groups = entries["link"][slots[entries["role"][slots] == TOKEN]]
        return distinct(np.concatenate([slots, groups]))[PRIOR_SLOT:]

    def share(self, model: Learner, batch: Batch, lesson: Lesson) -> Share | None:
        """The whole model's lesson for this shard, unless the shard is the whole model."""
        if self.learner is model:
            return None
        own = admit_like(self.learner.statistics, batch, model.statistics, lesson)
        self.touch(own.slots)
        return Share(self.learner, own)
