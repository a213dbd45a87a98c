"""The geometry of a plot. Positions are percentages, so it fits any width at one text size.

Plotting libraries write SVG of one size, whose text shrinks with it on a phone.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_nb.model.arrays import Floats

COLOURS = 8
"""The style sheet has the classes c0 to c7, and "other" for what is left."""


def short(value: float) -> str:
    """A number in few characters, for an axis."""
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.6g}{letter}"
    return f"{value + 0.0:,.6g}"


def share(value: float) -> str:
    """A share, for an axis."""
    return f"{100 * value:.4g}%"


class Axis(NamedTuple):
    """A range of values, with about so many round `ticks`."""

    low: float
    high: float
    title: str = ""
    spell: Callable[[float], str] = short
    log: bool = False
    ticks: int = 5

    def place(self, values: ArrayLike) -> Floats:
        """How far along the axis values are, from 0 to 100."""
        both = np.append(np.asarray(values, np.float64), [self.low, self.high])
        *_, low, high = both = np.log(np.maximum(both, 1)) if self.log else both
        return np.asarray(100 * (both[:-2] - low) / (high - low or 1)).round(2)

    def labels(self) -> list[tuple[float, str]]:
        """Each tick's place and text."""
        if not self.ticks:
            return []
        if self.log:
            multiples = (1,) if self.high > 30 * self.low else (1, 2, 5)
            values = [m * 10.0**e for e in range(16) for m in multiples]
        else:
            least = (self.high - self.low) / self.ticks or 1
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(m * unit for m in (1, 2, 2.5, 5, 10) if m * unit >= least * 0.999)
            values = [(self.low // step + at) * step for at in range(self.ticks + 2)]
        in_full = self.spell is short and max(-self.low, self.high) < 1e4
        texts = [f"{value + 0.0:,.6g}" if in_full else self.spell(value) for value in values]
        if len(set(texts)) < len(texts):  # A narrow range far from zero needs every digit.
            values, texts = values[1::3], [f"{value:.14g}" for value in values[1::3]]
        marks = zip(self.place(values).tolist(), texts, strict=True)
        return [(at, text) for at, text in marks if -0.01 <= at <= 100.01]


@dataclass
class Plot:
    """Collects marks for the template to draw. A `style` is a list of the style sheet's classes.

    >>> plot = Plot(Axis(0, 10), Axis(0, 1))
    >>> plot.line([0, 5], [0, 1], "c0")
    >>> plot.lines
    [('c0', '0.0,100.0 50.0,0.0')]
    """

    x: Axis
    y: Axis
    height: int = 230
    lines: list[tuple[str, str]] = field(default_factory=list)
    circles: list[tuple[str, tuple[float, float]]] = field(default_factory=list)
    rules: list[tuple[str, float, int, str]] = field(default_factory=list)

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """Join points."""
        self.lines.append((style, " ".join(f"{a},{b}" for a, b in self._places(x, y))))

    def dots(self, x: ArrayLike, y: ArrayLike, styles: Iterable[str]) -> None:
        """Draw points, each in its own style."""
        self.circles += zip(styles, self._places(x, y), strict=True)

    def rule(self, x: float, words: str, style: str, length: int = 100) -> None:
        """A line up from the axis, which explains itself under the pointer."""
        self.rules.append((style, self.x.place(x)[0].clip(0, 100), length, words))

    def _places(self, x: ArrayLike, y: ArrayLike) -> Iterable[tuple[float, float]]:
        return zip(self.x.place(x).tolist(), (100 - self.y.place(y)).round(2).tolist(), strict=True)


def colours(names: Sequence[str]) -> dict[str, str]:
    """A style for each of the first few names."""
    return {name: f"c{at}" for at, name in enumerate(names[:COLOURS])}
