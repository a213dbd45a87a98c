"""One model's part in a task: predict, score and learn, in the order of the steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_nb.engine.join.rows import Rows
from stream_nb.engine.models.compatibility import fitting_cells
from stream_nb.engine.models.flagging import flag, turn_round
from stream_nb.engine.models.published import FEW_CLASSES, Published, abridge
from stream_nb.engine.models.view import View
from stream_nb.engine.records.outcome import UNCLASSED, UNPLACED, WILD, Outcome
from stream_nb.engine.records.waiting import FEATURES, PREDICTION
from stream_nb.engine.shards.shard import Part
from stream_nb.engine.tenants.published import TenantPublished
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.features import short_texts
from stream_nb.features.reader import Reading
from stream_nb.model.admission import Lesson, admit
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes
from stream_nb.model.batch import Batch, Steps
from stream_nb.model.explanation import Explanation, explanations
from stream_nb.model.prequential import Forecast, Memos
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.envelope import Tenants
from stream_nb.table.events import Events
from stream_nb.table.rejection import Reason, RejectedError

FAIR_SAMPLE = 100
"""Where silence means a class, the model abstains until it has learned this many events."""
_NOTHING_SAID = Batch.dense([], np.empty((0, 0)))


class Work(NamedTuple):
    """Steps over a batch's rows, followed by the `recalled` rows of events that have waited."""

    steps: Steps
    classes: Sequence[str]
    times: Indexes
    recalled: Rows
    waits: bool = False
    """Whether a prediction may be scored later than it is made."""
    tenants: Tenants | None = None
    """Those of the batch's rows."""

    def select(self, keep: Flags | Indexes) -> Work:
        """Some of the steps."""
        return self._replace(steps=self.steps.select(keep), times=self.times[keep])


class Result(NamedTuple):
    """A model's predictions for some `rows` of the batch, and the steps that it `refused`."""

    classes: list[str]
    rows: Indexes
    forecast: Forecast
    explanations: list[Explanation | None] | None
    scored: Scored
    published: Published | TenantPublished | None
    refused: dict[int, RejectedError]
    overflow: Counter[str]
    unlearned: Counter[tuple[str, str]]
    names: Classes | None = None

    def outcome(self, model: str, events: Events, batch: Batch) -> Outcome:
        """An outcome that has only these predictions so far."""
        said = self.classes, self.rows, *self.forecast[:4], self.explanations
        return Outcome(model, events, *said, self.names, batch)


