"""Why one class beat another, field by field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stream_nb.model.arrays import NO_CLASS, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.keys import field_of
from stream_nb.model.prequential import Reasons


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why one class beat another.

    `prior` and the `contributions`, largest first, add up to `log_odds`.

    That is the natural log of the odds of `prediction` against `runner_up`.
    """

    prediction: Any
    runner_up: Any
    log_odds: float
    prior: float
    contributions: dict[str, float]

    def __str__(self) -> str:
        parts = {**self.contributions, "(prior)": self.prior}
        width = max(map(len, parts))
        lines = [f"  {name:<{width}}  {part:+9.3f}" for name, part in parts.items()]
        title = f"{self.prediction!r} against {self.runner_up!r}: log odds {self.log_odds:+.3f}"
        return "\n".join([title, *lines])


def explanations(
    batch: Batch, rows: Indexes, reasons: Reasons, classes: Sequence[Any], most: int | None = None
) -> Iterator[Explanation | None]:
    """For each predicted row, the `most` weighty fields; None until there are two classes."""
    fields = list(map(field_of, batch.keys))
    starts, codes = batch.cells.starts.tolist(), batch.cells.codes.tolist()
    present, parts = (batch.cells.values == batch.cells.values).tolist(), reasons.cells.tolist()
    contests = reasons.chosen.tolist(), reasons.rival.tolist(), reasons.prior.tolist()
    for row, chosen, rival, prior in zip(rows.tolist(), *contests, strict=True):
        if rival == NO_CLASS:
            yield None
            continue
        sums: dict[str, float] = defaultdict(float)
        for cell in range(starts[row], starts[row + 1]):
            if present[cell]:
                sums[fields[codes[cell]]] += parts[cell]
        ranked = sorted(sums.items(), key=lambda item: -abs(item[1]))
        log_odds = prior + sum(sums.values())
        yield Explanation(classes[chosen], classes[rival], log_odds, prior, dict(ranked[:most]))
