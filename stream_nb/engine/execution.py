"""Carrying out a plan on each model: predict, score, learn."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_nb.engine.plan import Plan
from stream_nb.engine.scoring import Predictions, publish, score
from stream_nb.engine.shard import Part
from stream_nb.engine.view import View
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.features.reader import Reading
from stream_nb.model.admission import admit, admit_like
from stream_nb.model.arrays import NO_CLASS, Flags, Indexes, integers
from stream_nb.model.batch import Batch, Steps
from stream_nb.model.explanation import explanations
from stream_nb.model.learner import Share
from stream_nb.settings.model import Limits
from stream_nb.table.rejection import Reason, RejectedError


class Script(NamedTuple):
    """A plan as steps over the events' rows followed by the matches' rows.

    `items` has each step's position among the plan's rows if it predicts, else among its matches.
    """

    steps: Steps
    classes: list[str]
    items: Indexes

    @classmethod
    def of(cls, plan: Plan, classes: list[str], rows: int) -> "Script":
        """Interleave a plan's rows, of which the batch has `rows`, with its matches."""
        size, matches = len(plan.rows), len(plan.matches)
        if not matches:
            steps = Steps(plan.rows, np.ones(size, np.bool_), plan.labels, np.ones(size))
            return cls(steps, classes, np.arange(size))
        codes = {name: code for code, name in enumerate(classes)}
        late = [codes.setdefault(match.label, len(codes)) for match in plan.matches]
        after = integers(plan.after)
        steps = Steps(
            np.insert(plan.rows, after, np.arange(rows, rows + matches)),
            np.insert(np.ones(size, np.bool_), after, False),
            np.insert(plan.labels, after, integers(late)),
            np.ones(size + matches),
        )
        return cls(steps, list(codes), np.insert(np.arange(size), after, np.arange(matches)))

    def select(self, keep: Flags) -> "Script":
        """Some of the steps."""
        return Script(self.steps.select(keep), self.classes, self.items[keep])


class Result(NamedTuple):
    """One model's part in a plan. `refused` holds the steps of the script that it left out."""

    predictions: Predictions
    scored: Scored
    refused: dict[int, RejectedError]
    overflow: Counter[str]


class Contender(NamedTuple):
    """A named model, and its part of the shard at hand."""

    name: str
    view: View
    part: Part

    def perform(
        self, plan: Plan, script: Script, now: Reading, late: Reading | None, limits: Limits
    ) -> Result:
        """Take the steps that this model can. `late` is the reading of the plan's matches."""
        batch, faults = now.batch, now.faults
        if late:
            batch = Batch.stack([now.batch, late.batch])
            faults = faults | {len(now.batch) + row: fault for row, fault in late.faults.items()}
        refused = _faulty_steps(script.steps, faults)
        learner, shard = self.view.learner, self.part.learner
        steps = script.steps
        if refused:
            steps = steps._replace(labels=steps.labels.copy())
            steps.labels[list(refused)] = NO_CLASS
        lesson, over, overflow = admit(learner.statistics, batch, steps, script.classes, limits)
        refused |= {step: RejectedError(why, Reason.LIMIT) for step, why in over.items()}
        if refused:
            keep = np.ones(len(steps.rows), np.bool_)
            keep[list(refused)] = False
            script, lesson = script.select(keep), lesson._replace(steps=lesson.steps.select(keep))

        own = admit_like(shard.statistics, batch, learner.statistics, lesson)
        most = learner.settings.explain
        forecast, reasons = learner.run(lesson, Share(shard, own), explain=most > 0)
        self.part.touch(own.slots)

        classes, predicts = learner.statistics.classes, lesson.steps.predicts
        rows = lesson.steps.rows[predicts]
        why = list(explanations(batch, rows, reasons, classes, most)) if most else None
        predictions = Predictions(classes, rows, forecast, why)
        if plan.tickets:
            publish(self.name, predictions, plan.tickets)
        scored = score(self.name, predictions, lesson.steps, script.items, plan.matches)
        if len(scored.truth):
            self.part.scoreboard.add(scored)
        return Result(predictions, scored, refused, overflow)


def _faulty_steps(steps: Steps, faults: Mapping[int, RejectedError]) -> dict[int, RejectedError]:
    if not faults:
        return {}
    faulty = np.flatnonzero(np.isin(steps.rows, list(faults)))
    return dict(
        zip(faulty.tolist(), map(faults.__getitem__, steps.rows[faulty].tolist()), strict=True)
    )