@dataclass
class Model:
    """A named model, and its part of the shard at hand. Without a part, nothing is scored."""

    name: str
    view: View
    part: Part | None
    settings: EngineSettings

    def run(self, work: Work, reading: Reading) -> Result:
        """Take the steps that this model can."""
        learner, size = self.view.learner, len(reading.batch)
        (batch, faults), said = self._recall(work, reading)
        lesson, times, refused, overflow, unlearned = self._admit(Reading(batch, faults), work)
        steps, classes = lesson.steps, learner.statistics.classes
        rows, learns = steps.rows[steps.predicts], steps.labels != NO_CLASS
        truth, memos, earlier = steps.labels[learns], None, None
        columns = dict(learner.statistics.columns)
        if work.waits:
            earlier = Published.from_cells(said, columns, learner.memo_keys)
            memos = Memos(earlier.memos, memo_rows(steps, size, work.recalled.size))

        most = learner.settings.explain
        share = self.part.share(learner, batch, lesson) if self.part else None
        forecast, reasons = short_texts.run(
            learner, batch, lesson, share, explain=most > 0, memos=memos
        )
        if learner.screen:
            unlearned.update({(WILD, name): n for name, n in learner.screen.found.items()})
            learner.screen.found.clear()
        if learner.settings.flag_rate:
            passing = {name: budget.copy() for name, budget in self.view.budgets.items()}
            budgets = self.part.budgets if self.part else passing
            flag(learner.settings.flag_rate, learner.statistics.columns, budgets, forecast)
            if most:
                turn_round(reasons, forecast, batch, rows)
        self._abstain(forecast)
        why = list(explanations(batch, rows, reasons, classes, most)) if most else None

        published = None
        if earlier and memos and self.part:
            guesses = self.part.scoreboard.guesses(columns, truth)
            before = (learns.cumsum() - learns)[steps.predicts]
            published = Published.of(forecast, guesses.take(before, axis=0), len(columns))
            scored = _score_late(
                earlier, published, forecast, memos.rows[learns], ~steps.predicts[learns]
            )
        else:
            scored = _score_prompt(forecast, learns[steps.predicts])
        scored = scored._replace(classes=list(columns), truth=truth, times=times[learns])
        if self.part and len(truth):
            self.part.scoreboard.add(scored)
        return Result(classes, rows, forecast, why, scored, published, refused, overflow, unlearned)

    def as_cells(self, result: Result, rows: Indexes) -> tuple[Batch, Indexes]:
        """The predictions for some of the batch's rows, to be packed. One it refused is empty."""
        places = result.rows.searchsorted(rows)
        made = np.append(result.rows, -1)[places] == rows
        said = self._said_cells(result, places[made])
        cells = said.cells._replace(starts=np.append(said.cells.starts, said.cells.starts[-1]))
        return Batch(said.keys, cells), np.where(made, made.cumsum() - 1, len(said))

    def _said_cells(self, result: Result, places: Indexes) -> Batch:
        assert isinstance(result.published, Published)
        known, keys = result.forecast.known[places], self.view.learner.memo_keys
        return result.published.select(places).as_cells(known, result.scored.classes, keys)

    def _recall(self, work: Work, reading: Reading) -> tuple[Reading, Batch]:
        """The batch's rows followed by those that have waited, and what was said of the latter."""
        if not work.recalled.size:
            return reading, _NOTHING_SAID
        said, was_there = work.recalled.unpack(PREDICTION + self.name)
        features, _ = work.recalled.unpack(FEATURES + self.name, otherwise=FEATURES)
        batch = Batch.stack([reading.batch, fitting_cells(features, self.view.reader.rules)])
        unread = np.flatnonzero(was_there & said.blank_rows()) + len(reading.batch)
        faults = dict.fromkeys(unread.tolist(), RejectedError("it could not be read"))
        return Reading(batch, reading.faults | faults), said

    def _admit(
        self, reading: Reading, work: Work
    ) -> tuple[Lesson, Indexes, dict[int, RejectedError], Counter[str], Counter[tuple[str, str]]]:
        """The steps that can be taken, in the model's terms, and why the others cannot.

        An event whose class is past a limit is still predicted.
        """
        steps, refused = work.steps, dict[int, RejectedError]()
        if reading.faults:
            faulty = np.flatnonzero(np.isin(steps.rows, list(reading.faults)))
            refused = {step: reading.faults[steps.rows[step]] for step in faulty.tolist()}
            steps = steps._replace(labels=steps.labels.copy())
            steps.labels[faulty] = NO_CLASS
        model = self.view.learner.statistics, reading.batch, steps, work.classes, self.view.limits
        lesson, over, overflow, unplaced = admit(*model)
        unlearned = Counter({(UNPLACED, name): count for name, count in unplaced.items()})
        for step, why in over.items():
            if steps.predicts[step]:
                unlearned[UNCLASSED, work.classes[steps.labels[step]]] += 1
            else:
                refused[step] = RejectedError(why, Reason.LIMIT)
        times = work.times
        if refused:
            keep = ~np.isin(np.arange(len(steps.rows)), list(refused))
            lesson, times = lesson._replace(steps=lesson.steps.select(keep)), times[keep]
        return lesson, times, refused, overflow, unlearned

    def _abstain(self, forecast: Forecast) -> None:
        if silent := self.settings.labels.silent_class:
            statistics = self.view.learner.statistics
            unknown = forecast.known <= statistics.columns.get(silent, len(statistics.classes))
            forecast.predicted[unknown | (forecast.learned < FAIR_SAMPLE)] = NO_CLASS


def memo_rows(steps: Steps, size: int, recalled: int) -> Indexes:
    """Where each step's prediction is: among the recalled rows', and then those made now.

    It is negative for one of the batch's `size` rows that is not predicted.
    """
    places, rows = np.arange(-size, recalled), steps.rows[steps.predicts]
    places[rows] = recalled + np.arange(len(rows))
    return places.take(steps.rows)


def why_abstaining(settings: EngineSettings, classes: Sequence[str], learned: int) -> str | None:
    """Why a model makes no prediction yet, if that is for lack of a fair sample."""
    silent = settings.labels.silent_class
    if not silent or (silent in classes and learned >= FAIR_SAMPLE):
        return None
    who, it = ("Each tenant", "The largest") if settings.ids_per else ("The model", "It")
    return (
        f"{who} abstains until it has learned {FAIR_SAMPLE} events, some of them {silent!r}. "
        f"{it} has {learned:,}: events are learned when labels.wait "
        f"({settings.labels.wait}) has passed. To start from history, see: stream-nb model import"
    )


def _score_prompt(forecast: Forecast, labelled: Flags) -> Scored:
    probabilities, predicted, _, learned, _ = forecast
    scored = Scored([], predicted, predicted, probabilities, learned)
    return scored if labelled.all() else scored.select(labelled)


def _score_late(
    earlier: Published, now: Published, forecast: Forecast, places: Indexes, late: Flags
) -> Scored:
    """Pair each label with its prediction: one of the `earlier`, or after those one made `now`."""
    both = earlier.extend(now)
    said, own = both.select(places), places - len(earlier.predicted)
    if (
        len(again := np.flatnonzero(late & (own >= 0)))
        and said.probabilities.shape[1] > FEW_CLASSES
    ):
        # As if they had been stored, so that no score depends on where a batch ends.
        kept, others = abridge(said.probabilities[again], forecast.known[own[again]])
        said.probabilities[again] = np.where(np.isnan(kept), np.nan_to_num(others)[:, None], kept)
    return Scored(
        [], said.predicted, said.predicted, said.probabilities, said.learned, said.guesses
    )
