"""The task: join, predict, score and learn one shard's records. Nothing else does.

It is handed records and time, and hands back what to publish. So the worker, replay, `evaluate`,
`predict` and the app give the same answers, however records are split into batches.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stream_nb.engine.clock import FOREVER
from stream_nb.engine.join.arrivals import (
    ANONYMOUS,
    DELETE,
    EVENT,
    LABEL,
    LABELLED,
    NO_ROW,
    RECEIPT,
    Arrivals,
)
from stream_nb.engine.join.context import ELSEWHERE, NOBODY, PREDICTED, TAKEN
from stream_nb.engine.join.hashes import Digests, field_name
from stream_nb.engine.join.join import Plan
from stream_nb.engine.join.queue import EARLY
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.models.published import answers
from stream_nb.engine.records.input import Input, record_times
from stream_nb.engine.records.outcome import UNCLASSED, Outcome, chain
from stream_nb.engine.records.waiting import (
    FEATURES,
    PREDICTION,
    References,
    label_records,
    pack_events,
)
from stream_nb.engine.shards.shard import Shard
from stream_nb.engine.task.scoring import Model, Result, Work
from stream_nb.features.derived import without
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes
from stream_nb.model.batch import Batch, Steps
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.rejection import Reason

LateLabels = Callable[[Arrivals], Arrivals]
"""A further source of labels: it puts them among a batch's arrivals."""


