"""An even sample of the predicted events, for a scatter plot."""

import numpy as np

from stream_nb.model.arrays import NO_CLASS, Classes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind
from stream_nb.report.findings import Points

MOST_POINTS = 1200
MOST_FEATURES = 50
GOLDEN = np.uint32(2_654_435_761)
"""Its multiples spread evenly, so the sample keeps out of step with any cycle in the stream."""


class Sample:
    """Bottom-k sampling: it keeps the events whose positions have the lowest hashes."""

    def __init__(self) -> None:
        self._columns: dict[str, int] = {}
        self._seen = 0
        self._hashes = np.empty(0, np.uint32)
        self._values = np.empty((0, MOST_FEATURES))
        self._predicted = np.empty(0, object)

    def add(self, batch: Batch, rows: Indexes, predicted: Classes, classes: list[str]) -> None:
        """Take the predictions for these rows of a batch."""
        hashes = (np.arange(len(rows), dtype=np.uint32) + np.uint32(self._seen % 2**32)) * GOLDEN
        self._seen += len(rows)
        highest = self._hashes[-1] if len(self._hashes) == MOST_POINTS else 2**32 - 1
        new = np.flatnonzero((hashes <= highest) & (predicted != NO_CLASS))
        new = new[np.argsort(hashes[new])[:MOST_POINTS]]
        if not len(new):
            return
        hashes = np.append(self._hashes, hashes[new])
        kept = np.argsort(hashes)[:MOST_POINTS]
        names = np.array(classes, object)[predicted[new]]
        numbers = self._numbers(batch.take(rows[new].astype(np.uint32)))
        self._hashes, self._predicted = hashes[kept], np.append(self._predicted, names)[kept]
        self._values = np.concatenate([self._values, numbers])[kept]

    def points(self) -> Points:
        """The sample, in no order."""
        features = [key[1:] for key in self._columns]
        return Points(features, self._values[:, : len(features)], self._predicted.tolist())

    def _numbers(self, batch: Batch) -> Floats:
        starts, codes, values = batch.cells
        columns = np.full(len(batch.keys), MOST_FEATURES)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            key = batch.keys[code]
            if key[0] == Kind.GAUSSIAN and len(self._columns) < MOST_FEATURES:
                self._columns.setdefault(key, len(self._columns))
            columns[code] = self._columns.get(key, MOST_FEATURES)
        matrix = np.full((len(batch), MOST_FEATURES + 1), np.nan)
        matrix[np.repeat(np.arange(len(batch)), np.diff(starts)), columns[codes]] = values
        return matrix[:, :MOST_FEATURES]
