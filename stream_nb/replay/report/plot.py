"""Axes and marks as SVG. Positions are percentages, so a plot fits any width at one text size."""

import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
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
        return np.asarray(100 * (both[:-2] - low) / (high - low or 1))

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


class Plot:
    """Collects marks. A `style` is a list of classes of the style sheet."""

    def __init__(self, x: Axis, y: Axis, height: int = 230) -> None:
        self._x, self._y, self._height = x, y, height
        self._marks: list[str] = []

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """Join points."""
        points = " ".join(f"{across:.2f},{down:.2f}" for across, down in self._places(x, y))
        self._marks.append(
            '<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
            f'<polyline class="{style}" points="{points}"/></svg>'
        )

    def dots(self, x: ArrayLike, y: ArrayLike, styles: Iterable[str], radius: float = 2.5) -> None:
        """Draw points, each in its own style."""
        self._marks += [
            f'<circle class="{style}" cx="{across:.2f}%" cy="{down:.2f}%" r="{radius}"/>'
            for (across, down), style in zip(self._places(x, y), styles, strict=False)
        ]

    def rule(self, x: float, words: str, style: str, length: int = 100) -> None:
        """A line up from the axis, which explains itself under the pointer."""
        at = self._x.place(x)[0].clip(0, 100)
        self._marks.append(
            f'<line class="{style}" x1="{at:.2f}%" x2="{at:.2f}%" y1="100%" y2="{100 - length}%">'
            f"<title>{escape(words)}</title></line>"
        )

    def html(self, description: str) -> str:
        """The plot, with a description for those who cannot see it."""
        x, y = self._x, self._y
        grid = [
            f'<line class="grid" x1="0" x2="100%" y1="{100 - at:.2f}%" y2="{100 - at:.2f}%"/>'
            f'<text x="-8" y="{100 - at:.2f}%" dy="4" text-anchor="end">{text}</text>'
            for at, text in y.labels()
        ] + [
            f'<text x="{at:.2f}%" y="100%" dy="18" text-anchor="middle">{text}</text>'
            for at, text in x.labels()
        ]
        margin = 12 + 7 * max((len(text) for _, text in y.labels()), default=0)
        above, below = (f"<small>{escape(a.title)}</small>" if a.title else "" for a in (y, x))
        return (
            f'{above}<div class="plot" style="padding-left:{margin}px">'
            f'<svg role="img" aria-label="{escape(description)}" height="{self._height}">'
            f'{"".join(grid)}<line class="axis" x1="0" x2="100%" y1="100%" y2="100%"/>'
            f"{''.join(self._marks)}</svg>{below}</div>"
        )

    def _places(self, x: ArrayLike, y: ArrayLike) -> Iterable[tuple[float, float]]:
        return zip(self._x.place(x).tolist(), (100 - self._y.place(y)).tolist(), strict=True)


def colours(names: Sequence[str]) -> dict[str, str]:
    """A style for each of the first few names."""
    return {name: f"c{at}" for at, name in enumerate(names[:COLOURS])}


def legend(styles: Iterable[tuple[str, str]]) -> str:
    """Names, each beside a sample of its style."""
    keys = (f'<span><i class="{style}"></i>{escape(name)}</span>' for name, style in styles)
    return f'<p class="legend">{"".join(keys)}</p>'


def figure(title: str, content: str, caption: str = "") -> str:
    """A titled card around content that is already markup."""
    below = f"<p class='caption'>{escape(caption)}</p>" if caption else ""
    return f"<figure><h4>{escape(title)}</h4>{content}{below}</figure>"
