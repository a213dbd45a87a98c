"""The engine: events in, an Outcome out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from stream_nb.engine.execution import Contender, Result, Script
from stream_nb.engine.hints import Hints
from stream_nb.engine.label_records import LabelRecords
from stream_nb.engine.outcome import Outcome, Source
from stream_nb.engine.plan import Plan, Planner
from stream_nb.engine.scoring import chain_predictions, chain_scored
from stream_nb.engine.shard import Shard
from stream_nb.engine.shards import Shards
from stream_nb.engine.tickets import EventTicket, Ticket
from stream_nb.engine.view import most_learned
from stream_nb.features.reader import Reader, Reading
from stream_nb.formats.decoder import Decoder
from stream_nb.model.arrays import NO_CLASS, Flags, integers
from stream_nb.model.explanation import explanations
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.model import ModelSettings
from stream_nb.table.events import Events
from stream_nb.table.rejection import Faults, Origin, Rejection

Readings = dict[str, Reading]


class Engine(Shards):
    """Not thread-safe. No result depends on how a shard's events are split into batches.

    With `forward`, events that wait and late labels are not joined on their own shard. They come
    back as `Outcome.forward`, for the caller to bring to `join` on the shard that owns their id.
    """

    def __init__(self, settings: EngineSettings, *, forward: bool = False) -> None:
        super().__init__(settings)
        self.decoder = Decoder(settings.events, settings.limits)
        self._late_decoder = Decoder(settings.events, settings.limits)
        self._label_records = LabelRecords(settings)
        self._forward = forward
        self._hints = Hints(self.views[settings.champion].reader.rules)

    def process(self, shard: str, events: Events, source: Source | None = None) -> Outcome:
        """Join, predict, score and learn a shard's next events."""
        own, readings = self._prepare(shard), self._read(events)
        batch, faults = readings[self.settings.champion]
        usable, rejections = _screen(events, faults)
        plans = self._planner(own).plans(events, usable, batch.blank_rows(), source or Source())
        outcome = self._carry_out(own, events, readings, plans, rejections)
        statistics = self.views[outcome.model].learner.statistics
        outcome.hints += self._hints.watch(shard, batch, outcome.rows, statistics)
        return outcome

    def join(self, shard: str, tickets: Iterable[Ticket], until: int | None = None) -> Outcome:
        """Take forwarded tickets. No wait is ended by a time later than `until`."""
        own = self._prepare(shard)
        join = own.join
        for ticket in tickets:
            now = ticket.time if until is None else min(ticket.time, until)
            if now >= join.deadline:
                join.expire(now)
            if isinstance(ticket, EventTicket):
                join.event(ticket)
            else:
                join.label(ticket)
        return self._learn_matches(own)

    def expire(self, shard: str, now: int) -> Outcome:
        """Let time pass on an idle shard."""
        own = self._prepare(shard)
        own.join.expire(now)
        return self._learn_matches(own)

    def read_labels(self, shard: str, records: Sequence[bytes | None], source: Source) -> Outcome:
        """Turn the records of a topic of labels into tickets to forward."""
        tickets, rejections, skipped = self._label_records.read(records, source)
        outcome = self._learn_matches(own := self.shard(shard))
        own.counts["skipped"] += skipped
        own.dead_letters.update(rejection.reason.value for rejection in rejections)
        return replace(outcome, forward=tickets, rejections=rejections)

    def predict(self, events: Events) -> Outcome:
        """The champion's predictions. Labels are not learned, and nothing changes."""
        name, learner = self.settings.champion, self.model()
        batch, faults = self.views[name].reader.read(events.table)
        usable, rejections = _screen(events, faults)
        question = learner.question(batch)
        question = question._replace(steps=question.steps.select(usable))
        most, classes, rows = (
            learner.settings.explain,
            learner.statistics.classes,
            question.steps.rows,
        )
        forecast, reasons = learner.run(question, explain=most > 0)
        why = list(explanations(batch, rows, reasons, classes, most)) if most else None
        return Outcome(
            name, events, batch, classes, rows, *forecast[:4], why, rejections=rejections
        )

    def hints(self) -> list[str]:
        """All hints about likely mistakes, for a stream that has ended."""
        return self._hints.finish(self.model().statistics)

    def warm_up(self) -> None:
        """Compile or load the kernels and the user's decoder, so that no batch waits for them."""
        _ = self.decoder.custom
        kinds = {m.kind: ModelSettings(kind=m.kind) for m in self.settings.models.values()}
        engine = Engine(EngineSettings(models=dict(kinds.items())))
        rows = [{"number": n * n % 7, "tag": "ab"[n % 2], "label": n % 2} for n in range(20)]
        numbers = [{"number": n * n % 7, "label": n % 2} for n in range(100)]
        texts = [{"text": f"one of many texts {n}", "label": n % 2} for n in range(100)]
        for many in (numbers, texts):
            engine.process("own", engine.decoder.from_dicts(many))
        engine.process("own", events := engine.decoder.from_dicts(rows))
        engine.apply("peer", engine.dump("own", whole=True))
        engine.predict(events)
        engine.process("own", events)

    def _prepare(self, name: str) -> Shard:
        """The shard, with its models up to date and its waiting room within the limit."""
        shard = self.shard(name)
        self.refresh()
        for model in self.views:
            if not shard.parts[model].learner.statistics.learned:
                shard.parts[model].learner.adopt(most_learned(self._parts(model)))
        if shard.waiting.nbytes:
            rooms = [s.waiting.nbytes for s in self.shards.values() if s.waiting.nbytes]
            limit = self.settings.limits.waiting_bytes
            shard.join.evict(max(limit - sum(rooms) + shard.waiting.nbytes, limit // len(rooms)))
        return shard

    def _planner(self, shard: Shard) -> Planner:
        events = self.settings.events
        return Planner(shard.join, (events.id, events.label), forwards=self._forward)

    def _read(self, events: Events) -> Readings:
        read = cache(partial(Reader.read, table=events.table))
        return {name: read(view.reader) for name, view in self.views.items()}

    def _learn_matches(self, shard: Shard) -> Outcome:
        events = self.decoder.from_dicts([])
        plan = self._planner(shard).take_matches(Plan(events.records, events.labels.codes))
        return self._carry_out(shard, events, self._read(events), [plan], [])

    def _carry_out(
        self,
        shard: Shard,
        events: Events,
        readings: Readings,
        plans: Iterable[Plan],
        rejections: list[Rejection],
    ) -> Outcome:
        results: dict[str, list[Result]] = {name: [] for name in self.views}
        forward: list[Ticket] = []
        delays: list[int] = []
        for plan in plans:
            for name, result in self._perform(shard, events, readings, plan, rejections).items():
                results[name].append(result)
            forward += plan.forward
            delays += [m.ticket.time - m.event.time for m in plan.matches if m.ticket]
        shard.waiting.seal()
        rejections += shard.join.rejections
        shard.join.rejections.clear()

        name = self.settings.champion
        classes, rows, forecast, why = chain_predictions([r.predictions for r in results[name]])
        outcome = Outcome(name, events, readings[name].batch, classes, rows, *forecast[:4], why)
        outcome.scored = {m: chain_scored([r.scored for r in rs]) for m, rs in results.items()}
        outcome.rejections, outcome.forward = rejections, forward
        outcome.delays = integers(delays).clip(0)
        for result in results[name]:
            if result.overflow:
                shard.counts["tokens_over_limit"] += result.overflow.total()
                outcome.hints += self._hints.overflowed(result.overflow)
        _count(shard, outcome)
        return outcome

    def _perform(
        self, shard: Shard, events: Events, now: Readings, plan: Plan, rejections: list[Rejection]
    ) -> dict[str, Result]:
        """Run each model. What the champion refuses is a dead letter, and no challenger sees it."""
        script = Script.of(plan, events.labels.classes, len(events))
        late: Readings = {}
        if plan.matches:
            payloads = [match.event.payload for match in plan.matches]
            late = self._read(self._late_decoder.decode_json(payloads))
        results: dict[str, Result] = {}
        for name, view in self.views.items():
            contender = Contender(name, view, shard.parts[name])
            results[name] = result = contender.perform(
                plan, script, now[name], late.get(name), self.settings.limits
            )
            if name != self.settings.champion or not result.refused:
                continue
            for step, fault in result.refused.items():
                if script.steps.predicts[step]:
                    row = int(script.steps.rows[step])
                    rejections.append(events.rejection(row, fault.reason, str(fault)))
                else:
                    match = plan.matches[script.items[step]]
                    origin = Origin(*match.ticket.origin) if match.ticket else Origin("", -1, -1)
                    payload = (match.ticket or match.event).payload
                    rejections.append(Rejection(None, fault.reason, str(fault), payload, origin))
            script = script.select(~np.isin(np.arange(len(script.items)), list(result.refused)))
        return results


def _screen(events: Events, faults: Faults) -> tuple[Flags, list[Rejection]]:
    """The rows that can be used, and the dead letters for all else."""
    faults = faults | events.faults
    usable = np.ones(len(events), np.bool_)
    usable[list(faults)] = False
    rejected = [events.rejection(row, fault.reason, str(fault)) for row, fault in faults.items()]
    rejections = events.rejections + rejected
    return usable, sorted(rejections, key=lambda rejection: rejection.record or 0)


def _count(shard: Shard, outcome: Outcome) -> None:
    abstained = np.count_nonzero((outcome.predicted == NO_CLASS) & (outcome.known > 0))
    counts = shard.counts
    counts["predicted"] += len(outcome.rows)
    counts["abstained"] += int(abstained)
    counts["learned"] += len(outcome.scored[outcome.model].truth)
    counts["joined"] += len(outcome.delays)
    counts["skipped"] += outcome.events.skipped
    shard.dead_letters.update(rejection.reason.value for rejection in outcome.rejections)
