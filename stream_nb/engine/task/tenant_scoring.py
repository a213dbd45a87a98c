"""A task's steps for a model that has tenants: each goes to its own tenant's model."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stream_nb.engine.models.flagging import flag, turn_round
from stream_nb.engine.records.input import without_tenant
from stream_nb.engine.records.outcome import UNCLASSED, UNPLACED, WILD
from stream_nb.engine.records.waiting import tenants_of_rows
from stream_nb.engine.task.scoring import FAIR_SAMPLE, Model, Result, Work, memo_rows
from stream_nb.engine.tenants.published import GUESSES, TenantPublished
from stream_nb.engine.tenants.separate import run_apart
from stream_nb.engine.tenants.view import TenantView
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.evaluation.tenant_scores import hash_classes
from stream_nb.features import short_texts
from stream_nb.features.reader import Reading
from stream_nb.model.arrays import NO_CLASS, Classes, Floats, Indexes
from stream_nb.model.batch import Batch, Steps
from stream_nb.model.explanation import Explanation, explanations
from stream_nb.model.prequential import Forecast, Memos
from stream_nb.model.tenants.rows import by_tenant
from stream_nb.model.tenants.run import Lessons, Ran, run
from stream_nb.model.tenants.vocabulary import UNNAMED, used_names
from stream_nb.table.envelope import NO_TENANT, Tenants
from stream_nb.table.rejection import Faults, Reason, RejectedError


@dataclass
class TenantModel(Model):
    """A result's probabilities are in each tenant's own columns, which its `names` name."""

    tenants: TenantView

    def run(self, work: Work, reading: Reading) -> Result:
        assert work.tenants
        (batch, faults), said = self._recall(work, reading)
        # 1. Find each step's tenant.
        tenants = work.tenants.extend(tenants_of_rows(work.recalled))
        numbers, refused = self._admit_tenants(work.steps, tenants, faults)
        taken = np.delete(np.arange(len(numbers)), list(refused))
        if refused:
            work, numbers = work.select(taken), numbers[taken]
        steps, rows = work.steps, work.steps.rows[work.steps.predicts]
        # 2. Predict and learn.
        earlier, its_classes = TenantPublished.from_cells(said, self._memo_keys)
        places = memo_rows(steps, len(reading.batch), work.recalled.size)
        ran = self._take_steps(Lessons(batch, steps, work.classes, numbers), earlier, places)
        forecast, why = ran.forecast, self._conclude(ran, batch, rows, numbers[steps.predicts])
        # 3. Account for what was not learned.
        unlearned = Counter({(UNPLACED, name): count for name, count in ran.unplaced.items()})
        unlearned.update({(WILD, name): count for name, count in ran.wild.items()})
        labels = steps.labels.copy()
        for step, cause in ran.refused.items():
            if steps.predicts[step]:
                unlearned[UNCLASSED, work.classes[labels[step]]] += 1
            else:
                refused[int(taken[step])] = RejectedError(cause, Reason.LIMIT)
            labels[step] = NO_CLASS
        # 4. Score each label by what was published for its event. One that is only learned, as
        # in cross-validation, has no prediction.
        labels[places < 0] = NO_CLASS
        work = work._replace(steps=steps._replace(labels=labels))
        memos = np.column_stack([forecast.memos, self._guesses(work, numbers)])
        now = TenantPublished(
            forecast.probabilities, ran.names, forecast.predicted, forecast.learned, memos
        )
        both = earlier.after(len(ran.classes)).extend(now) if work.recalled.size else now
        scored = self._score(
            work, numbers, both.select(places[labels != NO_CLASS]), ran.classes + its_classes
        )
        left_out = refused, ran.overflow, unlearned
        return Result(ran.classes, rows, forecast, why, scored, now, *left_out, ran.names)

    def _take_steps(self, lessons: Lessons, earlier: TenantPublished, places: Indexes) -> Ran:
        part = self.part.tenants if self.part else None
        if not self.tenants.is_pooled:
            memos = Memos(np.ascontiguousarray(earlier.memos[:, : -len(GUESSES)]), places)
            return run_apart(self.tenants, part, lessons, memos)
        pools = self.tenants.pool, part.pool if part else None
        return run(*pools, lessons, self.settings.limits, short_texts.numbered_words)

    def _guesses(self, work: Work, numbers: Classes) -> Floats:
        """What the baselines of each prediction's tenant guess. They then take the labels."""
        if not self.part:
            return np.zeros((np.count_nonzero(work.steps.predicts), len(GUESSES)))
        names, labels = used_names(work.classes, work.steps.labels)
        hashes = np.append(hash_classes(names), np.uint32(0)).take(labels)
        return self.part.tenants.scores.guesses(numbers, work.steps.predicts, hashes)

    def _score(
        self, work: Work, numbers: Classes, said: TenantPublished, classes: list[str]
    ) -> Scored:
        """Count the steps' labels, each against what was `said`, for its tenant and for all."""
        learns = work.steps.labels != NO_CLASS
        names, truth = used_names(work.classes, work.steps.labels[learns])
        listed = self.part.scoreboard.classes if self.part else ()
        scored = said.scored(classes + names, truth + len(classes), listed)
        scored = scored._replace(times=work.times[learns], tenants=numbers[learns])
        if self.part:
            changed = numbers if self.tenants.settings.flag_rate else numbers[learns]
            self.part.tenants.touch(changed[changed != UNNAMED])
            self.part.tenants.scores.add(scored)
            if learns.any():
                self.part.scoreboard.add(scored)
        return scored

    @property
    def _memo_keys(self) -> list[str]:
        return [*self.view.learner.memo_keys, *GUESSES]

    def _said_cells(self, result: Result, places: Indexes) -> Batch:
        assert isinstance(result.published, TenantPublished)
        return result.published.select(places).as_cells(result.classes, self._memo_keys)

    def _admit_tenants(
        self, steps: Steps, tenants: Tenants, faults: Faults
    ) -> tuple[Classes, Faults]:
        """Each step's tenant by its number, and the steps that cannot be taken.

        A tenant gets its number with its first lesson, while there is room.
        """
        view, most, codes = self.tenants, self.settings.limits.tenants, tenants.codes[steps.rows]
        refused = dict.fromkeys(
            np.flatnonzero(codes == NO_TENANT).tolist(), without_tenant(view.settings.per)
        )
        for step in np.flatnonzero(np.isin(steps.rows, list(faults))).tolist() if faults else ():
            refused[step] = faults[steps.rows[step]]
        numbers = np.append(view.names.find(tenants.names), np.int32(UNNAMED)).take(codes)
        learned = np.append(view.learned, 0)
        new = [s for s in np.flatnonzero(learned.take(numbers) == 0).tolist() if s not in refused]
        names = [tenants.names[code] for code in codes[new].tolist()]
        room = most - np.count_nonzero(learned)
        admitted: dict[str, None] = {}
        for step, name, label in zip(new, names, steps.labels[new].tolist(), strict=True):
            if len(admitted) >= room and name not in admitted:
                refused[step] = RejectedError(
                    f"the tenant {name!r} is past limits.tenants ({most:,})", Reason.LIMIT
                )
            elif label != NO_CLASS:
                admitted[name] = None
        view.names.add(list(admitted))
        numbers[new] = view.names.find(names)
        return numbers, refused

    def _conclude(
        self, ran: Ran, batch: Batch, rows: Indexes, numbers: Classes
    ) -> list[Explanation | None] | None:
        """Flag, abstain, and give each prediction its place in `ran.classes`. Says why."""
        forecast, reasons, most = ran.forecast, ran.reasons, self.tenants.settings.explain
        if self.tenants.settings.flag_rate:
            self._flag_each(ran, numbers)
            if most:
                turn_round(reasons, forecast, batch, rows)
        if silent := self.settings.labels.silent_class:
            is_silent = np.array([*(name == silent for name in ran.classes), False])
            knows = is_silent.take(ran.names).any(axis=1)
            forecast.predicted[~knows | (forecast.learned < FAIR_SAMPLE)] = NO_CLASS
        for columns in (forecast.predicted, *((reasons.chosen, reasons.rival) if most else ())):
            named = np.take_along_axis(ran.names, columns[:, None].clip(0), 1)[:, 0]
            columns[:] = np.where(columns == NO_CLASS, NO_CLASS, named)
        return list(explanations(batch, rows, reasons, ran.classes, most)) if most else None

    def _flag_each(self, ran: Ran, numbers: Classes) -> None:
        for number, places in by_tenant(numbers):
            own = Forecast._make(column[places] for column in ran.forecast)
            known = ran.names[places[-1], : own.known[-1]].tolist()
            columns = {ran.classes[name]: column for column, name in enumerate(known)}
            if self.part:
                budgets = self.part.tenants.budgets.setdefault(number, {})
            else:
                budgets = self.tenants.budgets(number)
            flag(self.tenants.settings.flag_rate, columns, budgets, own)
            ran.forecast.predicted[places] = own.predicted
