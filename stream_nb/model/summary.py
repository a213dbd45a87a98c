"""What a model has learned, as plain values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from stream_nb.model import information
from stream_nb.model.arrays import Floats, Indexes
from stream_nb.model.keys import Kind, token_of
from stream_nb.model.learner import Learner
from stream_nb.model.state import PRIOR_SLOT, TOKEN
from stream_nb.model.statistics import Statistics

COUNTS = "(counts)"
"""The name under which all counted fields stand, since they are one multinomial feature."""
TELLING_WORDS = 15


@dataclass
class Feature:
    """A field may have several kinds, such as numbers with the odd "n/a" among them.

    `information` is the share of the uncertainty about the class that the field alone removes.
    """

    kinds: list[str] = field(default_factory=list)
    categories: int = 0
    words: int = 0
    information: float = 0.0


@dataclass
class Class:
    """What a model has learned of one class.

    `features` has, for each field that the class has seen, whichever of these apply:

    - `count`, `mean`, `variance` and `deviation` of its numbers;
    - `categories`: the count of each of the commonest, and `total` over all of them;
    - `words`: the most telling, each with the log of how much likelier it is in this class.
    """

    count: float
    prior: float
    features: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))


@dataclass(repr=False)
class Summary:
    """The features that tell most come first. Counts are weights, so they may be fractional."""

    observations: int
    features: dict[str, Feature]
    classes: dict[str, Class]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "observations": self.observations,
            "features": {name: asdict(feature) for name, feature in self.features.items()},
            "classes": {name: dict(vars(learned)) for name, learned in self.classes.items()},
        }


def priors_of(learner: Learner) -> Floats | None:
    """A model's probabilities for an empty event, if they may differ from its classes' shares."""
    if learner.settings.kind == "plain" or not learner.statistics.classes:
        return None
    return learner.predict_one(np.empty(0, np.uint32), np.empty(0))


def summarize(
    statistics: Statistics, categories: int = 100, priors: Floats | None = None
) -> Summary:
    """Describe the statistics, with at most so many categories of each field."""
    counts = statistics.weights([PRIOR_SLOT])[0]
    priors = counts / (counts.sum() or 1) if priors is None else priors
    classes = list(map(Class, map(_whole, counts.tolist()), priors.tolist()))
    uncertainty = float(counts.sum()) * information.entropy(counts) or 1
    features: dict[str, Feature] = defaultdict(Feature)
    for slot, tokens in _features(statistics):
        kind, name = Kind(statistics.keys[slot][0]), statistics.keys[slot][1:]
        name = COUNTS if kind == Kind.COUNTS else name
        feature = features[name]
        feature.kinds.append(kind.name.lower())
        if kind == Kind.GAUSSIAN:
            moments = statistics.state.moments[
                statistics.state.entries["link"][slot], : len(counts)
            ]
            columns = statistics.weights([slot])[0], moments["mean"], moments["variance"]
            parts, bits = _moments(*columns), information.of_numbers(*columns)
        else:
            totals = sum(_by_class(statistics, tokens), np.zeros(len(tokens)))
            bits = information.of_tokens(_by_class(statistics, tokens), totals, len(counts))
            if kind == Kind.CATEGORICAL:
                feature.categories = len(tokens)
                parts = _categories(statistics, tokens, totals, categories)
            else:
                feature.words = len(tokens)
                parts = _telling_words(statistics, tokens, totals)
        feature.information = round(min(feature.information + bits / uncertainty, 1.0), 4)
        for column, part in parts:
            classes[column].features[name] |= part
    for learned in classes:
        learned.features = dict(learned.features)
    ranked = dict(sorted(features.items(), key=lambda item: -item[1].information))
    by_name = dict(sorted(zip(statistics.classes, classes, strict=True)))
    return Summary(statistics.learned, ranked, by_name)


Parts = Iterator[tuple[int, dict[str, Any]]]
"""What each class, by column, has learned of one feature."""


def _features(statistics: Statistics) -> Iterator[tuple[int, Indexes]]:
    """The slot of each feature, by name, and the slots of its tokens."""
    entries, keys = statistics.state.entries[: len(statistics.keys)], statistics.keys
    tokens = np.flatnonzero(entries["known"] & (entries["role"] == TOKEN))
    tokens = tokens[np.argsort(entries["link"][tokens], kind="stable")]
    groups = entries["link"][tokens]
    slots = np.flatnonzero(entries["known"] & (entries["role"] != TOKEN))[1:].tolist()
    for slot in sorted(slots, key=lambda slot: _natural(keys[slot][1:])):
        yield slot, tokens[groups.searchsorted(slot) : groups.searchsorted(slot, "right")]


def _natural(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part.casefold() for part in name.split(".")]


def _moments(counts: Floats, means: Floats, variances: Floats) -> Parts:
    for column, (count, mean, variance) in enumerate(
        zip(counts.tolist(), means, variances, strict=True)
    ):
        if count > 0:
            spread = {"variance": float(variance), "deviation": float(variance) ** 0.5}
            yield column, {"count": _whole(count), "mean": float(mean), **spread}


def _by_class(statistics: Statistics, tokens: Indexes) -> Iterator[Floats]:
    """Each class's weights of these tokens, a few classes at a time: the table may be huge."""
    step = max(2**21 // max(len(tokens), 1), 1)
    for start in range(0, len(statistics.classes), step):
        yield from statistics.weights(tokens, slice(start, start + step)).T


def _categories(statistics: Statistics, tokens: Indexes, totals: Floats, most: int) -> Parts:
    commonest = _largest(totals, most)
    names = [token_of(statistics.keys[slot]) for slot in tokens[commonest].tolist()]
    for column, weights in enumerate(_by_class(statistics, tokens)):
        if (total := float(weights.sum())) > 0:
            counts = map(_whole, weights[commonest].tolist())
            table = dict(zip(names, counts, strict=True))
            yield column, {"total": _whole(total), "categories": table}


def _telling_words(statistics: Statistics, tokens: Indexes, totals: Floats) -> Parts:
    """Rank by the log ratio over its standard error, so that a word seen twice tells little."""
    for column, weights in enumerate(_by_class(statistics, tokens)):
        if not weights.any():
            continue
        here = weights + 0.5
        elsewhere = np.maximum(totals - weights, 0) + 0.5
        ratios = np.log(here / here.sum()) - np.log(elsewhere / elsewhere.sum())
        telling = np.where(weights > 0, ratios * (1 / here + 1 / elsewhere) ** -0.5, 0)
        best = [at for at in _largest(telling, TELLING_WORDS).tolist() if telling[at] > 0]
        words = {token_of(statistics.keys[tokens[at]]): float(ratios[at]) for at in best}
        yield column, {"words": words}


def _largest(values: Floats, most: int) -> Indexes:
    some = np.arange(len(values)) if len(values) <= most else np.argpartition(-values, most)[:most]
    return some[np.lexsort((some, -values[some]))]


def _whole(count: float) -> float:
    return int(count) if count.is_integer() else count
