"""Two experts that drop the naive assumption for numbers: Gaussians with whole covariances.

The linear one shares a covariance among the classes. The quadratic one gives each class its own,
shrunk towards that (Friedman, 1989). Both are fitted from the co-moments now and then.
"""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.adaptive.comoments import Sums
from stream_nb.model.adaptive.layout import Layout
from stream_nb.model.adaptive.point import ABSENT, Point
from stream_nb.model.arrays import Floats, Singles
from stream_nb.model.compiled import inline

RIDGE = 1e-4
"""Added to each variance, as a share of the number's whole, so that none is ever zero."""


class Gaussians(NamedTuple):
    """For scaled numbers. Axes are numbers, then classes; a constant number's rows are zero."""

    means: Singles  # over all classes
    regression: Singles  # each number's on the others, to stand in for a missing one
    slopes: Singles  # of the linear scores, about the means
    intercepts: Singles
    whitening: Singles  # what a number adds to each (number, class)'s residual, given those before
    offsets: Singles  # of the residuals
    log_heights: Singles

    @classmethod
    def empty(cls, numbers: int, classes: int) -> Self:
        """Gaussians that give no evidence."""
        each, both = (numbers, classes), numbers * classes
        shapes = numbers, (numbers, numbers), each, each, (numbers, both), both, each
        return cls._make(np.zeros(shape, np.float32) for shape in shapes)


class Workspace(NamedTuple):
    """An event's deviations from the means, and its residuals."""

    gaps: Singles
    residuals: Singles

    @classmethod
    def of(cls, gaussians: Gaussians) -> Self:
        """Room for one event."""
        return cls(np.empty_like(gaussians.means), np.empty_like(gaussians.offsets))


def fit(sums: Sums, layout: Layout) -> Gaussians:
    """The Gaussians of sums that are in the layout's order."""
    weights, scales = sums.weights, np.array(layout.scales)
    classes, numbers = weights.shape
    total = np.maximum(weights.sum(axis=0), 1e-300)
    centre = (weights * sums.means).sum(axis=0) / total
    squares = np.einsum("cii->ci", sums.products) + weights * (sums.means - centre) ** 2
    deviations = np.sqrt(squares.sum(axis=0) / total)
    varies = (deviations * scales > 1e-4) & (abs(centre - layout.centres) * scales < 1e4)
    if not varies.any():
        return Gaussians.empty(numbers, classes)

    # From here on numbers are standardised, and one that does not vary is independent noise.
    inverse, size, identity = (
        varies / np.where(varies, deviations, 1),
        varies.sum(),
        np.eye(numbers),
    )
    means = (sums.means - centre) * inverse * weights / (weights + 0.5)
    products = sums.products * inverse[:, None] * inverse

    def shrunk(products: Floats, weights: Floats, towards: Floats, lessons: float) -> Floats:
        roots = np.sqrt(weights + lessons)
        covariance: Floats = (products + lessons * towards) / roots[..., None] / roots[..., None, :]
        return covariance + RIDGE * identity

    shared = shrunk(products.sum(axis=0), total, identity, size / 2)
    between = means.T @ (means * weights.max(axis=1, keepdims=True)) / weights.max(axis=1).sum()
    precision = np.linalg.inv(shared + between)
    slopes = np.linalg.solve(shared, means.T)
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky(shrunk(products, weights, shared, size))))

    unit = inverse / np.where(varies, scales, 1)
    regression = (identity - precision / np.diag(precision)[:, None]) * unit
    centre, rows = (centre - layout.centres) * scales * varies, (whitening * unit).T
    arrays = (
        centre,
        regression * (deviations * scales * varies)[:, None],
        slopes * unit[:, None],
        -0.5 * slopes * means.T,
        rows.reshape(numbers, -1),
        -np.einsum("cij,cj->ic", whitening, means + centre * unit).ravel(),
        np.log(np.einsum("cii->ic", whitening)) * varies[:, None],
    )
    return Gaussians._make(np.ascontiguousarray(a.clip(-1e9, 1e9), np.float32) for a in arrays)


@inline
def measure(gaussians: Gaussians, point: Point, room: Workspace) -> None:
    """Work out the point's residuals."""
    gaps, residuals, classes = room.gaps, room.residuals, gaussians.slopes.shape[1]
    for at in range(len(gaps)):
        gaps[at] = 0 if point.cells[at] == ABSENT else point.scaled[at] - gaussians.means[at]
    for at in range(len(gaps)):
        if point.cells[at] == ABSENT:
            for other in range(len(gaps)):
                gaps[at] += gaussians.regression[at, other] * gaps[other]
    for at in range(len(residuals)):
        residuals[at] = gaussians.offsets[at]
    for at in range(len(gaps)):
        first = at * classes // 16 * 16  # The rows before are zero. Whole vectors are quicker.
        row, rest = gaussians.whitening[at, first:], residuals[first:]
        value = gaussians.means[at] + gaps[at] if point.cells[at] == ABSENT else point.scaled[at]
        for each in range(len(rest) if value else 0):
            rest[each] += value * row[each]


@inline
def terms(
    gaussians: Gaussians, point: Point, room: Workspace, at: int, column: int
) -> tuple[float, float]:
    """What a number adds to a class's linear score, and to its quadratic one."""
    linear = gaussians.slopes[at, column] * room.gaps[at]
    if point.cells[at] == ABSENT:
        return linear, np.float32(0)  # type: ignore[return-value]
    residual = room.residuals[at * gaussians.slopes.shape[1] + column]
    quadratic = gaussians.log_heights[at, column] - np.float32(0.5) * residual * residual
    return linear + gaussians.intercepts[at, column], quadratic
