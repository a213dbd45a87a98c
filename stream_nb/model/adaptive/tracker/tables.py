"""The tracker's arrays. Zero always means that nothing has been learned.

The record types are part of the stored state: changing one needs a new format version.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import Structured
from stream_nb.model.statistics import Statistics, grown

EDGES = 23
"""The most edges that a number's histogram keeps. One more fits, between a split and a merge."""
PROTOTYPES = 8
"""How many typical events each class keeps."""

# The kinds of evidence that a feature gives. The first two are also the speeds of forgetting.
FAST, SLOW, RECENT, NEAR = range(4)

_LEARNED = [("value", "<f4"), ("squares", "<f4")]
WEIGHT = np.dtype(_LEARNED)
"""A learned number, and the recent sum of its squared gradients."""

HEAD = np.dtype(
    [
        ("lessons", "<i8"),
        ("returns", "<i8"),  # how often the label has changed to one that was seen before
        ("mean_weight", "<f8"),
    ]
)
CLASS = np.dtype(
    [
        ("last", "<i8"),  # the number of its latest lesson
        ("restarts", "<i8"),
        ("alarm", "<f8"),  # how far below chance its recent events were predicted
        ("shares", "<f8", 2),  # of recent labels, by speed
        ("placed", "<i8"),  # prototypes in use
        ("uses", "<f8", PROTOTYPES),
    ]
)
EFFECT = np.dtype(
    [*_LEARNED, ("excess", "<f4")]  # the class's recent share here, less its share of all labels
)
"""What a token, or a bin of a number, says about a class."""
BELL = np.dtype(
    [(name, "<f4") for name in ("count", "mean", "variance", "precision", "log_height")]
)
"""A Gaussian that follows a number's recent ranks in a class."""
HISTOGRAM = np.dtype(
    [("size", "<i8"), ("seen", "<i8"), ("edges", "<f8", EDGES + 1), ("hits", "<f8", EDGES + 2)]
)


class Tables(NamedTuple):
    """All that the tracker has learned.

    Slots, numbers and classes are those of the shard's statistics, with room to spare.
    """

    head: Structured
    classes: Structured  # by class
    trust: Structured  # by slot of a number, a group or the prior (the whole event), then kind
    tokens: Structured  # effects by slot of a token, then class
    histograms: Structured  # by number
    bins: Structured  # effects by number, bin, then class
    bells: Structured  # by number, speed, then class
    centres: NDArray[np.float32]  # ranks by number, class, then prototype

    @classmethod
    def empty(cls) -> Self:
        """Tables with no rows and no classes."""
        return cls(
            head=np.zeros(1, HEAD),
            classes=np.zeros(0, CLASS),
            trust=np.zeros((0, 4), WEIGHT),
            tokens=np.zeros((0, 0), EFFECT),
            histograms=np.zeros(0, HISTOGRAM),
            bins=np.zeros((0, EDGES + 2, 0), EFFECT),
            bells=np.zeros((0, 2, 0), BELL),
            centres=np.zeros((0, 0, PROTOTYPES), np.float32),
        )

    def fitted(self, statistics: Statistics) -> Self:
        """These tables, with room for every slot and class of the statistics."""
        slots, numbers = len(statistics.keys), statistics.gaussians
        classes = len(statistics.classes)
        return type(self)(
            self.head,
            grown(self.classes, classes),
            grown(self.trust, slots),
            grown(self.tokens, slots, classes),
            grown(self.histograms, numbers),
            grown(self.bins, numbers, EDGES + 2, classes),
            grown(self.bells, numbers, 2, classes),
            grown(self.centres, numbers, classes),
        )


def size_in_bytes(slots: int, numbers: int, classes: int) -> int:
    """How much memory tables of this shape need."""
    per_class = (EDGES + 2) * EFFECT.itemsize + 2 * BELL.itemsize + 4 * PROTOTYPES
    per_slot = 4 * WEIGHT.itemsize + classes * EFFECT.itemsize
    return (slots + numbers) * per_slot + numbers * (HISTOGRAM.itemsize + classes * per_class)
