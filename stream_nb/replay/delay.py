"""Simulated delay: each event's own label is held back, and learned when it is due.

This gives what the engine's join gives for a stream with those labels sent late. Since the time of
each label is known beforehand, it needs no ids, and works on whole batches.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from stream_nb.engine import Engine, Outcome, Source
from stream_nb.engine.scoring import widen
from stream_nb.errors import UserError
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.model.admission import admit
from stream_nb.model.arrays import NO_CLASS, Classes, Indexes
from stream_nb.model.batch import Batch, Steps
from stream_nb.model.learner import Learner
from stream_nb.model.prequential import Forecast
from stream_nb.replay.screening import new_hints, screen
from stream_nb.settings.engine import parse_duration
from stream_nb.settings.model import Limits
from stream_nb.table.events import Events
from stream_nb.table.rejection import Reason, Rejection

END = 2**62


class Delay(NamedTuple):
    """A number of further events, or of milliseconds."""

    length: int
    in_events: bool

    @classmethod
    def parse(cls, delay: int | str) -> "Delay":
        """From 100, "100" or a duration such as "2h"."""
        text = str(delay).strip()
        if text.isascii() and text.isdigit() and len(text) < 16:
            return cls(int(text), in_events=True)
        try:
            return cls(parse_duration(text), in_events=False)
        except UserError:
            message = f"--delay is a number of events or a duration such as 90s or 2h, not {text!r}"
            raise UserError(message) from None


class Held(NamedTuple):
    """Labelled rows of one batch. `places` are theirs among the predictions of `forecast`."""

    rows: Indexes
    labels: Classes
    due: Indexes
    places: Indexes

    def part(self, which: slice) -> "Held":
        return Held(*(column[which] for column in self))  # type: ignore[arg-type]


class Schedule:
    """One model, and the labels that it has yet to be given."""

    def __init__(self, learner: Learner, limits: Limits) -> None:
        self._learner, self._limits = learner, limits
        self._earlier: deque[tuple[Held, Batch, Forecast]] = deque()

    def advance(
        self, batch: Batch, rows: Indexes, clock: Indexes, held: Held, classes: list[str], now: int
    ) -> tuple[Forecast, Scored, list[str]]:
        """Predict rows at their times, with the labels that fall due by `now` in between.

        Also returns the reason for each label that a limit turned away.
        """
        earlier = self._take_due(now)
        count = int(held.due.searchsorted(now, "right"))
        due, batches = [*(h for h, _, _ in earlier), held.part(slice(count))], [batch]
        late_rows = []
        for old, its_batch, _ in earlier:
            late_rows.append(np.arange(len(old.rows)) + sum(map(len, batches)))
            batches.append(its_batch.take(old.rows.astype(np.uint32)))
        late = np.concatenate([*late_rows, due[-1].rows])
        after = clock.searchsorted(np.concatenate([h.due for h in due]))
        own = slice(len(after) - count, None)
        after[own] = np.maximum(after[own], due[-1].places + 1)
        labels = np.concatenate([h.labels for h in due])
        steps = Steps(
            np.insert(rows, after, late),
            np.insert(np.ones(len(rows), np.bool_), after, False),
            np.insert(np.full(len(rows), NO_CLASS, np.int32), after, labels),
            np.ones(len(rows) + len(late)),
        )
        statistics = self._learner.statistics
        whole = Batch.stack(batches) if earlier else batch
        lesson, refused, _ = admit(statistics, whole, steps, classes, self._limits)
        forecast, _ = self._learner.run(lesson)
        if count < len(held.rows):
            self._earlier.append((held.part(slice(count, None)), batch, forecast))

        said = list(zip([*(f for _, _, f in earlier), forecast], due, strict=True))
        width, truth = len(statistics.classes), lesson.steps.labels[~steps.predicts]
        columns = (
            truth,
            np.concatenate([f.predicted[h.places] for f, h in said]),
            np.concatenate([widen(f.probabilities.take(h.places, 0), width) for f, h in said]),
            np.concatenate([f.learned[h.places] for f, h in said]),
        )
        kept = truth != NO_CLASS if refused else slice(None)
        scored = Scored(list(statistics.classes), *(column[kept] for column in columns))  # type: ignore[arg-type]
        return forecast, scored, list(refused.values())

    def _take_due(self, now: int) -> list[tuple[Held, Batch, Forecast]]:
        due = []
        while self._earlier and self._earlier[0][0].due[0] <= now:
            held, batch, forecast = self._earlier.popleft()
            count = int(held.due.searchsorted(now, "right"))
            due.append((held.part(slice(count)), batch, forecast))
            if count < len(held.due):
                self._earlier.appendleft((held.part(slice(count, None)), batch, forecast))
        return due


class Delayed:
    """Stands in for an engine, and teaches its models. Ids play no part."""

    def __init__(self, engine: Engine, delay: Delay) -> None:
        self._engine, self._delay = engine, delay
        limits = engine.settings.limits
        self._schedules = {n: Schedule(view.learner, limits) for n, view in engine.views.items()}
        self._hints = new_hints(engine)
        self._classes: dict[str, int] = {}
        self._events = 0
        self._now = -END

    def process(self, shard: str, events: Events, source: Source) -> Outcome:
        """Predict the next events. A label comes before the first event at or past its time."""
        batches, rows, rejections = screen(self._engine, events)
        if self._delay.in_events:
            clock, wait = np.arange(len(rows)) + self._events, self._delay.length + 1
        else:
            times = np.asarray(source.times, np.int64)[events.records[rows]]
            clock, wait = np.maximum.accumulate(times.clip(self._now)), self._delay.length
        self._events += len(rows)
        self._now = int(clock.max(initial=self._now))
        codes = [
            self._classes.setdefault(name, len(self._classes)) for name in events.labels.classes
        ]
        labels = np.array([*codes, NO_CLASS], np.int32)[events.labels.codes[rows]]
        places = np.flatnonzero(labels != NO_CLASS)
        held = Held(rows[places], labels[places], clock[places] + wait, places)
        results = {
            name: schedule.advance(batches[name], rows, clock, held, list(self._classes), self._now)
            for name, schedule in self._schedules.items()
        }
        name = self._engine.settings.champion
        forecast, scored, refusals = results[name]
        outcome = Outcome(name, events, batches[name], list(scored.classes), rows, *forecast[:4])
        outcome.scored = {model: result[1] for model, result in results.items()}
        outcome.rejections = rejections + [Rejection(None, Reason.LIMIT, why) for why in refusals]
        self._hints.watch(shard, outcome.batch, rows, self._engine.model().statistics)
        return outcome

    def expire(self, shard: str, now: int) -> Outcome:
        """Let time pass with no events."""
        self._now = now
        return self.process(shard, self._engine.decoder.from_dicts([]), Source(times=[]))

    def hints(self) -> list[str]:
        """All hints about likely mistakes, for a stream that has ended."""
        return self._hints.finish(self._engine.model().statistics)
