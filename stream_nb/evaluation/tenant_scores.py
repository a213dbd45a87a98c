"""A few scores for each tenant, and the baselines that each is measured against."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb.errors import DamagedError
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.evaluation.tally import LEAST_PROBABILITY
from stream_nb.model.arrays import Classes, Codes, Flags, Floats, Structured
from stream_nb.model.compiled import loop
from stream_nb.model.snapshot import unpack
from stream_nb.model.statistics import grown

RECENT = 100
"""About how many of a tenant's latest scored predictions its recent accuracy covers."""
COUNTED = 8
"""A tenant's commonest classes are found by Space-Saving (Metwally and others, 2005): exactly, if
it has no more than this many."""
MOST_LISTED = 100
"""Scores across tenants name so many classes."""
OTHER, ANOTHER = "(other classes)", "(another class)"
"""What they call any further class; and one that was predicted in place of the right one."""
_SUMS = ("scored", "correct", "majority", "loss", "recent_scored", "recent_correct")
ROW = np.dtype(
    [
        *((name, "<f8") for name in _SUMS),
        ("last", "<u4"),
        ("classes", "<u4", COUNTED),
        ("counts", "<u4", COUNTED),
    ]
)
"""Classes are held as `hash_classes` gives them. A stored format."""


class TenantScore(NamedTuple):
    """How one tenant's model does. `majority` is the accuracy of guessing its commonest class."""

    tenant: str
    learned: int
    scored: int = 0
    accuracy: float | None = None
    recent_accuracy: float | None = None
    majority: float | None = None
    log_loss: float | None = None


def hash_classes(names: Iterable[str]) -> Codes:
    """A number for each class, which is never 0."""
    return np.array([zlib.crc32(name.encode()) or 1 for name in names], np.uint32)


class TenantScores:
    """One shard's, in a row for each tenant's number."""

    def __init__(self) -> None:
        self._rows: Structured = np.zeros(0, ROW)

    def rows(self, tenants: Classes) -> Structured:
        """All rows, with room for these tenants."""
        self._rows = grown(self._rows, int(tenants.max(initial=-1)) + 1)
        return self._rows

    def guesses(self, tenants: Classes, predicts: Flags, labels: Codes) -> Floats:
        """For each step that predicts, its tenant's commonest and last label so far.

        Each step's label is a class's hash, or 0 if it has none.
        """
        guesses = np.zeros((np.count_nonzero(predicts), 2))
        _guess(self.rows(tenants), tenants, predicts, labels, guesses)
        return guesses

    def add(self, scored: Scored) -> None:
        """Count labels, each for its tenant."""
        (truth, predicted, probabilities), tenants = scored[1:4], scored.tenants
        _add(self.rows(tenants), tenants, truth, predicted, probabilities, scored.guesses)

    def dump(self, tenants: Classes) -> bytes:
        """These tenants' rows."""
        data: bytes = self.rows(tenants).take(tenants).tobytes()
        return data

    def restore(self, tenants: Classes, data: bytes) -> None:
        """Overwrite these tenants' rows."""
        rows = unpack(data, ROW, len(tenants))
        if not all(((rows[name] >= 0) & (rows[name] < 2.0**70)).all() for name in _SUMS):
            raise DamagedError("one of its tenants' scores is impossible")
        self.rows(tenants).put(tenants, rows)

    @classmethod
    def total(cls, shards: Iterable[Self], tenants: Classes) -> Self:
        """Several shards' together, for these tenants."""
        rows = (total := cls()).rows(tenants)
        for shard in shards:
            for name in _SUMS:
                rows[name][tenants] += shard.rows(tenants)[name][tenants]
        return total

    def table(
        self, tenants: Classes, names: Sequence[str], learned: Iterable[int]
    ) -> list[TenantScore]:
        """The scores of these tenants, which have these names and have learned so much."""
        sums = self.rows(tenants).take(tenants)[list(_SUMS)].tolist()
        return [
            TenantScore(name, its, int(n), right / n, of_late / late, majority / n, loss / n)
            if n
            else TenantScore(name, its)
            for name, its, (n, right, majority, loss, late, of_late) in zip(
                names, learned, sums, strict=True
            )
        ]


@loop
def _guess(rows: Structured, tenants: Classes, predicts: Flags, labels: Codes, out: Floats) -> None:
    at = 0
    for step, tenant in enumerate(tenants):
        if tenant >= 0:
            row, label = rows[tenant], labels[step]
            if predicts[step]:
                out[at, 0], out[at, 1] = row.classes[0], row.last
            if label:  # The counts stay in falling order, so the rarest class gives way.
                place = 0
                while place < COUNTED - 1 and row.classes[place] != label:
                    place += 1
                count, row.last = min(row.counts[place] + 1, 2**32 - 1), label
                while place and row.counts[place - 1] < count:
                    row.classes[place], row.counts[place] = (
                        row.classes[place - 1],
                        row.counts[place - 1],
                    )
                    place -= 1
                row.classes[place], row.counts[place] = label, count
        at += predicts[step]


@loop
def _add(
    rows: Structured,
    tenants: Classes,
    truth: Classes,
    predicted: Classes,
    probabilities: Floats,
    guesses: Classes,
) -> None:
    for at, tenant in enumerate(tenants):
        if predicted[at] >= 0:
            row, right = rows[tenant], predicted[at] == truth[at]
            row.scored, row.correct = row.scored + 1, row.correct + right
            row.majority += guesses[at, 0] == truth[at]
            row.loss -= np.log(max(probabilities[at, truth[at]], LEAST_PROBABILITY))
            row.recent_scored = row.recent_scored * (1 - 1 / RECENT) + 1
            row.recent_correct = row.recent_correct * (1 - 1 / RECENT) + right
