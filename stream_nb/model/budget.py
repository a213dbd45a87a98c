"""A budget of flags: a threshold that follows a class's scores, so that a set share is flagged.

>>> budget, random = Budget(), np.random.default_rng(0)
>>> for shift in (0, 5, -5):
...     print(budget.flag(random.normal(shift, size=50_000), rate=0.01).mean().round(2))
0.01
0.01
0.01
"""

import math
from typing import Self

import msgspec
import numpy as np

from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Flags, Floats, Indexes
from stream_nb.model.compiled import loop

BINS, WIDEST = 4096, 7.4
"""Log odds are counted in bins of their inverse hyperbolic sine, which is at most this."""
EVENT = 256
"""What an event counts in its bin, so that counts can be halved and stay whole."""
MEMORY, PATIENCE = 40, 8
"""In flags: after how many the counts are halved, and how many too few raise the rate e-fold."""
GOLDEN = (5**0.5 - 1) / 2


class Budget(msgspec.Struct):
    """The recent scores of one class as a sparse histogram, and the flags given beyond the rate."""

    bins: list[int] = []
    counts: list[int] = []
    events: int = 0
    excess: float = 0.0

    def __post_init__(self) -> None:
        sizes = all(0 <= at < BINS for at in self.bins) and all(0 < n < 2**50 for n in self.counts)
        if not (sizes and len(self.bins) == len(self.counts) and abs(self.excess) < 1e3):
            raise DamagedError("its flag rate's counts are impossible")

    def flag(self, log_odds: Floats, rate: float) -> Flags:
        """Which of the next events to flag. The result does not depend on how they are batched."""
        places = (np.arcsinh(log_odds) / WIDEST + 1) * (BINS / 2)
        histogram, flags = np.zeros(BINS, np.int64), np.empty(len(places), np.bool_)
        histogram[self.bins] = self.counts
        bins = places.clip(0, BINS - 1).astype(np.int64)
        self.excess = _flag(histogram, bins, rate, self.events % 2**32, self.excess, flags)
        self.events += len(flags)
        self.bins, self.counts = (
            np.flatnonzero(histogram).tolist(),
            histogram[histogram > 0].tolist(),
        )
        return flags

    def threshold(self, rate: float) -> float:
        """The probability that this share of the recent events reached."""
        if not self.bins:
            return 1.0
        below = np.cumsum(self.counts)
        place = self.bins[int(below.searchsorted((1 - rate) * below[-1]))]
        log_odds = math.sinh((place / (BINS / 2) - 1) * WIDEST)
        return 1 / (1 + math.exp(min(-log_odds, 700)))

    def copy(self) -> Self:
        """One that goes on apart from this."""
        return msgspec.structs.replace(self)


def log_odds(probabilities: Floats, column: int) -> Floats:
    """Those of one class. Taken against the others' sum, they still differ where it rounds to 1."""
    others = np.delete(probabilities, column, axis=1).cumsum(axis=1)[:, -1:].sum(axis=1)
    odds: Floats = np.log(probabilities[:, column].clip(5e-324)) - np.log(others.clip(5e-324))
    return odds


@loop
def _flag(
    histogram: Indexes, bins: Indexes, rate: float, events: int, excess: float, flags: Flags
) -> float:
    edge, above, total = BINS - 1, 0, 0
    for count in histogram:
        total += count
    for at, bin_ in enumerate(bins):
        if total > EVENT * MEMORY / rate:
            edge, above, total = BINS - 1, 0, 0
            for each in range(BINS):
                histogram[each] //= 2
                total += histogram[each]
        histogram[bin_] += EVENT
        total, above = total + EVENT, above + EVENT * (bin_ > edge)
        wanted = total * min(rate * math.exp(-excess / PATIENCE), 1.0)
        while above >= wanted:  # Find the bin in which the wanted share ends.
            edge += 1
            above -= histogram[edge]
        while above + histogram[edge] < wanted:
            edge, above = edge - 1, above + histogram[edge]
        luck = (events + at) % 2**32 * GOLDEN % 1  # It breaks ties evenly, and repeatably.
        flags[at] = bin_ > edge or (bin_ == edge and above + luck * histogram[edge] < wanted)
        excess = min(max(excess + flags[at] - rate, -200.0), 200.0)
    return excess
