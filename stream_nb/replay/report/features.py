"""What a model has learned of each feature, class by class."""

from html import escape
from typing import Any

import numpy as np

from stream_nb.model.summary import Summary
from stream_nb.replay.report.plot import COLOURS, Axis, Plot, colours, figure, legend

MOST_FEATURES = 36
MOST_CATEGORIES = 6
REACH = 3.2
"""How many deviations a curve extends to either side."""

ByClass = dict[str, dict[str, Any]]


def class_colours(summary: Summary) -> dict[str, str]:
    """A style for each of the largest classes."""
    largest = sorted(summary.classes, key=lambda name: -summary.classes[name].count)
    return colours(sorted(largest[:COLOURS]))


def distributions(summary: Summary) -> str:
    """A small chart for each feature: normal curves, shares of categories, or telling words."""
    colour, cards = class_colours(summary), []
    for name in list(summary.features)[:MOST_FEATURES]:
        parts = {label: summary.classes[label].features.get(name, {}) for label in colour}
        for key, draw in (("mean", _curves), ("categories", _bars), ("words", _words)):
            if having := {
                label: part for label, part in parts.items() if part.get(key) is not None
            }:
                cards.append(figure(name, draw(having, colour)))
    cut = [
        f"The {shown} of {len(whole):,} {what}."
        for shown, whole, most, what in (
            (f"first {MOST_FEATURES}", summary.features, MOST_FEATURES, "features"),
            (f"{COLOURS} largest", summary.classes, COLOURS, "classes"),
        )
        if len(whole) > most
    ]
    keys = legend((name, f"{style} swatch") for name, style in colour.items())
    note = f'<p class="caption">{" ".join(cut)}</p>' if cut else ""
    return f'{keys}<div class="small">{"".join(cards)}</div>{note}' if cards else ""


def _curves(parts: ByClass, colour: dict[str, str]) -> str:
    """A class that is constant, or far narrower than the rest, is drawn no higher than the top."""
    means, deviations = (
        np.array([p[key] for p in parts.values()]) for key in ("mean", "deviation")
    )
    low, high = (means - REACH * deviations).min(), (means + REACH * deviations).max()
    span = high - low or max(abs(low), 1)
    deviations = np.maximum(deviations, span / 300)
    heights = np.minimum(1 / deviations, 6 / deviations.max())
    across = Axis(low - span / 50, high + span / 50, ticks=5)
    plot, steps = Plot(across, Axis(0, heights.max(), ticks=0), 90), np.linspace(-REACH, REACH, 41)
    for label, mean, deviation, height in zip(parts, means, deviations, heights, strict=True):
        plot.line(
            mean + deviation * steps, height * np.exp(-(steps**2) / 2), f"{colour[label]} area"
        )
    spreads = (f"{label}: {p['mean']:.4g} ± {p['deviation']:.4g}" for label, p in parts.items())
    return plot.html("; ".join(spreads))


def _bars(parts: ByClass, colour: dict[str, str]) -> str:
    names = list(next(iter(parts.values()))["categories"])
    shares = {
        name: {label: part["categories"][name] / part["total"] for label, part in parts.items()}
        for name in names[:MOST_CATEGORIES]
    }
    rows = "".join(
        f'<span title="{escape(name)}">{escape(name)}</span><div>'
        + "".join(
            f'<b class="{colour[label]}" style="width:{part:.1%}" '
            f'title="{part:.1%} of {escape(label)}"></b>'
            for label, part in by_class.items()
        )
        + "</div>"
        for name, by_class in shares.items()
    )
    commonest = "The commonest values; s" if len(names) > MOST_CATEGORIES else "S"
    return f'<div class="bars">{rows}</div><p class="caption">{commonest}hare of each class.</p>'


def _words(parts: ByClass, colour: dict[str, str]) -> str:
    lines = (
        f'<p class="words {colour[label]}"><b>{escape(label)}</b> '
        f"{escape(', '.join(part['words']))}</p>"
        for label, part in parts.items()
    )
    return f'{"".join(lines)}<p class="caption">The most telling words.</p>'
