"""The layout: which fields are looked at together, and in what units.

What is learned of a conjunction holds only while its bins stay put. So once a layout is founded
it only gains fields and classes, and a number's unit changes only if it is far off.
"""

import hashlib
import zlib
from functools import lru_cache
from typing import NamedTuple, Self

import msgspec
import numpy as np

from stream_nb.model import information
from stream_nb.model.arrays import Floats
from stream_nb.model.state import CATEGORY_GROUP, FEATURE, PRIOR_SLOT, TOKEN
from stream_nb.model.statistics import Statistics

CONJUNCTIONS = 48
MOST_FIELDS = 64
"""Of numbers, and of categories."""
FOUNDING, FEWEST_OTHERS = 128, 24
"""Each layout is made afresh until there are so many lessons, and so many beside one class's."""
FAR_OFF = 32.0

DEPTHS = np.geomspace(1.5, 16.0, CONJUNCTIONS)
"""How many bins to a deviation each conjunction shares out among the fields."""
SKEWS = np.linspace(5.0, 1.5, CONJUNCTIONS)
"""How unevenly: the shallow ones give nearly all to a field or two."""


class Layout(msgspec.Struct, frozen=True):
    """The fields that the experts look at together, and their units.

    Numbers are read as `(value - centre) * scale`. One that has not varied has scale 0.

    `founders` are the fields that varied when it was founded, each with a weight for how much it
    told of the class. `salt` tells the layout from others.
    """

    classes: list[str] = []
    numbers: list[str] = []
    centres: list[float] = []
    scales: list[float] = []
    categories: list[str] = []
    founders: dict[str, float] = {}
    settled: bool = False
    salt: int = 0

    def grid(self) -> tuple[Floats, Floats]:
        """Each field's bins to a unit in each conjunction, and where they begin.

        These are random binning features (Rahimi and Recht, 2007), drawn from the fields' names.
        """
        fields = self.numbers + self.categories
        draws = np.reshape([*map(_draws, fields)], (-1, 2, CONJUNCTIONS))
        claims = draws[:, 0] * np.reshape([self.founders.get(key, 1.0) for key in fields], (-1, 1))
        total = claims[[key in self.founders for key in fields]].sum(axis=0)
        return DEPTHS * claims / np.maximum(total, claims), draws[:, 1]


class Numbers(NamedTuple):
    """Each number over all classes. `relevance` is about what it tells of them, in nats."""

    keys: list[str]
    means: Floats
    deviations: Floats
    relevance: Floats

    @classmethod
    def of(cls, statistics: Statistics) -> Self:
        """The numbers that have been learned."""
        entries = statistics.state.entries
        slots = np.flatnonzero(entries["known"] & (entries["role"] == FEATURE))
        seen = np.count_nonzero(statistics.state.weight[PRIOR_SLOT])
        weights = statistics.state.weight[slots, :seen]
        moments = statistics.state.moments[entries["link"][slots], :seen]
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        means = (shares * moments["mean"]).sum(axis=1)
        between = (shares * (moments["mean"] - means[:, None]) ** 2).sum(axis=1)
        variances = between + (shares * moments["variance"]).sum(axis=1)
        varies = variances > np.maximum(1e-28 * means**2, 1e-200)
        # Each class's variance, as a share of the whole, is shrunk since it may rest on few values.
        own = moments["variance"] / np.where(varies, variances, 1)[:, None]
        own = (own * weights + 4) / (weights + 4)
        told = -0.5 * (shares * np.log(0.9 * own + 0.1)).sum(axis=1)
        relevance = np.where(varies, told.clip(0), -1)
        keys = [statistics.keys[slot] for slot in slots.tolist()]
        return cls(keys, means, np.sqrt(variances * varies), relevance)


