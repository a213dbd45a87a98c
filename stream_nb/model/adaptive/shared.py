"""What the shards of an adaptive model share, beside the plain statistics.

Co-moments add up. The rest is learned by the whole model, and each shard keeps a copy of what its
own lessons changed. Of two copies the later holds, so workers that correct the same error at the
same time don't correct it twice.
"""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.adaptive import gaussians, layout
from stream_nb.model.adaptive.blend import new_blend
from stream_nb.model.adaptive.comoments import Comoments
from stream_nb.model.adaptive.conjunctions import MOST_ROWS, Table, absorb
from stream_nb.model.adaptive.gaussians import Gaussians
from stream_nb.model.adaptive.layout import CONJUNCTIONS, Layout
from stream_nb.model.arrays import Structured
from stream_nb.model.statistics import Statistics

FIRST, LONGEST_WAIT = 16, 4096


class Revision(NamedTuple):
    """The layout and the Gaussians, as they were worked out after so many lessons."""

    learned: int
    layout: Layout
    gaussians: Gaussians

    @property
    def due(self) -> int:
        """The number of lessons at which the next one is made."""
        return max(self.learned + min(max(self.learned // 4, 8), LONGEST_WAIT), FIRST)

    @property
    def rows(self) -> int:
        """How many rows the conjunctions get: a young model needs few."""
        return min(4 ** (((CONJUNCTIONS * self.due).bit_length() + 1) // 2), MOST_ROWS)


class Shared:
    """One model's, or one shard's copy."""

    def __init__(self) -> None:
        self.blend = new_blend()
        self.revision = Revision(0, Layout(), Gaussians.empty(0, 0))
        self.table = Table.empty(self.revision.rows)
        self.comoments = Comoments.empty([], [])
        self.unstored = True
        """Whether the revision is newer than the last changes that were stored."""
        self.news: list[Structured] | None = None
        """Rows that were restored since a whole model last looked; None if it must see all."""

    def revise(self, statistics: Statistics, comoments: Comoments) -> None:
        """Work out the next revision from all shards' statistics."""
        new = layout.revised(self.revision.layout, statistics)
        fitted = gaussians.fit(comoments.aligned(new.classes, new.numbers).sums, new)
        table = self.table
        self.take_revision(Revision(statistics.learned, new, fitted))
        if self.table is not table:
            absorb(self.table, table.rows)

    def take_revision(self, revision: Revision) -> None:
        """Go on with a revision, if it is later than this one's.

        A larger table starts empty: the shard whose lesson enlarged it has every row.
        """
        if revision.learned > self.revision.learned:
            self.revision, self.unstored = revision, True
            if revision.rows > len(self.table.rows):
                self.table, self.news = Table.empty(revision.rows), None

    def take(self, other: Self, rows: Structured) -> None:
        """Take whatever is later in another copy, of whose table only these rows may be."""
        self.take_revision(other.revision)
        if other.blend["version"][0] > self.blend["version"][0]:
            self.blend[:] = other.blend
        if len(other.table.rows) == len(self.table.rows):
            absorb(self.table, rows)

    def take_written(self) -> Structured:
        """The rows that were written since this was last called."""
        places = np.flatnonzero(self.table.written)
        self.table.written[places] = False
        return self.table.rows.view(f"V{self.table.rows.itemsize}")[places].view(
            self.table.rows.dtype
        )
