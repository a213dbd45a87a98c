"""Co-moments: how each class's numbers vary together. Welford's update and Chan's merge again."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.adaptive.point import ABSENT, Point
from stream_nb.model.arrays import Floats, Indexes
from stream_nb.model.compiled import inline

MOST_WEIGHT = 2.0**17
"""A class's weight on a shard is halved at this, so that no past outweighs all that follows."""


class Sums(NamedTuple):
    """By class, then number. A missing number counts as being at its class's mean."""

    weights: Floats
    means: Floats
    products: Floats  # of two numbers' deviations, summed


class Comoments(NamedTuple):
    """Sums, and the names of their classes and numbers."""

    classes: list[str]
    numbers: list[str]
    sums: Sums

    @classmethod
    def empty(cls, classes: list[str], numbers: list[str]) -> Self:
        """Sums of nothing."""
        shape = len(classes), len(numbers)
        return cls(
            classes, numbers, Sums(np.zeros(shape), np.zeros(shape), np.zeros((*shape, shape[1])))
        )

    def aligned(self, classes: list[str], numbers: list[str]) -> Self:
        """The sums for just these names, in their order."""
        if (classes, numbers) == (self.classes, self.numbers):
            return self
        if not (self.classes and self.numbers):
            return self.empty(classes, numbers)
        rows, columns = _positions(classes, self.classes), _positions(numbers, self.numbers)
        kept = (rows >= 0)[:, None] & (columns >= 0)
        weights, means, products = (sums.take(rows, 0).take(columns, 1) for sums in self.sums)
        products = products.take(columns, 2) * kept[:, :, None] * kept[:, None, :]
        return type(self)(classes, numbers, Sums(weights * kept, means * kept, products))

    def merged(self, other: Self) -> Self:
        """These sums with another's added, for these names."""
        mine, theirs = self.sums, other.aligned(self.classes, self.numbers).sums
        weights = mine.weights + theirs.weights
        share = theirs.weights / np.maximum(weights, 1e-300)
        gaps = theirs.means - mine.means
        spread = gaps * np.sqrt(mine.weights * share)
        products = mine.products + theirs.products + spread[:, :, None] * spread[:, None, :]
        return self._replace(sums=Sums(weights, mine.means + share * gaps, products))


def _positions(names: Sequence[str], among: Sequence[str]) -> Indexes:
    places = {name: at for at, name in enumerate(among)}
    return np.array([places.get(name, -1) for name in names], np.int64)


@inline
def learn(sums: Sums, point: Point, label: int, weight: float, gaps: Floats) -> None:
    """Add a point's numbers to a class."""
    weights, means, products = sums.weights[label], sums.means[label], sums.products[label]
    heaviest = 0.0
    for at in range(len(gaps)):
        added = 0.0 if point.cells[at] == ABSENT else weight
        gap = point.values[at] - means[at] if added else 0.0
        share = added / (weights[at] + added) if added else 0.0
        gaps[at] = gap * np.sqrt(weights[at] * share)
        weights[at] += added
        means[at] += share * gap
        heaviest = max(heaviest, weights[at])
    for at in range(len(gaps)):
        gap = gaps[at]
        for other in range(len(gaps) if gap else 0):
            products[at, other] += gap * gaps[other]
    for at in range(len(gaps) if heaviest >= MOST_WEIGHT else 0):
        weights[at] /= 2
        for other in range(len(gaps)):
            products[at, other] /= 2