class Task:
    """One shard's work on one batch, which may be empty."""

    def __init__(
        self, settings: EngineSettings, models: Sequence[Model], shard: Shard, given: Input
    ) -> None:
        self._settings, self._shard, self._join, self._given = settings, shard, shard.join, given
        self._models = models

    def process(self, late: LateLabels | None = None, *, relays: bool = False) -> Outcome:
        """Take the batch. With `relays`, a label that finds no event also has a copy forwarded."""
        given, join = self._given, self._join
        if late or not join.is_empty or self._settings.labels.has_updates or not given.is_prompt:
            arrivals = given.arrivals()
            return self.join(late(arrivals) if late else arrivals, relays=relays)
        rows, _ = given.screened
        labels, times = given.events.labels, given.times[rows]
        join.pass_by(times, labels.codes[rows], labels.classes)
        steps = Steps(rows, np.ones(len(rows), np.bool_), labels.codes[rows], np.ones(len(rows)))
        outcome, results = self._run(Work(steps, labels.classes, times, Rows.of([])))
        for step, fault in results[outcome.model].refused.items():
            outcome.rejections.append(given.events.rejection(rows[step], fault.reason, str(fault)))
        return self._count([outcome])

    def forward(self) -> Outcome:
        """Predict the batch, and hand back what must be joined on the shard that owns its id.

        An event with its own label is learned here, until the shard has met one without.
        """
        arrivals, counts = self._given.arrivals(), self._shard.counts
        kinds, _, times, labels, *_ = arrivals.columns
        waited = (np.cumsum(kinds == EVENT) > 0) | (counts["forwarded"] > 0)
        stays = (kinds == ANONYMOUS) | ((kinds == LABELLED) & ~waited)
        if self._settings.labels.has_updates:
            stays = kinds == ANONYMOUS
        counts["forwarded"] += int(np.count_nonzero(kinds == EVENT))
        predicted = np.flatnonzero((kinds != LABEL) & (kinds != DELETE))
        goes = np.flatnonzero(~stays)
        own = np.where(stays, labels, NO_CLASS)[predicted]
        steps = predicted, np.ones(len(own), np.bool_), own, times[predicted], predicted
        plan = Plan(*steps, list(arrivals.classes), goes, np.where(kinds[goes] == LABEL, EARLY, 0))
        outcome, rows = self._carry_out(plan, arrivals)
        outcome.forward = _carrying(arrivals.select(goes), rows)
        return self._count([outcome])

    def join(self, arrivals: Arrivals, until: int = FOREVER, *, relays: bool = False) -> Outcome:
        """Take arrivals, of the batch or from elsewhere. No time past `until` ends a wait."""

        def digests(stored: Rows) -> Digests:
            earlier = Rows.stack([arrivals.carried, stored]).unpack(FEATURES)[0]
            both = Batch.stack([self._given.batch, earlier])
            return Digests.of(without(both, self._settings.events.derived))

        stamps = record_times(self._given.source)
        fallback = 0 if stamps is None else int(stamps.max(initial=0))
        admitted, refused, unlabelled = self._join.classes.admit(arrivals)
        plans = self._join.take(admitted, digests, until=until, fallback=fallback, relays=relays)
        outcomes = self._follow(plans, admitted)
        names = (arrivals.classes[label] for label in arrivals.columns.labels[unlabelled])
        outcomes[-1].unlearned.update((UNCLASSED, name) for name in names)
        if len(refused):
            cause = Reason.LIMIT, "the label of {!r} is past limits.classes"
            labels = [arrivals.classes[label] for label in arrivals.columns.labels[refused]]
            references = References(self._given, arrivals, self._join.blocks)
            outcomes[-1].rejections += references.dead_letters(
                refused, [cause] * len(refused), labels
            )
        return self._count(outcomes)

    def expire(self, now: int, most: int) -> Outcome:
        """End up to `most` of the waits that are over by `now`."""
        plan, finished = self._join.expire(now, most)
        return replace(self._count(self._follow([plan], Arrivals.none())), unfinished=not finished)

    def _follow(self, plans: Iterable[Plan], arrivals: Arrivals) -> list[Outcome]:
        outcomes = []
        for plan in plans:
            outcome, rows = self._carry_out(plan, arrivals)
            self._join.keep(rows)
            outcomes.append(outcome)
        return outcomes

    def _carry_out(self, plan: Plan, arrivals: Arrivals) -> tuple[Outcome, Rows]:
        """What a plan brings about, and the rows of all that it keeps."""
        given, references = self._given, References(self._given, arrivals, self._join.blocks)
        # 1. Recall the events that have waited.
        rows = references.in_batch(plan.subjects)
        waited = rows == NO_ROW
        recalled = references.packed(plan.subjects[waited])
        rows[waited] = len(given.events) + np.arange(recalled.size)
        labels, classes = self._with_predictions(plan, waited, recalled)
        # 2. Predict, score and learn.
        steps = Steps(rows, plan.predicts, labels, np.ones(len(rows)))
        outcome, results = self._run(Work(steps, classes, plan.times, recalled, waits=True))
        # 3. Account for the labels that were not learned.
        refused = results[outcome.model].refused
        defaulted = (plan.causes == NOBODY) & (labels != NO_CLASS)
        if at := list(refused):
            defaulted[at] = False
            causes = [(fault.reason, str(fault)) for fault in refused.values()]
            at_fault = np.where(plan.causes[at] == NOBODY, plan.subjects[at], plan.causes[at])
            names = [classes[label] for label in labels[at]]
            outcome.rejections += references.dead_letters(at_fault, causes, names)
        if len(plan.refusals):
            elsewhere = plan.refusals[:, 1] >= ELSEWHERE
            outcome.rejections += references.refusals(plan.refusals[~elsewhere], plan.classes)
            if len(strays := plan.refusals[elsewhere, 0]):
                records = self._pack(references, strays, np.ones(len(strays), np.bool_), results)
                outcome.forward = _carrying(arrivals.select(strays), records)
                outcome.forward.columns.kinds[plan.refusals[elsewhere, 1] == TAKEN] = RECEIPT
        if plan.conflict is not None:
            outcome.conflict = field_name(
                Batch.stack([given.batch, arrivals.carried.unpack(FEATURES)[0]]), plan.conflict
            )
        outcome.delays = plan.delays
        self._shard.counts.update(plan.totals, defaulted=int(np.count_nonzero(defaulted)))
        # 4. Pack what goes on waiting.
        return outcome, self._pack(references, plan.kept, plan.states == EARLY, results)

    def _with_predictions(
        self, plan: Plan, waited: Flags, recalled: Rows
    ) -> tuple[Classes, list[str]]:
        """The steps' labels, with the champion's prediction wherever that is the default."""
        if not (wanted := plan.labels == PREDICTED).any():
            return plan.labels, plan.classes
        columns = {name: column for column, name in enumerate(plan.classes)}
        said, _ = recalled.unpack(PREDICTION + self._settings.champion)
        labels = plan.labels.copy()
        labels[wanted] = answers(said, columns)[wanted[waited]]
        return labels, list(columns)

    def _run(self, work: Work) -> tuple[Outcome, dict[str, Result]]:
        """Run each model. What the champion refuses, no challenger sees."""
        champion, *challengers = self._models
        given, work = self._given, work._replace(tenants=self._given.events.tenants)
        given.derive(work.steps.rows[work.steps.predicts])
        results = {champion.name: (result := champion.run(work, given.readings[champion.name]))}
        if result.refused:
            work = work.select(~np.isin(np.arange(len(work.times)), list(result.refused)))
        results |= {each.name: each.run(work, given.readings[each.name]) for each in challengers}
        outcome = result.outcome(champion.name, given.events, given.batch)
        outcome.scored = {name: each.scored for name, each in results.items()}
        outcome.overflow, outcome.unlearned = result.overflow, result.unlearned
        return outcome, results

    def _pack(
        self, references: References, kept: Indexes, labels: Flags, results: Mapping[str, Result]
    ) -> Rows:
        rows, parts = references.in_batch(kept), []
        if (early := (rows != NO_ROW) & labels).any():
            parts.append((early, label_records(self._given, rows[early])))
        if (events := (rows != NO_ROW) & ~labels).any():
            said = {m.name: m.as_cells(results[m.name], rows[events]) for m in self._models}
            parts.append((events, pack_events(self._given, rows[events], said)))
        return references.packed(kept, parts)

    def _count(self, outcomes: list[Outcome]) -> Outcome:
        outcome, counts = chain(outcomes), self._shard.counts
        outcome.rejections[:0] = self._given.screened[1]
        abstained = np.count_nonzero((outcome.predicted == NO_CLASS) & (outcome.known > 0))
        counts["predicted"] += len(outcome.rows)
        counts["abstained"] += int(abstained)
        counts["learned"] += len(outcome.scored[outcome.model].truth)
        counts["joined"] += len(outcome.delays)
        counts["skipped"] += outcome.events.skipped
        counts["tokens_over_limit"] += outcome.overflow.total()
        for (name, _), count in outcome.unlearned.items():
            counts[name] += count
        self._shard.dead_letters.update(rejection.reason.value for rejection in outcome.rejections)
        return outcome


def _carrying(arrivals: Arrivals, rows: Rows) -> Arrivals:
    """A batch's arrivals, each with its packed row, so that they can leave the batch."""
    columns = arrivals.columns._replace(rows=np.arange(rows.size))
    return Arrivals(columns, arrivals.classes, 0, rows)
