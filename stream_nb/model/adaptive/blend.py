"""The blend: a weighted sum of the experts' log probabilities.

The weights are fitted to what the experts said when each event was predicted, which its memo
keeps. So an expert that is good only while labels are fresh counts only while they are.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import NO_CLASS, Classes, Floats, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.evidence import normalise

NAMES = ("plain", "prior", "tracker", "linear", "quadratic", "weights", "shares")
PLAIN, PRIOR, TRACKER, LINEAR, QUADRATIC, WEIGHTS, SHARES = range(EXPERTS := len(NAMES))
FIRST = np.array([0.3, -0.5, 0.3, 0.15, 0.15, 0.4, 0.2])
LEAST = np.array([0.01, -9.0, 0.0, 0.0, 0.0, 0.0, 0.0])
"""Every expert's score includes the prior, so the prior's own weight may take some back."""
LOUDEST = np.array([2.0, 6.0, 24.0, 6.0, 6.0, 12.0, 12.0])
"""The most that each expert can say against a class, in log odds."""
INERTIA = 10.0
"""How strongly the weights are drawn to the first ones: about as much as by 30 lessons."""
KEPT = 1 - 1 / 3000
"""What is left of the older lessons after each new one, unless one class has nearly all."""
UNUSUAL = 300
"""Then the memory is as long as it takes to see so many labels of the other classes."""
CAUTION = 0.3
"""Curvature that is added at the label, so that a confident mistake does not throw the weights."""

CANDIDATES = 3
"""The classes that a memo describes: how the label compares with them is what is learned."""
MEMO_KEYS = (
    *(f"class {rank}" for rank in range(CANDIDATES)),
    *(f"{name} {rank}" for rank in range(1, CANDIDATES) for name in NAMES),
)
"""Each candidate's code, then each expert's log odds of it against the first. A stored format."""

BLEND = np.dtype(
    [
        ("version", "<i8"),  # grows with each lesson
        ("weights", "<f8", EXPERTS),
        # The past lessons' log loss, as a quadratic in the weights.
        ("pull", "<f8", EXPERTS),
        ("curvature", "<f8", (EXPERTS, EXPERTS)),
    ]
)


class Workspace(NamedTuple):
    """`scores` has each expert's for each class: NaN where it has no opinion."""

    scores: Floats
    opinions: Floats  # the same, relative to the expert's best class and bounded
    candidates: Classes
    chances: Floats
    odds: Floats  # by candidate, then expert
    mean_odds: Floats
    memo: Floats

    @classmethod
    def of(cls, classes: int) -> Self:
        """Room for one event."""
        return cls(
            np.zeros((EXPERTS, classes)),
            np.zeros((EXPERTS, classes)),
            np.empty(CANDIDATES, np.int32),
            np.empty(CANDIDATES),
            np.zeros((CANDIDATES, EXPERTS)),
            np.empty(EXPERTS),
            np.empty(len(MEMO_KEYS)),
        )


def new_blend() -> Structured:
    """A blend that has had no lesson."""
    blend = np.zeros(1, BLEND)
    blend["weights"] = FIRST
    return blend


def trusting(expert: int, weight: float) -> Structured:
    """A blend that follows one expert, as if a few hundred lessons had borne that out."""
    blend, firmness = new_blend(), 10 * INERTIA
    blend["version"], blend["weights"] = 1, np.maximum(np.eye(EXPERTS)[expert] * weight, LEAST)
    blend["curvature"] = firmness * np.eye(EXPERTS)
    blend["pull"] = (firmness + INERTIA) * blend["weights"] - INERTIA * FIRST
    return blend


@inline
def combine(blend: Structured, room: Workspace, out: Floats) -> None:
    """Write the blend's scores. Where an expert has no opinion, the plain model's stands in.

    One that does not know the plain model's favourite has none at all. If that class is only
    another shard's, the weights were not fitted for it, and the plain model speaks for all.
    """
    scores, opinions, favourite = room.scores, room.opinions, 0
    if not len(out):
        return
    for column in range(len(out)):
        favourite = column if scores[PLAIN, column] > scores[PLAIN, favourite] + 1e-9 else favourite
        out[column] = 0.0 if scores[PRIOR, column] > -math.inf else -math.inf
    foreign = math.isnan(scores[TRACKER, favourite]) and not math.isnan(scores[WEIGHTS, favourite])
    for expert in range(EXPERTS):
        best, silent = (
            -math.inf,
            math.isnan(scores[expert, favourite]) or (foreign and expert > PRIOR),
        )
        for column in range(len(out)):
            if silent:
                scores[expert, column] = math.nan
            best = scores[expert, column] if scores[expert, column] > best else best
        for column in range(len(out)):
            gap = best - scores[expert, column]
            bounded = -gap * LOUDEST[expert] / (gap + LOUDEST[expert])
            otherwise = opinions[PLAIN, column] if expert != PLAIN else 0.0
            opinions[expert, column] = bounded if gap < math.inf else otherwise
            out[column] += blend.weights[expert] * opinions[expert, column]


