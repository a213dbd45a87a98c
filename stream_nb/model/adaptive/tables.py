"""The tracker's arrays. Zero always means that nothing has been learned."""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import Records
from stream_nb.model.statistics import Statistics, grown

EDGES = 23
"""The most edges that a number's ruler keeps. One more fits, between a split and a merge."""

# A cell gives each class three kinds of evidence. The first two are also the speeds of forgetting.
FAST, SLOW, RECENT = range(3)

HEAD = np.dtype(
    [
        ("lessons", "<f8"),
        ("mean_weight", "<f8"),
        ("lead", "<f8"),  # the log of how much likelier than the plain model it found recent labels
    ]
)
CLASS = np.dtype(
    [
        ("lessons", "<f8"),
        ("fast_share", "<f8"),
        ("slow_share", "<f8"),
        ("alarm", "<f8"),  # how far below chance this class's recent events were predicted
        ("restarts", "<f8"),
    ]
)
WEIGHT = np.dtype([("value", "<f4"), ("squares", "<f4")])
MARK = np.dtype(
    [
        ("value", "<f4"),
        ("squares", "<f4"),
        ("excess", "<f4"),  # the class's recent share of this token or bin, less its overall share
    ]
)
BELL = np.dtype(
    [(name, "<f4") for name in ("count", "mean", "variance", "precision", "log_height")]
)
RULER = np.dtype(
    [("size", "<i8"), ("seen", "<i8"), ("edges", "<f8", EDGES + 1), ("hits", "<f8", EDGES + 2)]
)


class Tables(NamedTuple):
    """Rows and columns are those of the shard's statistics, with room to spare."""

    head: Records
    classes: Records  # by class
    trust: Records  # by slot of the prior, a number or a group; then by kind of evidence
    marks: Records  # by slot of a token, then class
    rulers: Records  # by number
    bins: Records  # by number, class, then bin
    bells: Records  # by number, class, then speed
    slopes: Records  # by number, then class

    @classmethod
    def empty(cls) -> Self:
        """Tables with no rows and no classes."""
        return cls(
            head=np.zeros(1, HEAD),
            classes=np.zeros(0, CLASS),
            trust=np.zeros((0, 3), WEIGHT),
            marks=np.zeros((0, 0), MARK),
            rulers=np.zeros(0, RULER),
            bins=np.zeros((0, 0, EDGES + 2), MARK),
            bells=np.zeros((0, 0, 2), BELL),
            slopes=np.zeros((0, 0), WEIGHT),
        )

    def fitted(self, statistics: Statistics) -> Self:
        """These tables, with room for every slot and class of the statistics."""
        slots, numbers = len(statistics.keys), statistics.gaussians
        classes = len(statistics.classes)
        return type(self)(
            self.head,
            grown(self.classes, classes),
            grown(self.trust, slots),
            grown(self.marks, slots, classes),
            grown(self.rulers, numbers),
            grown(self.bins, numbers, classes),
            grown(self.bells, numbers, classes),
            grown(self.slopes, numbers, classes),
        )
