"""What a model said of an event, kept until its label comes so that the label is scored by it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import NO_CLASS, Classes, Floats, Indexes
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.prequential import Forecast

# As cells, whose keys begin with these letters. A stored format.
PROBABILITY, ANSWER, MAJORITY, REPEAT, MEMO, LEARNED, OTHERS = "pamrxno"
FEW_CLASSES = 32
LEAST_KEPT = 1 / 256
"""Among more classes than a few, those less likely than this are kept only as their mean."""


class Published(NamedTuple):
    """Predictions. `guesses` has the baselines' at the time: the majority, and the last label."""

    probabilities: Floats
    predicted: Classes
    learned: Indexes
    guesses: Classes
    memos: Floats

    @classmethod
    def of(cls, forecast: Forecast, guesses: Classes, classes: int) -> Self:
        """A forecast, with a column for each of so many classes."""
        probabilities = widen(forecast.probabilities, classes)
        return cls(probabilities, forecast.predicted, forecast.learned, guesses, forecast.memos)

    def select(self, rows: Indexes) -> Self:
        """Some of the predictions."""
        return type(self)._make(column.take(rows, axis=0) for column in self)

    def extend(self, later: Self) -> Self:
        """With more predictions, which may know more classes."""
        wide = self._replace(probabilities=widen(self.probabilities, later.probabilities.shape[1]))
        pairs: Any = zip(wide, later, strict=True)
        return type(self)._make(map(np.concatenate, pairs))

    def as_cells(self, known: Classes, classes: Sequence[str], memo_keys: Sequence[str]) -> Batch:
        """A row for each prediction, which knew so many of the classes."""
        size, width = self.probabilities.shape
        kept, others = abridge(self.probabilities, known)
        named = np.column_stack([self.predicted, self.guesses])
        values = np.column_stack(
            [kept, others, self.learned, self.memos, np.where(named < 0, np.nan, 1)]
        )
        keys = [*(PROBABILITY + name for name in classes), OTHERS, LEARNED]
        keys += [MEMO + key for key in memo_keys]
        codes = np.tile(np.arange(values.shape[1], dtype=np.uint32), (size, 1))
        codes[:, -3:] = len(keys) + width * np.arange(3) + named.clip(0)
        keys += [letter + name for letter in (ANSWER, MAJORITY, REPEAT) for name in classes]
        starts = np.arange(size + 1) * values.shape[1]
        return Batch(keys, Cells(starts, codes.ravel(), values.ravel()))

    @classmethod
    def from_cells(cls, batch: Batch, columns: dict[str, int], memo_keys: Sequence[str]) -> Self:
        """What `as_cells` was given. Classes that `columns` lacks are added to it."""
        for key in batch.keys:
            if key[:1] in (PROBABILITY, ANSWER, MAJORITY, REPEAT):
                columns.setdefault(key[1:], len(columns))
        layout = [ANSWER, MAJORITY, REPEAT, LEARNED, OTHERS, *(MEMO + key for key in memo_keys)]
        first = len(layout)
        places = {key: at for at, key in enumerate([*layout, *(PROBABILITY + c for c in columns)])}
        place = [places.get(key, places.get(key[:1], -1)) for key in batch.keys]
        named = [
            columns[key[1:]] if 0 <= at < 3 else np.nan
            for key, at in zip(batch.keys, place, strict=True)
        ]
        starts, codes, values = batch.cells
        class_of = np.array(named, np.float64).take(codes)
        table = np.full((len(batch), len(places) + 1), np.nan)  # The last takes unknown keys.
        rows = np.repeat(np.arange(len(batch)), np.diff(starts))
        table[rows, np.array(place, np.int64).take(codes)] = np.where(
            np.isnan(class_of), values, class_of
        )
        absent = np.array([NO_CLASS, NO_CLASS, NO_CLASS, 0, 0])
        fixed = np.where(np.isnan(table[:, :5]), absent, table[:, :5])
        probabilities = np.where(np.isnan(table[:, first:-1]), fixed[:, 4:], table[:, first:-1])
        predicted, guesses = fixed[:, 0].astype(np.int32), fixed[:, 1:3].astype(np.int32)
        learned, memos = fixed[:, 3].astype(np.int64), np.ascontiguousarray(table[:, 5:first])
        return cls(probabilities, predicted, learned, guesses, memos)


def abridge(probabilities: Floats, known: Classes) -> tuple[Floats, Floats]:
    """The probabilities that are kept, and the mean of each row's others. The rest is NaN."""
    kept = np.where(probabilities > 0, probabilities, np.nan)
    others = np.full(len(kept), np.nan)
    if (many := known > FEW_CLASSES).any():
        kept[many[:, None] & (probabilities < LEAST_KEPT)] = np.nan
        rest = np.where(np.isnan(kept), probabilities, 0).cumsum(axis=1)[:, -1]
        count = known - np.count_nonzero(~np.isnan(kept), axis=1)
        others[many] = (rest / np.maximum(count, 1))[many]
    return kept, others


def answers(batch: Batch, columns: dict[str, int]) -> Classes:
    """The class that each row of cells predicted. Those that `columns` lacks are added to it."""
    named = [columns.setdefault(k[1:], len(columns)) if k[:1] == ANSWER else -1 for k in batch.keys]
    of_cells = np.array(named, np.int32).take(batch.cells.codes)
    cells, predicted = np.flatnonzero(of_cells >= 0), np.full(len(batch), NO_CLASS, np.int32)
    predicted[batch.cells.starts.searchsorted(cells, "right") - 1] = of_cells[cells]
    return predicted


def widen(table: NDArray[Any], classes: int, fill: int = 0) -> NDArray[Any]:
    """The same table with columns for classes that came later."""
    more = classes - table.shape[1]
    return np.pad(table, ((0, 0), (0, more)), constant_values=fill) if more else table
