"""Cross-validation and the train/test split, for rows whose order does not matter."""

from contextlib import closing
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from stream_nb.engine import Engine, EngineSettings
from stream_nb.errors import UserError
from stream_nb.evaluation.performance import Performance, Record
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.features.reader import Reading
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.writer import Predictions, Rows, Writer
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes
from stream_nb.model.saved import StrPath
from stream_nb.replay import splits
from stream_nb.replay.comparison import Compare, Comparison
from stream_nb.replay.feed import Feed, Listener, Progress, rows_of
from stream_nb.replay.result import Result
from stream_nb.replay.sample import Sample
from stream_nb.replay.sources import with_declarations
from stream_nb.replay.spool import Spool
from stream_nb.settings.overrides import configure
from stream_nb.table.rejection import Reason

DEFAULT_FOLDS = 10
READING_SHARE = 0.3
"""About how much of the work it is to read the input."""


def evaluate(
    data: Any,
    settings: EngineSettings | None = None,
    *,
    folds: int | None = None,
    holdout: float | None = None,
    seed: int = 0,
    reading: ReadOptions | None = None,
    compare: Compare = (),
    predictions: StrPath | None = None,
    progress: Listener | None = None,
    **choices: Any,
) -> Result:
    """Test on rows that the model has not learned, in splits that keep each class's share.

    Takes `folds` (10 by default), or `holdout`, the share of the rows to test on. The result's
    model has learned every row after folds, and the training rows after a holdout. The other
    arguments are those of `replay`.
    """
    _check(folds, holdout, seed)
    settings = configure(settings, **choices)
    data, settings = with_declarations(data, settings, reading, keep_text=predictions is not None)
    comparison = Comparison(settings, compare)
    engine = comparison.engine()
    feed = Feed(data, engine, reading, keep_text=predictions is not None)
    tell = progress or (lambda _: None)
    with (
        feed.opened(predictions) as writer,
        closing(Examples(comparison, engine, seed)) as examples,
    ):
        examples.read(feed, tell, keep_rows=writer is not None)
        if holdout is None:
            folds = folds or DEFAULT_FOLDS
            assigned = splits.into_folds(examples.labels, folds, seed)
        else:
            assigned = splits.held_out(examples.labels, holdout, seed)
        rounds = (folds or 1) * len(engine.views)
        performances: dict[str, Performance] = {}
        fractions = iter(np.linspace(READING_SHARE, 1, rounds + 1)[1:].tolist())
        for name in engine.views:
            trial = Trial(examples, name, assigned, keep=writer is not None and not performances)
            for fold in range(folds or 1):
                trial.test(fold, trained := examples.teach(name, assigned != fold))
                tell(Progress(feed.rows, next(fractions)))
            performances[comparison.title(name)] = trial.performance()
            if name == engine.settings.champion:
                points = trial.sample.points()
                if writer:
                    trial.write(writer)
                champion = examples.teach(name, assigned >= 0) if folds else trained
    tested = np.count_nonzero(assigned == 0)
    split = f"learned {len(assigned) - tested:,} rows and tested {tested:,}"
    return Result(
        method="folds" if folds else "holdout",
        description=f"{f'{folds}-fold cross-validation' if folds else split}, seed {seed}",
        sources=feed.names,
        events=len(assigned),
        remarks=feed.remarks(),
        hints=engine.hints(champion.model()),
        performances=performances,
        saved=champion.export(),
        points=points,
    )


class Piece(NamedTuple):
    """The labelled rows of one part of the input, and where they are among all."""

    readings: dict[str, Reading]
    rows: Indexes
    span: slice


class Examples:
    """The labelled rows, read once. Only their labels stay in memory."""

    def __init__(self, comparison: Comparison, engine: Engine, seed: int) -> None:
        self._comparison, self._engine, self._seed = comparison, engine, seed
        self.pieces: Spool[Piece] = Spool()
        self.written: Spool[tuple[Rows, slice]] = Spool()
        self.labels: Classes = np.empty(0, np.int32)
        self.classes: list[str] = []

    def read(self, feed: Feed, tell: Listener, *, keep_rows: bool) -> None:
        """Take all of the feed."""
        codes: dict[str, int] = {}
        labels, count, unlabelled, bare = [self.labels], 0, 0, 0
        for part in feed.labelled():
            read = self._engine.read(part.events)
            usable, rejections = read.screened
            feed.reject(part.source, rejections)
            names, given, _ = part.events.labels
            rows = usable[given[usable] != NO_CLASS]
            numbers = [codes.setdefault(name, len(codes)) for name in names]
            labels.append(np.array(numbers, np.int32)[given[rows]])
            span = slice(count, count := count + len(rows))
            self.pieces.append(Piece(read.readings, rows, span))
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

    def teach(self, name: str, chosen: Flags) -> Engine:
        """A model that has learned the chosen rows, shuffled in case the file is sorted."""
        random, engine = np.random.default_rng(self._seed), self._comparison.engine(name)
        for readings, rows, span in self.pieces:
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
        self.pieces.close()
        self.written.close()


class Trial:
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
        for readings, rows, span in examples.pieces:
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


def _check(folds: int | None, holdout: float | None, seed: int) -> None:
    if folds is not None and holdout is not None:
        raise UserError("give --folds or --holdout, not both")
    if folds is not None and folds < 2:
        raise UserError(f"--folds must be 2 or more, not {folds}")
    if holdout is not None and not 0 < holdout < 1:
        raise UserError(f"--holdout is the share of rows to test on, such as 0.2, not {holdout:g}")
    if seed < 0:
        raise UserError("--seed cannot be negative")
