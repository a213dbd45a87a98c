"""Which tenants their models serve worst."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_nb.evaluation.tenant_scores import RECENT, TenantScore, TenantScores
from stream_nb.model.tenants.stored import StoredTenants

FEWEST_SCORED = 50
"""A tenant with fewer scored predictions is not ranked: every newcomer starts badly."""
WORST = 10


@dataclass(frozen=True)
class Standings:
    """How many tenants a model has, how many of them are `ranked`, and the `worst` of those.

    A tenant is ranked by the highest recent accuracy that its record allows. So a newcomer's few
    misses don't push out a busy tenant that does badly.

    >>> new, busy = (TenantScore(t, n, n, a, a, 0.3, 1.0) for t, n, a in [
    ...     ("new", 60, 0.45), ("busy", 900, 0.5)])
    >>> [each.tenant for each in Standings.of([new, busy], most=1).worst]
    ['busy']
    """

    count: int
    learned: int
    ranked: int
    worst: list[TenantScore]

    @classmethod
    def of(cls, scores: Sequence[TenantScore], most: int = WORST) -> Self:
        """From every tenant's scores."""
        ranked = [each for each in scores if each.scored >= FEWEST_SCORED]
        worst = heapq.nsmallest(most, ranked, lambda each: (_at_best(each), each.tenant))
        worst.sort(key=lambda each: _record(each)[0])
        return cls(len(scores), sum(each.learned for each in scores), len(ranked), worst)

    def to_dict(self, every: Sequence[TenantScore] | None = None) -> dict[str, Any]:
        """Plain values, ready for JSON, perhaps with `every` tenant's scores under "all"."""
        listed = {"worst": self.worst} | ({} if every is None else {"all": every})
        return vars(self) | {key: [each._asdict() for each in its] for key, its in listed.items()}


def saved_scores(stored: StoredTenants) -> list[TenantScore]:
    """Those of each tenant of a saved model."""
    scores, places = TenantScores(), np.arange(len(stored.names), dtype=np.int32)
    scores.restore(places, stored.scores)
    learned = stored.learned
    return scores.table(places, stored.names, (learned.get(name, 0) for name in stored.names))


def _at_best(score: TenantScore) -> float:
    """Two standard errors above its accuracy, at the most."""
    accuracy, events = _record(score)
    return float(accuracy + events**-0.5)


def _record(score: TenantScore) -> tuple[float, int]:
    """Its recent accuracy, if the events had an order, and how many events that rests on."""
    if score.recent_accuracy is None:
        return score.accuracy or 0, score.scored
    return score.recent_accuracy, min(score.scored, 2 * RECENT)
