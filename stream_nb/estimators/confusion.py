"""Counting how often each class was predicted for each label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_nb.errors import UserError
from stream_nb.estimators.targets import read_targets, sorted_positions
from stream_nb.features.rules import Rules
from stream_nb.model.arrays import NO_CLASS
from stream_nb.report.text_tables import Tabular, TextTable
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.values import class_name


@dataclass(frozen=True, repr=False, eq=False)
class ConfusionMatrix(Tabular):
    """How often each class was predicted for each label.

    `counts` has a row for each true class and a column for each predicted one.

    `unscored` is the number of rows that lack a label or a prediction.
    """

    classes: list[Any]
    counts: NDArray[np.int64]
    unscored: int

    @property
    def accuracy(self) -> float:
        """The share of the scored rows that were right; NaN if there are none."""
        return float(self.counts.trace() / self.counts.sum()) if self.counts.any() else np.nan

    def count(self, true: Any, predicted: Any) -> int:
        """How often a true class was predicted as another, or as itself."""
        names, pair = list(map(class_name, self.classes)), (class_name(true), class_name(predicted))
        return int(self.counts[*map(names.index, pair)]) if set(pair) <= set(names) else 0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.counts, dtype, copy=copy)

    def tables(self) -> Iterator[TextTable]:
        names = list(map(str, self.classes))
        rows = [(n, *map("{:,}".format, row)) for n, row in zip(names, self.counts, strict=True)]
        note = f"{self.unscored:,} without a label or a prediction" if self.unscored else ""
        yield TextTable("Confusion matrix", ("true \\ predicted", *names), rows, note)


def confusion_matrix(y_true: Any, y_pred: Any) -> ConfusionMatrix:
    """Compare labels with predictions. As in a model, 1, 1.0 and "1" are one class.

    >>> confusion_matrix(["a", "b", "b"], ["a", "a", "b"]).counts
    array([[1, 0],
           [1, 1]])
    """
    rules = Rules(EventSettings(), ModelSettings(), Limits())
    truth, guesses = read_targets(y_true, rules), read_targets(y_pred, rules)
    if len(truth.codes) != len(guesses.codes):
        sizes = f"{len(truth.codes):,} labels but {len(guesses.codes):,} predictions"
        raise UserError(f"there are {sizes}")
    spelled: dict[str, Any] = {}
    for names, codes, given in (truth, guesses):
        for code in np.unique(codes[codes != NO_CLASS]).tolist():
            spelled.setdefault(names[code], given[code])
    if len(spelled) > rules.limits.classes:
        raise UserError(f"there are {len(spelled):,} classes, past {rules.limits.classes:,}")
    order = np.array(list(spelled), object)[sorted_positions(list(spelled.values()))]
    place, size = {name: at for at, name in enumerate(order)}, len(order)
    scored = (truth.codes != NO_CLASS) & (guesses.codes != NO_CLASS)
    rows, columns = (
        np.array([place.get(name, 0) for name in labels.classes], np.int64)[labels.codes[scored]]
        for labels in (truth, guesses)
    )
    counts = np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)
    return ConfusionMatrix([spelled[name] for name in order], counts, int((~scored).sum()))
