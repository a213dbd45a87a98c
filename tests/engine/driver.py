"""Runs an engine as a worker would, with lists in place of topics."""

import json

from stream_nb.engine import Engine, EngineSettings, LabelSettings, Source
from stream_nb.engine.restoring import restore_owned
from stream_nb.formats.output import Answers, write_json
from stream_nb.model.summary import summarize
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings


class Driver:
    def __init__(self, events=(), labels=(), limits=(), models=None, forward=False, **model):
        self.settings = EngineSettings(
            EventSettings(**dict(events)),
            LabelSettings(**dict(labels)),
            models or {"default": ModelSettings(**model)},
            Limits(**dict(limits)),
        )
        self.engine = Engine(self.settings, forward=forward)
        self.answers, self.dead, self.hints = [], [], []
        self.offset, self.state, self.waiting = 0, [], {}

    def send(self, events, time=0, shard="0", keys=None):
        """`time` is in milliseconds: one for all events, or one for each."""
        records = [e if isinstance(e, bytes | None) else json.dumps(e).encode() for e in events]
        times = time if isinstance(time, list) else [time] * len(records)
        source = Source("events", 0, range(self.offset, self.offset + len(records)), times)
        self.offset += len(records)
        outcome = self.engine.process(shard, self.engine.decoder.decode(records, keys), source)
        self.answers += map(json.loads, write_json(Answers.of(outcome, 0, source.offsets))[1])
        return self.note(outcome, records)

    def end(self, time=2**62):
        while (outcome := self.engine.expire("0", time)).unfinished:
            self.note(outcome, [])
        return self.note(outcome, [])

    def note(self, outcome, records):
        for letter in outcome.rejections:
            payload = records[letter.record] if letter.payload is None else letter.payload
            self.dead.append((letter.reason.value, letter.message, payload))
        self.hints += outcome.hints
        return self

    def commit(self):
        """Store what changed, and return how many bytes that took."""
        state, changes = self.engine.shard("0").changes(whole=not self.state)
        changes = list(changes)
        self.waiting = {k: v for k, v in (self.waiting | dict(changes)).items() if v is not None}
        self.state.append(state)
        return len(self.state[-1]) + sum(len(value or b"") for _, value in changes)

    def restart(self):
        self.engine = Engine(self.settings)
        for data in self.state:
            self.engine.apply("0", data)
        self.engine.shard("0").cache.update(self.waiting)
        restore_owned(self.engine, "0")
        return self

    def said(self, field):
        return [answer.get(field) for answer in self.answers]

    @property
    def counts(self):
        return self.engine.shard("0").counts

    @property
    def summary(self):
        return summarize(self.engine.model().statistics)

    @property
    def learned(self):
        """The mean of x that each class has learned."""
        return {name: c.features["x"]["mean"] for name, c in self.summary.classes.items()}

    def scores(self, model="default"):
        return self.engine.shard("0").scoreboards[model].scores()