def revised(layout: Layout, statistics: Statistics) -> Layout:
    """The layout for the statistics as they are now."""
    numbers, entries = Numbers.of(statistics), statistics.state.entries
    groups = np.flatnonzero(entries["known"] & (entries["role"] == CATEGORY_GROUP))[:MOST_FIELDS]
    categories = [statistics.keys[slot] for slot in groups.tolist()]
    best = np.argsort(-numbers.relevance, kind="stable")[:MOST_FIELDS].tolist()
    varied = [numbers.keys[at] for at in best if numbers.deviations[at]] + categories
    prior = statistics.state.weight[PRIOR_SLOT]
    classes = [name for name, weight in zip(statistics.classes, prior, strict=False) if weight]

    places = {key: at for at, key in enumerate(numbers.keys)}
    chosen = _extended(layout.numbers, [numbers.keys[at] for at in best])[:MOST_FIELDS]
    gone = not places.keys() >= set(chosen)
    held = 0 if gone else numbers.relevance[[places[key] for key in chosen]].clip(0).sum()
    outgrown = len(varied) > 4 * len(layout.founders)
    missed = numbers.relevance[best].clip(0).sum() > 2 * held
    if afresh := not layout.settled or gone or outgrown or missed:
        told = [
            numbers.relevance[places[k]] if k in places else _told(statistics, k) for k in varied
        ]
        roots = np.sqrt(told) + 1e-9
        founders = dict(zip(varied, (roots * len(roots) / roots.sum() + 0.3).tolist(), strict=True))
        others = statistics.learned * (1 - prior.max() / prior.sum())
        settled = bool(statistics.learned >= FOUNDING and others >= FEWEST_OTHERS)
        layout = Layout(founders=founders, settled=settled or statistics.learned >= 2**15)
        chosen = sorted(numbers.keys[at] for at in best)

    rows = [places[key] for key in chosen]
    centres, scales = _units(layout, numbers.means[rows], numbers.deviations[rows])
    classes = _extended(layout.classes, sorted(classes))
    categories = _extended(layout.categories, sorted(categories))[:MOST_FIELDS]
    fields = classes, chosen, centres, scales, categories, layout.founders, layout.settled
    return Layout(*fields, zlib.crc32(msgspec.msgpack.encode(fields)) if afresh else layout.salt)


def _told(statistics: Statistics, group: str) -> float:
    """What a categorical field tells of the class, in nats."""
    entries = statistics.state.entries
    tokens = (
        entries["known"] & (entries["role"] == TOKEN) & (entries["link"] == statistics.slots[group])
    )
    counts = statistics.weights(np.flatnonzero(tokens))
    counts = counts[:, counts.any(axis=0)]
    bits = information.of_tokens(counts.T, counts.sum(axis=1), counts.shape[1])
    return float(bits * np.log(2) / (counts.sum() or 1))


def _extended(names: list[str], more: list[str]) -> list[str]:
    return list(dict.fromkeys(names + more))


def _units(layout: Layout, means: Floats, deviations: Floats) -> tuple[list[float], list[float]]:
    """Round numbers, so that workers who revise at about the same time choose the same."""
    units = np.exp2(np.round(np.log2(np.where(deviations > 0, deviations, 1))))
    centres, scales = np.round(means / units / 8) * units * 8, (deviations > 0) / units
    old = slice(len(layout.scales))
    off = np.multiply(layout.scales, deviations[old])
    stays = ((off > 1 / FAR_OFF) & (off < FAR_OFF)) | (deviations[old] == 0)
    centres[old] = np.where(stays, layout.centres, centres[old])
    scales[old] = np.where(stays, layout.scales, scales[old])
    return centres.tolist(), scales.tolist()


@lru_cache(1024)
def _draws(key: str) -> Floats:
    """A field's claim on each conjunction's bins, and its phase."""
    noise = hashlib.shake_128(key.encode(errors="replace")).digest(8 * CONJUNCTIONS)
    claims, phases = (np.frombuffer(noise, "<u4").reshape(2, -1) + 0.5) / 2**32
    return np.array([(-np.log(claims)) ** SKEWS, phases])
