"""What a model has learned of each feature, class by class."""

from typing import Any

import numpy as np

from stream_nb.model.summary import Summary
from stream_nb.report.markup import parts
from stream_nb.report.plot import COLOURS, Axis, Plot, colours

MOST_FEATURES = 100
REACH = 3.2
"""How many deviations a curve extends to either side."""


def class_colours(summary: Summary) -> dict[str, str]:
    """A style for each of the largest classes."""
    largest = sorted(summary.classes, key=lambda name: -summary.classes[name].count)
    return colours(sorted(largest[:COLOURS]))


def distributions(summary: Summary) -> str:
    """A small chart for each feature: normal curves, shares of categories, or telling words."""
    colour, cards = class_colours(summary), []
    for name in list(summary.features)[:MOST_FEATURES]:
        learned = {
            label: each.features.get(name, {}) | {"events": each.count}
            for label, each in summary.classes.items()
            if label in colour
        }
        for key, draw in (("mean", _curves), ("categories", parts.bars), ("words", parts.words)):
            if having := {label: part for label, part in learned.items() if key in part}:
                cards.append((name, draw(having, colour)))
    notes = [
        f"The {shown} of {len(whole):,} {what}."
        for shown, whole, most, what in (
            (f"{MOST_FEATURES} most telling", summary.features, MOST_FEATURES, "features"),
            (f"{COLOURS} largest", summary.classes, COLOURS, "classes"),
        )
        if len(whole) > most
    ]
    return parts.distributions(cards, colour, notes) if cards else ""


def _curves(by_class: dict[str, dict[str, Any]], colour: dict[str, str]) -> str:
    """A class that is constant, or far narrower than the rest, is drawn no higher than the top."""
    means, deviations = (
        np.array([p[key] for p in by_class.values()]) for key in ("mean", "deviation")
    )
    low, high = (means - REACH * deviations).min(), (means + REACH * deviations).max()
    span = high - low or max(abs(low), 1)
    deviations = np.maximum(deviations, span / 300)
    heights = np.minimum(1 / deviations, 6 / deviations.max())
    across = Axis(low - span / 50, high + span / 50, ticks=5)
    plot, steps = Plot(across, Axis(0, heights.max(), ticks=0), 90), np.linspace(-REACH, REACH, 41)
    for label, mean, deviation, height in zip(by_class, means, deviations, heights, strict=True):
        plot.line(
            mean + deviation * steps, height * np.exp(-(steps**2) / 2), f"{colour[label]} area"
        )
    spreads = (f"{label}: {p['mean']:.4g} ± {p['deviation']:.4g}" for label, p in by_class.items())
    return parts.svg(plot, "; ".join(spreads))
