"""Training and testing on folds: the labelled rows, kept for many passes, and a model's scores."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from stream_nb.engine import Engine
from stream_nb.engine.engine import ONLY_SHARD
from stream_nb.engine.tenants.published import TenantPublished
from stream_nb.errors import UserError
from stream_nb.evaluation.performance import Performance, Record
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.evaluation.scores import Baselines
from stream_nb.evaluation.tenant_scores import TenantScore, TenantScores
from stream_nb.features.reader import Reading
from stream_nb.formats.files.writer import Predictions, Rows, Writer
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes
from stream_nb.model.prequential import Forecast
from stream_nb.model.tenants.vocabulary import Names
from stream_nb.replay import splits
from stream_nb.replay.comparison import Comparison
from stream_nb.replay.feed import Feed, Listener, Progress, rows_of
from stream_nb.replay.sample import Sample
from stream_nb.replay.spool import Spool
from stream_nb.table.envelope import Tenants
from stream_nb.table.rejection import Reason

READING_SHARE = 0.3
"""About how much of the work it is to read the input."""


class LabelledPart(NamedTuple):
    """The labelled rows of one part of the input, and where they are among all."""

    readings: dict[str, Reading]
    tenants: Tenants | None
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
        self.tenants = Names()
        """The champion's."""
        self.strata = splits.Strata(self.labels, self.labels)

    def read(self, feed: Feed, tell: Listener, *, keep_rows: bool) -> None:
        """Take all of the feed."""
        codes: dict[str, int] = {}
        labels, count, unlabelled, bare = [self.labels], 0, 0, 0
        owners: list[Classes] = []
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
            self.parts.append(
                LabelledPart(read.readings, tenants := part.events.tenants, rows, span)
            )
            if tenants and self._engine.settings.ids_per:
                owners.append(self.tenants.add(tenants.names)[tenants.codes[rows]])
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
        self.strata = splits.Strata.of(self.labels, np.concatenate(owners) if owners else None)

    def train(self, name: str, chosen: Flags) -> Engine:
        """A model that has learned the chosen rows, shuffled in case the file is sorted."""
        random, engine = np.random.default_rng(self._seed), self._comparison.engine(name)
        for readings, tenants, rows, span in self.parts:
            order = np.flatnonzero(chosen[span])
            if not self._comparison.is_order_free(name):
                random.shuffle(order)
            lessons = readings[name], rows[order], self.labels[span][order], self.classes
            result = engine.take_steps(*lessons, tenants=tenants)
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
        self._record, self._by_tenant, self.sample = Record(), TenantScores(), Sample()
        self._predicted = np.full(len(assigned), NO_CLASS, np.int32)
        self._in_majority = np.zeros(len(assigned), np.bool_)
        owners, per_tenant = examples.strata.tenants, bool(examples.tenants.texts)
        shape = len(assigned) * keep, np.bincount(owners).max()
        self._probabilities = np.zeros(shape)
        self._names = np.full(shape, NO_CLASS, np.int32) if per_tenant else None
        """With tenants, the class of each probability."""
        self._accuracies: list[float] = []

    def test(self, fold: int, engine: Engine) -> None:
        """Score an engine on a fold's rows, which it has not learned."""
        examples, record, inside = self._examples, self._record, self._assigned == fold
        before = record.correct, record.scored
        places = {c: n for n, c in enumerate(examples.classes)}
        self._in_majority[inside] = examples.strata.in_majority(~inside)[inside]
        for readings, tenants, rows, span in examples.parts:
            at, reading = np.flatnonzero(inside[span]), readings[self._name]
            result = engine.take_steps(reading, rows[at], tenants=tenants, predict=True)
            tested = span.start + np.delete(at, list(result.refused))
            columns = np.array([*(places[name] for name in result.classes), NO_CLASS], np.int32)
            self._predicted[tested] = predicted = columns[result.forecast.predicted]
            self.sample.add(reading.batch, result.rows, predicted, examples.classes)
            if isinstance(result.published, TenantPublished):
                names = columns[result.published.names]
                self._add_tenants(
                    tested, result.published._replace(names=names, predicted=predicted)
                )
            else:
                self._add(tested, result.forecast, columns[:-1])
        if record.scored > before[1]:
            self._accuracies.append((record.correct - before[0]) / (record.scored - before[1]))

    def performance(self) -> Performance:
        """The scores of all folds together. Those that follow a stream's order do not apply."""
        whole, tested = self._record.performance(), self._predicted != NO_CLASS
        hits = self._in_majority, self._examples.strata.repeats()
        baselines = Baselines(*(float(h[tested].mean()) if tested.any() else None for h in hits))
        scores = replace(whole.scores, baselines=baselines, curve=())
        folds = tuple(self._accuracies) if self._assigned.max() > 0 else ()
        return replace(whole, scores=scores, rolling=(), folds=folds)

    def tenants(self, learned: Flags) -> list[TenantScore] | None:
        """Each tenant's scores, beside how many of the `learned` rows are its own."""
        strata, names = self._examples.strata, self._examples.tenants
        if not names.texts:
            return None
        counts = np.bincount(strata.tenants[strata.rows[learned]])
        numbers = np.flatnonzero(counts).astype(np.int32)
        table = self._by_tenant.table(numbers, names.name(numbers), counts[numbers].tolist())
        return [each._replace(recent_accuracy=None) for each in table]

    def write(self, writer: Writer) -> None:
        """Write the tested rows in the input's order."""
        classes = self._examples.classes
        for rows, span in self._examples.written:
            at = np.flatnonzero(self._assigned[span] != splits.TRAINING_ONLY)
            some = [rows[row] for row in at.tolist()] if isinstance(rows, list) else rows[at]
            said = self._predicted[span][at], self._probabilities[span][at]
            names = None if self._names is None else self._names[span][at]
            known = np.full(len(at), len(classes)) if names is None else (names >= 0).sum(axis=1)
            writer.write(some, Predictions(classes, *said, known, names=names))

    def _add(self, tested: Indexes, forecast: Forecast, columns: Classes) -> None:
        classes, truth = self._examples.classes, self._examples.labels[tested]
        shares = np.zeros((len(tested), len(classes)))
        shares[:, columns] = forecast.probabilities
        self._record.add(Scored(classes, truth, self._predicted[tested], shares, forecast.learned))
        if len(self._probabilities):
            self._probabilities[tested] = shares

    def _add_tenants(self, tested: Indexes, said: TenantPublished) -> None:
        examples, strata = self._examples, self._examples.strata
        scored = said.scored(examples.classes, examples.labels[tested], self._record.classes)
        self._record.add(scored._replace(guesses=None))
        scored.guesses[:, 0] = np.where(self._in_majority[tested], scored.truth, NO_CLASS)
        self._by_tenant.add(scored._replace(tenants=strata.tenants[strata.rows[tested]]))
        if self._names is not None and len(self._names):
            width = min(self._names.shape[1], said.names.shape[1])
            self._probabilities[tested, :width] = said.probabilities[:, :width]
            self._names[tested, :width] = said.names[:, :width]
