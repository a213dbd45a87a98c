"""`model.flag_rate`: the budgets decide which events are predicted as their classes."""

from collections.abc import Iterable, Mapping

import numpy as np

from stream_nb.model.arrays import Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.budget import Budget, log_odds
from stream_nb.model.prequential import Forecast, Reasons


def flag(
    rates: Mapping[str, float],
    columns: Mapping[str, int],
    budgets: dict[str, Budget],
    forecast: Forecast,
) -> None:
    """Change the predictions that are flagged. Of two classes that flag one, the rarer gets it."""
    for name in sorted(rates, key=lambda name: (-rates[name], name)):
        if (column := columns.get(name)) is not None:
            rows = np.flatnonzero(forecast.known > max(column, 1))
            odds = log_odds(forecast.probabilities[rows], column)
            flags = budgets.setdefault(name, Budget()).flag(odds, rates[name])
            forecast.predicted[rows[flags]] = column


def busiest(shards: Iterable[Mapping[str, Budget]]) -> Mapping[str, Budget]:
    """The budgets of the shard that has predicted most. Budgets don't merge."""
    return max(shards, key=lambda its: sum(b.events for b in its.values()), default={})


def turn_round(reasons: Reasons, forecast: Forecast, batch: Batch, rows: Indexes) -> None:
    """Where the runner-up was flagged, explain it against the other class."""
    starts = batch.cells.starts
    for at in np.flatnonzero((reasons.rival == forecast.predicted) & (reasons.rival >= 0)).tolist():
        reasons.chosen[at], reasons.rival[at] = reasons.rival[at], reasons.chosen[at]
        reasons.prior[at] *= -1
        reasons.cells[starts[rows[at]] : starts[rows[at] + 1]] *= -1
