"""Training and testing on folds: the labelled rows, kept for many passes, and a model's scores."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from stream_nb.engine import Engine
from stream_nb.engine.engine import ONLY_SHARD
from stream_nb.errors import UserError
from stream_nb.evaluation.performance import Performance, Record
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.features.reader import Reading
from stream_nb.formats.files.writer import Predictions, Rows, Writer
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes
from stream_nb.replay import splits
from stream_nb.replay.comparison import Comparison
from stream_nb.replay.feed import Feed, Listener, Progress, rows_of
from stream_nb.replay.sample import Sample
from stream_nb.replay.spool import Spool
from stream_nb.table.rejection import Reason

READING_SHARE = 0.3
"""About how much of the work it is to read the input."""


class LabelledPart(NamedTuple):
    """The labelled rows of one part of the input, and where they are among all."""

    readings: dict[str, Reading]
    rows: Indexes
    span: slice


class Examples:
    """The labelled rows, read once. Only their labels stay in memory."""

    def __init__(self, comparison: Comparison, engine: Engine, seed: int) -> None:
        self._comparison, self._engine, self._seed = comparison, engine, seed
        self.parts: Spool[LabelledPart] = Spool()
        self.written: Spool[tuple[Rows, slice]] = Spool()
        self.labels: Classes = np.empty(0, np.int32)
        self.classes: list[str] = []

    def read(self, feed: Feed, tell: Listener, *, keep_rows: bool) -> None:
        """Take all of the feed."""
        codes: dict[str, int] = {}
        labels, count, unlabelled, bare = [self.labels], 0, 0, 0
        for part in feed.labelled():
            read = self._engine.read(part.events, part.source, ONLY_SHARD)
            usable, rejections = read.screened
            read.derive(usable[~read.late_labels[usable]])
            feed.reject(part.source, rejections)
            names, given, _ = part.events.labels
            rows = usable[given[usable] != NO_CLASS]
            numbers = [codes.setdefault(name, len(codes)) for name in names]
            labels.append(np.array(numbers, np.int32)[given[rows]])
            span = slice(count, count := count + len(rows))
            self.parts.append(LabelledPart(read.readings, rows, span))
            if keep_rows:
                self.written.append((rows_of(part, rows), span))
            unlabelled += len(usable) - len(rows)
            bare += int(read.batch.blank_rows()[rows].sum())
            self._engine.watch("", read, rows)
            tell(Progress(feed.rows, part.fraction and READING_SHARE * part.fraction))
        feed.require_events(count)
        if unlabelled and 2 * bare > count:
            raise UserError("these labels come apart from their events; replay joins them by id")
        if unlabelled:
            feed.note(f"rows without a label were left out: {unlabelled:,}")
        every = np.concatenate(labels)
        self.classes = sorted(compress(codes, np.bincount(every)))
        places = {name: place for place, name in enumerate(self.classes)}
        self.labels = np.array([places.get(name, 0) for name in codes], np.int32)[every]

    def train(self, name: str, chosen: Flags) -> Engine:
        """A model that has learned the chosen rows, shuffled in case the file is sorted."""
        random, engine = np.random.default_rng(self._seed), self._comparison.engine(name)
        for readings, rows, span in self.parts:
            order = np.flatnonzero(chosen[span])
            if not self._comparison.is_order_free(name):
                random.shuffle(order)
            result = engine.take_steps(
                readings[name], rows[order], self.labels[span][order], self.classes
            )
            for fault in result.refused.values():
                if fault.reason == Reason.LIMIT:
                    raise fault
        return engine

    def close(self) -> None:
        self.parts.close()
        self.written.close()


class FoldScores:
    """One model's predictions for the rows of each fold. With `keep`, they can be written."""

    def __init__(self, examples: Examples, name: str, assigned: Classes, *, keep: bool) -> None:
        self._examples, self._name, self._assigned = examples, name, assigned
        self._record, self.sample = Record(), Sample()
        self._predicted = np.full(len(assigned), NO_CLASS, np.int32)
        self._probabilities = np.zeros((len(assigned) * keep, len(examples.classes)))
        self._accuracies: list[float] = []

    def test(self, fold: int, engine: Engine) -> None:
        """Score an engine on a fold's rows, which it has not learned."""
        examples, record, inside = self._examples, self._record, self._assigned == fold
        classes, before = examples.classes, (record.correct, record.scored)
        columns = np.array(
            [*map(classes.index, engine.model().statistics.classes), NO_CLASS], np.int32
        )
        for readings, rows, span in examples.parts:
            at, batch = np.flatnonzero(inside[span]), readings[self._name].batch
            result = engine.take_steps(readings[self._name], rows[at], predict=True)
            at, forecast = np.delete(at, list(result.refused)), result.forecast
            predicted, probabilities = (
                columns[forecast.predicted],
                np.zeros((len(at), len(classes))),
            )
            probabilities[:, columns[:-1]] = forecast.probabilities
            truth = examples.labels[span][at]
            record.add(Scored(classes, truth, predicted, probabilities, forecast.learned))
            self.sample.add(batch, rows[at], predicted, classes)
            self._predicted[span][at] = predicted
            if len(self._probabilities):
                self._probabilities[span][at] = probabilities
        if record.scored > before[1]:
            self._accuracies.append((record.correct - before[0]) / (record.scored - before[1]))

    def performance(self) -> Performance:
        """The scores of all folds together. Those that follow a stream's order do not apply."""
        examples, whole = self._examples, self._record.performance()
        tested = self._predicted != NO_CLASS
        baselines = splits.baselines(examples.labels, examples.classes, self._assigned, tested)
        scores = replace(whole.scores, baselines=baselines, curve=())
        folds = tuple(self._accuracies) if self._assigned.max() > 0 else ()
        return replace(whole, scores=scores, rolling=(), folds=folds)

    def write(self, writer: Writer) -> None:
        """Write the tested rows in the input's order."""
        classes = self._examples.classes
        for rows, span in self._examples.written:
            at = np.flatnonzero(self._assigned[span] != splits.TRAINING_ONLY)
            some = [rows[row] for row in at.tolist()] if isinstance(rows, list) else rows[at]
            said = self._predicted[span][at], self._probabilities[span][at]
            writer.write(some, Predictions(classes, *said, np.full(len(at), len(classes))))
