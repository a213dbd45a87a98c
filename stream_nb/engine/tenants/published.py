"""What tenants' models said, each in its own classes, and how that is scored across tenants."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_nb.engine.models.published import (
    ANSWER,
    LEARNED,
    MEMO,
    PROBABILITY,
    Published,
    answers,
    widen,
)
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.evaluation.tenant_scores import ANOTHER, MOST_LISTED, OTHER, hash_classes
from stream_nb.model.arrays import NO_CLASS, Classes, Floats, Indexes
from stream_nb.model.batch import Batch, Cells

GUESSES = "(majority)", "(last)"
"""The last two memos: the hashes of the classes that the tenant's baselines guessed."""


class TenantPublished(NamedTuple):
    """Predictions. `names` has the class of each probability, and like `predicted` places them in
    a list of classes that is kept beside."""

    probabilities: Floats
    names: Classes
    predicted: Classes
    learned: Indexes
    memos: Floats

    def select(self, rows: Indexes) -> Self:
        """Some of the predictions."""
        return type(self)._make(column.take(rows, axis=0) for column in self)

    def after(self, classes: int) -> Self:
        """For a list of classes that has so many others before its own."""
        names, predicted = (np.where(n < 0, n, n + classes) for n in (self.names, self.predicted))
        return self._replace(names=names, predicted=predicted)

    def extend(self, later: Self) -> Self:
        """With more predictions."""
        width = max(self.names.shape[1], later.names.shape[1])
        both = (
            (widen(each.probabilities, width), widen(each.names, width, NO_CLASS), *each[2:])
            for each in (self, later)
        )
        return type(self)._make(map(np.concatenate, zip(*both, strict=True)))

    def as_cells(self, classes: Sequence[str], memo_keys: Sequence[str]) -> Batch:
        """A row for each prediction, with the keys that `Published` has."""
        fixed = [LEARNED, *(MEMO + key for key in memo_keys)]
        keys = [*fixed, *(letter + name for letter in (PROBABILITY, ANSWER) for name in classes)]
        shares = np.where(self.probabilities > 0, self.probabilities, np.nan)
        answered = np.where(self.predicted == NO_CLASS, np.nan, 1)
        values = np.column_stack([self.learned, self.memos, shares, answered])
        named = np.column_stack([self.names, self.predicted + len(classes)]) + len(fixed)
        codes = np.column_stack([np.tile(np.arange(len(fixed)), (len(values), 1)), named])
        starts = np.arange(len(values) + 1) * values.shape[1]
        return Batch(keys, Cells(starts, codes.astype(np.uint32).ravel(), values.ravel()))

    @classmethod
    def from_cells(cls, batch: Batch, memo_keys: Sequence[str]) -> tuple[Self, list[str]]:
        """What `as_cells` was given. The classes may be in another order."""
        columns: dict[str, int] = {}
        predicted, (starts, codes, values) = answers(batch, columns), batch.cells
        named = [
            columns.setdefault(k[1:], len(columns)) if k[:1] == PROBABILITY else -1
            for k in batch.keys
        ]
        of_cells = np.array(named, np.int32).take(codes)
        cells = np.flatnonzero(of_cells >= 0)
        rows = starts.searchsorted(cells, "right") - 1
        places = np.arange(len(cells)) - cells.searchsorted(starts)[rows]
        shape = len(batch), int(places.max(initial=0)) + 1
        probabilities, names = np.zeros(shape), np.full(shape, NO_CLASS, np.int32)
        probabilities[rows, places], names[rows, places] = values[cells], of_cells[cells]
        others = Batch([k if k[:1] in (LEARNED, MEMO) else "" for k in batch.keys], batch.cells)
        rest = Published.from_cells(others, {}, memo_keys)
        return cls(probabilities, names, predicted, rest.learned, rest.memos), list(columns)

    def scored(self, classes: Sequence[str], truth: Classes, listed: Sequence[str]) -> Scored:
        """Beside their labels, for a scoreboard that has `listed` some classes so far.

        `classes` may repeat. Accuracy, log loss and confidence are exact, also past MOST_LISTED.
        """
        columns = {name: column for column, name in enumerate(listed)}
        if len(columns) < MOST_LISTED and not all(map(columns.__contains__, classes)):
            met, firsts = np.unique(np.append(truth, self.predicted), return_index=True)
            for place in met[firsts.argsort()].tolist():
                if place != NO_CLASS and len(columns) < MOST_LISTED:
                    columns.setdefault(classes[place], len(columns))
        if len(columns) >= MOST_LISTED:
            columns |= {
                name: len(columns) + n
                for n, name in enumerate((OTHER, ANOTHER))
                if name not in columns
            }
        column_of = np.array(
            [*(columns.get(name, NO_CLASS) for name in classes), NO_CLASS], np.int32
        )
        rows = np.arange(len(truth))
        right, chosen = column_of.take(truth), column_of.take(self.predicted)
        dense = np.zeros((len(truth), len(columns) + 1))  # The last takes unlisted classes.
        dense[rows[:, None], column_of.take(self.names)] = self.probabilities
        hashes = np.append(hash_classes(classes), np.uint32(0))
        if OTHER in columns:
            of_truth, said = hashes.take(truth), hashes.take(self.names)
            is_right = hashes.take(self.predicted) == of_truth
            unlisted = (chosen == NO_CLASS) & (self.predicted != NO_CLASS)
            for name, wanted, whose in (
                (OTHER, right == NO_CLASS, said == of_truth[:, None]),
                (ANOTHER, unlisted & ~is_right, self.names == self.predicted[:, None]),
            ):
                dense[:, columns[name]] = (self.probabilities * whose).sum(axis=1) * wanted
            right[right == NO_CLASS] = columns[OTHER]
            chosen[unlisted] = np.where(is_right, columns[OTHER], columns[ANOTHER])[unlisted]
        hits = self.memos[:, -len(GUESSES) :] == hashes.take(truth)[:, None]
        guesses = np.where(hits, right[:, None], (right[:, None] + 1) % max(len(columns), 1))
        probabilities = np.ascontiguousarray(dense[:, :-1])
        return Scored(
            list(columns), right, chosen, probabilities, self.learned, guesses.astype(np.int32)
        )
