"""Charts of a run. Each is HTML, or empty where there is nothing to draw."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from stream_nb.evaluation.scores import Scores
from stream_nb.model.arrays import Flags, Floats
from stream_nb.report import tables
from stream_nb.report.features import class_colours
from stream_nb.report.findings import Findings
from stream_nb.report.markup import parts
from stream_nb.report.plot import Axis, Plot, colours, share
from stream_nb.report.summary import ModelSummary

FEWEST_IN_BIN = 10
FEWEST_VALUES = 15
"""A number with fewer distinct values makes a poor scatter plot, however much it tells."""
BASELINES = {tables.MAJORITY: "baseline dotted", tables.REPEAT: "baseline dashed"}

Curve = tuple[Sequence[float], Sequence[float]]


def learning_curve(models: Mapping[str, Scores], per_tenant: bool = False) -> str:
    """Accuracy so far against events learned, for each model and the first one's baselines."""
    points = {name: [p for p in scores.curve if p.end >= 10] for name, scores in models.items()}
    own = next(iter(points.values()))
    if len(own) < 2:
        return ""
    curves = {n: ([p.learned for p in ps], [p.cumulative for p in ps]) for n, ps in points.items()}
    learned = [point.learned for point in own]
    rules = (learned, [p.majority for p in own]), (learned, [p.repeat for p in own])
    # A challenger that was added later has learned less, and an imported model more.
    every = [point.learned for each in points.values() for point in each]
    across = Axis(max(min(every), 1), max(every), tables.LEARNED[per_tenant], log=True)
    plot, keys = accuracies(across, curves, rules)
    caption = "The share of all predictions so far that were right."
    if per_tenant:
        caption = "The share that was right, of the predictions made with up to so many events."
    return parts.chart("Learning curve", plot, keys, caption)


def rolling_accuracy(result: Findings) -> str:
    """Recent accuracy along the stream, with marks where drift was noticed."""
    own = result.performance
    if len(own.rolling) < 2:
        return ""
    curves = {
        name: ([s.scored for s in each.rolling], [s.accuracy for s in each.rolling])
        for name, each in result.performances.items()
    }
    scored, _, majority, repeat = zip(*own.rolling, strict=True)
    across = Axis(0, result.scores.scored, "scored predictions")
    plot, keys = accuracies(across, curves, ((scored, majority), (scored, repeat)))
    for at, feature, description in result.drift or ():
        key = ("errors rose", "rise") if feature is None else ("a feature shifted", "shift")
        plot.rule(at, f"At {at:,}: {description}", key[1], 100 if feature is None else 5)
        keys += [key] * (key not in keys)
    caption = f"The share of the last {own.window:,} predictions that were right."
    return parts.chart("Rolling accuracy", plot, keys, caption)


def confusion_matrix(scores: Scores) -> str:
    """Counts, shaded by their share of each label."""
    shown = tables.largest(scores, tables.MOST_CLASSES)
    totals = np.maximum(scores.confusion.sum(axis=1), 1)[shown]
    names, counts = [scores.classes[at] for at in shown], scores.confusion[np.ix_(shown, shown)]
    return parts.matrix(names, counts.tolist(), totals.tolist(), tables.left_out(scores, shown))


def calibration(result: Findings) -> str:
    """How often predictions were right, against how sure they were."""
    plot = Plot(Axis(0, 1, "confidence", share, ticks=4), Axis(0, 1, "", share, ticks=4))
    plot.line([0, 1], [0, 1], "baseline dashed")
    styles = colours(list(result.performances))
    for name, style in reversed(styles.items()):
        levels = result.performances[name].calibration
        levels = tuple(level for level in levels if level.scored >= FEWEST_IN_BIN) or levels
        sure, right = [each.confidence for each in levels], [each.accuracy for each in levels]
        plot.line(sure, right, style)
        plot.dots(sure, right, [f"{style} solid"] * len(levels))
    keys = [*styles.items(), ("perfectly calibrated", "baseline dashed")]
    caption = "Accuracy by confidence. Below the diagonal, a model is surer than it should be."
    return parts.chart("Calibration", plot, keys, caption)


def scatter(result: Findings) -> str:
    """A sample of the events by two numeric features, coloured by prediction."""
    if not isinstance(result.summary, ModelSummary):
        return ""  # Tenants draw their own boundaries between their own classes.
    features, values, predicted = result.points
    rank = {name: at for at, name in enumerate(result.summary.features)}
    few = [len(np.unique(column)) < FEWEST_VALUES for column in values.T]
    order = sorted(range(len(features)), key=lambda at: (few[at], rank.get(features[at], np.inf)))
    pair = order[:2]
    rows = np.flatnonzero(~np.isnan(values[:, pair]).any(axis=1))
    if len(pair) < 2 or not len(rows):
        return ""
    near = _without_outliers(values[rows][:, pair])
    outliers, rows = len(rows) - near.sum(), rows[near]
    x, y = values[rows][:, pair].T
    plot = Plot(_around(x, features[pair[0]]), _around(y, features[pair[1]]), 340)
    colour = class_colours(result.summary)
    styles = [colour.get(predicted[row], "other") for row in rows.tolist()]
    plot.dots(x, y, styles)
    keys = [*colour.items(), *[("other classes", "other")] * ("other" in styles)]
    chosen = ", by two of the most telling numbers" * (len(features) > 2)
    far = f"; {outliers} lie far outside" if outliers else ""
    caption = f"{len(rows):,} of the events{chosen}{far}."
    return parts.chart("Events by predicted class", plot, keys, caption, "swatch")


def accuracies(
    across: Axis, curves: Mapping[str, Curve], rules: tuple[Curve, Curve]
) -> tuple[Plot, list[tuple[str, str]]]:
    """The models over the baselines, from a round number below the lowest of them."""
    lowest = min(min(y, default=1) for _, y in (*curves.values(), *rules))
    plot = Plot(across, Axis(min(math.floor(10 * lowest), 9) / 10, 1, spell=share))
    styles = colours(list(curves))
    for rule, style in zip(rules, BASELINES.values(), strict=True):
        plot.line(*rule, style)
    for name, style in reversed(styles.items()):
        plot.line(*curves[name], style)
    return plot, [*styles.items(), *BASELINES.items()]


def _without_outliers(points: Floats) -> Flags:
    """Which points to show, where a few far ones would squeeze all others into a line."""
    low, high = np.quantile(points, [0.03, 0.97], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    return np.asarray(((points >= low - reach) & (points <= high + reach)).all(axis=1))


def _around(values: Floats, title: str) -> Axis:
    low, high = float(values.min()), float(values.max())
    margin = 0.04 * (high - low) or max(abs(low), 1) / 2
    return Axis(low - margin, high + margin, title)