@inline
def factor(blend: Structured, room: Workspace, expert: int, contest: tuple[int, int]) -> float:
    """What an expert's own log odds between two classes are multiplied by in the blend."""
    chosen, rival = contest
    own = room.scores[expert, chosen] - room.scores[expert, rival]
    bounded = room.opinions[expert, chosen] - room.opinions[expert, rival]
    if math.isnan(own):
        return 0.0
    return float(blend.weights[expert] * (bounded / own if abs(own) > 1e-9 else 1.0))


@inline
def plain_factor(blend: Structured, room: Workspace, contest: tuple[int, int]) -> float:
    """The same for the plain model, which also speaks for the experts that have no opinion."""
    chosen, rival = contest
    weight = blend.weights[PLAIN]
    for expert in range(EXPERTS):
        silent = math.isnan(room.scores[expert, chosen]) and math.isnan(room.scores[expert, rival])
        weight += blend.weights[expert] * silent
    return float(factor(blend, room, PLAIN, contest) * weight / blend.weights[PLAIN])


@inline
def write_memo(room: Workspace, blended: Floats, codes: Floats, memo: Floats) -> None:
    """Note what each expert said of the likeliest classes.

    The last is the tracker's likeliest of the rest, since after a change the blend may be wrong.
    """
    for at in range(len(memo)):
        memo[at] = math.nan
    for rank in range(CANDIDATES):
        best, highest = NO_CLASS, -math.inf
        for column in range(len(blended)):
            value = blended[column] if rank < CANDIDATES - 1 else room.opinions[TRACKER, column]
            free = blended[column] > -math.inf
            for earlier in range(rank):
                free &= room.candidates[earlier] != column
            if free and value > highest:
                best, highest = column, value
        if best == NO_CLASS:
            return
        room.candidates[rank], memo[rank] = best, codes[best]
        for expert in range(EXPERTS if rank else 0):
            odds = room.opinions[expert, best] - room.opinions[expert, room.candidates[0]]
            memo[CANDIDATES + (rank - 1) * EXPERTS + expert] = np.float32(odds)


@inline
def kept(class_weights: Floats) -> float:
    """What is left of the older lessons after a new one, where the classes have these weights."""
    whole = most = 0.0
    for weight in class_weights:
        whole, most = whole + weight, max(most, weight)
    return max(KEPT, 1 - (1 - most / whole) / UNUSUAL) if whole > 0 else KEPT


@inline
def learn(
    blend: Structured, room: Workspace, memo: Floats, code: float, weight: float, kept: float
) -> None:
    """One step of online Newton (Hazan, Agarwal and Kale, 2007) on a memo and its label's code."""
    odds, mean, size, label = room.odds, room.mean_odds, 0, NO_CLASS
    for rank in range(CANDIDATES):
        size += not math.isnan(memo[rank])
        label = rank if memo[rank] == code else label
    if size < 2 or label == NO_CLASS:
        return
    chances = room.chances[:size]
    chances[0] = 0.0
    for rank in range(1, size):
        total = 0.0
        for expert in range(EXPERTS):
            odds[rank, expert] = memo[CANDIDATES + (rank - 1) * EXPERTS + expert]
            total += blend.weights[expert] * odds[rank, expert]
        if not math.isfinite(total):
            return
        chances[rank] = total
    normalise(chances)
    for expert in range(EXPERTS):
        mean[expert] = 0.0
        for rank in range(1, size):
            mean[expert] += chances[rank] * odds[rank, expert]
        gradient = weight * (1 + CAUTION) * (odds[label, expert] - mean[expert])
        blend.pull[expert] = kept * blend.pull[expert] + gradient
    for rank in range(size):
        share = weight * (chances[rank] + CAUTION * (rank == label))
        _add_curvature(blend, odds[rank], mean, share, 1.0 if rank else kept)
    blend.version += 1
    for expert in range(0 if blend.version % 4 else EXPERTS):  # A sweep of Gauss-Seidel.
        pull = blend.pull[expert] + INERTIA * FIRST[expert]
        for other in range(EXPERTS):
            pull -= (other != expert) * blend.curvature[expert, other] * blend.weights[other]
        best = pull / (blend.curvature[expert, expert] + INERTIA)
        blend.weights[expert] = min(max(best, LEAST[expert]), 9.0)


@inline
def _add_curvature(
    blend: Structured, odds: Floats, mean: Floats, weight: float, kept: float
) -> None:
    along = 0.0
    for expert in range(EXPERTS):
        along += (odds[expert] - mean[expert]) * blend.weights[expert]
    for expert in range(EXPERTS):
        gap = weight * (odds[expert] - mean[expert])
        blend.pull[expert] += gap * along
        for other in range(EXPERTS):
            before = kept * blend.curvature[expert, other]
            blend.curvature[expert, other] = before + gap * (odds[other] - mean[other])
