"""What is written beside each row: its prediction, and why it is that or why there is none."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_nb.formats.output.answers import by_name, shown_by_row
from stream_nb.model.explanation import Explanation

Rows = pl.DataFrame | list[bytes]
"""Rows as they were written: a table's, or JSON objects."""


class Predictions(NamedTuple):
    """For each row the index of its class (-1: none), and how many of the classes it knew.

    `errors` has the reason for each row that was rejected.
    """

    classes: Sequence[str]
    predicted: NDArray[np.integer]
    probabilities: NDArray[np.float64]
    known: NDArray[np.integer]
    explanations: Sequence[Explanation | None] | None = None
    errors: Sequence[str | None] | None = None
    names: NDArray[np.int32] | None = None
    """With tenants, the class of each probability."""

    def chosen(self) -> pl.Series:
        """Each row's class, by name."""
        names = pl.Series([*self.classes, None], dtype=pl.String)
        return names.gather(self.predicted % len(names))

    def by_row(self) -> pl.Series | None:
        """With tenants, each row's probabilities as a JSON object, since their classes differ."""
        if self.names is None:
            return None
        shares = by_name(self.classes, *shown_by_row(self.classes, self.names, self.probabilities))
        return pl.Series(msgspec.json.Encoder().encode_lines(shares).splitlines()).cast(pl.String)

    def explained(self) -> pl.Series:
        """Each row's explanation, as the JSON that a worker publishes."""
        encode = msgspec.json.Encoder().encode
        texts = [
            why and encode({"against": why.runner_up, "contributions": why.contributions}).decode()
            for why in self.explanations or ()
        ]
        return pl.Series(texts, dtype=pl.String)


def unused(name: str, taken: Container[str]) -> str:
    """A name for an added column or key, which leaves the row's own as they are.

    >>> unused("prediction", ["size", "prediction"])
    'prediction_'
    """
    while name in taken:
        name += "_"
    return name
