"""The engine: every shard and model of a service or a replay, and the way to give them work.

>>> engine = Engine(EngineSettings())
>>> records = [b'{"id": 1, "x": 5}', b'{"id": 1, "label": "a"}', b'{"x": 6}']
>>> outcome = engine.process("0", engine.decoder.decode(records))
>>> outcome.rows.tolist(), outcome.classes, outcome.predicted.tolist()
([0, 2], ['a'], [-1, 0])
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stream_nb.engine.clock import FOREVER
from stream_nb.engine.hints import Hints
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.models.view import most_learned
from stream_nb.engine.records.input import Input, in_seconds
from stream_nb.engine.records.labels import LabelReader
from stream_nb.engine.records.outcome import Outcome, Source
from stream_nb.engine.shards.shard import Part, Shard
from stream_nb.engine.shards.shards import Shards
from stream_nb.engine.task.deriver import Deriver
from stream_nb.engine.task.scoring import Model, Result, Work
from stream_nb.engine.task.task import LateLabels, Task
from stream_nb.engine.task.tenant_scoring import TenantModel
from stream_nb.features.reader import Reading
from stream_nb.formats.decoder import Decoder
from stream_nb.model.arrays import NO_CLASS, Classes, Indexes, distinct
from stream_nb.model.batch import Steps
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.envelope import Tenants
from stream_nb.table.events import Events
from stream_nb.table.rejection import Rejection
from stream_nb.table.times import NO_TIME

ONLY_SHARD = "only"
EXPIRIES = 20_000
"""The most waits that one call to `expire` ends."""


class Engine(Shards):
    """It knows no broker, file or clock, and is not thread-safe.

    With `forward`, events that wait and late labels are not joined on their own shard. They come
    back as `Outcome.forward`, for the caller to bring to `join` on the shard that owns their id.
    """

    def __init__(self, settings: EngineSettings, *, forward: bool = False) -> None:
        super().__init__(settings)
        self.decoder = Decoder(settings.events, settings.limits, per=settings.per)
        self._forward = forward
        self._hints = Hints(self.views, settings.champion)
        self._readers = {name: view.reader for name, view in self.views.items()}
        self.deriver = Deriver(settings, self._readers, self._hints.note)

    @cached_property
    def label_reader(self) -> LabelReader:
        """For a topic or a file of labels."""
        return LabelReader(self.settings)

    def read(self, events: Events, source: Source | None = None, shard: str | None = None) -> Input:
        """Events as each model reads them. Their derived features come from a shard's windows."""
        given = Input.read(events, source or Source(), self._readers)
        if shard is not None:
            self.deriver.attach(given, shard, self.shard(shard))
        return given

    def process(
        self,
        shard: str,
        events: Events,
        source: Source | None = None,
        late: LateLabels | None = None,
        *,
        relays: bool = False,
    ) -> Outcome:
        """Join, predict, score and learn a shard's next events. See `Task.process`."""
        given = self.read(events, source)
        self.deriver.attach(given, shard, self.shard(shard), joins=not self._forward)
        task = self._task(shard, given)
        outcome = task.forward() if self._forward else task.process(late, relays=relays)
        outcome.hints += self.watch(shard, given, outcome.rows)
        return self._with_hints(shard, outcome)

    def join(
        self,
        shard: str,
        arrivals: Arrivals,
        until: int = FOREVER,
        *,
        relays: bool = False,
        unreadable: Sequence[Rejection] = (),
    ) -> Outcome:
        """Take what was forwarded. No wait is ended by a time later than `until`."""
        outcome = self._task(shard, self._nothing).join(arrivals, until, relays=relays)
        return self._with_hints(shard, self._rejecting(shard, outcome, unreadable))

    def expire(self, shard: str, now: int, most: int = EXPIRIES) -> Outcome:
        """Let time pass without records. If the outcome is `unfinished`, call it again."""
        return self._with_hints(shard, self._task(shard, self._nothing).expire(now, most))

    def read_labels(self, shard: str, events: Events, source: Source) -> Outcome:
        """Turn records of a topic of labels, decoded by `label_reader`, into work to forward."""
        outcome = self._task(shard, self._nothing).join(Arrivals.none(), NO_TIME)
        outcome.forward, rejections = self.label_reader.read(events, source)
        self.shard(shard).counts["skipped"] += events.skipped
        return self._rejecting(shard, outcome, rejections)

    def predict(
        self, events: Events, source: Source | None = None, shard: str | None = None
    ) -> Outcome:
        """The champion's predictions. Nothing changes, but the windows of a `shard` if given."""
        name = self.settings.champion
        given = Input.read(events, source or Source(), {name: self.views[name].reader})
        missing = None
        if shard is None:
            missing = self.deriver.peek(given, self.shards)
        else:
            self.deriver.attach(given, shard, self.shard(shard))
        rows, rejections = given.screened
        given.derive(rows)
        result = self.take_steps(given.readings[name], rows, tenants=events.tenants, predict=True)
        outcome = result.outcome(name, events, given.batch)
        refused = [events.rejection(rows[s], f.reason, str(f)) for s, f in result.refused.items()]
        outcome.rejections = sorted(rejections + refused, key=lambda each: each.record or 0)
        outcome.missing = missing and [missing[row] for row in outcome.rows.tolist()]
        return outcome

    def take_steps(
        self,
        reading: Reading,
        rows: Indexes,
        labels: Classes | None = None,
        classes: Sequence[str] = (),
        *,
        tenants: Tenants | None = None,
        predict: bool = False,
    ) -> Result:
        """Have the champion predict or learn rows that were read before, with no join or score."""
        name, size = self.settings.champion, len(rows)
        self.refresh()
        self.model()
        labels = np.full(size, NO_CLASS, np.int32) if labels is None else labels
        steps = Steps(rows, np.full(size, predict), labels, np.ones(size))
        work = Work(steps, classes, np.full(size, NO_TIME), Rows.of([]), tenants=tenants)
        # Tenants are counted and saved from their parts, so those must learn too.
        part = self.shard(ONLY_SHARD).parts[name] if name in self.tenants and classes else None
        return self._model(name, part).run(work, reading)

    def most_classes(self, events: Events) -> int:
        """The most probabilities that the champion could give one of these events."""
        champion, (names, labels, _) = self.settings.champion, events.labels
        if champion in self.tenants and events.tenants:
            known = self.tenants[champion].most_classes
            pairs = events.tenants.codes.astype(np.int64) << 32
            each = distinct((pairs | labels)[(labels != NO_CLASS) & (pairs >= 0)]) >> 32
            most = max(known, int(np.bincount(each).max(initial=0)))
        else:
            known = len(columns := self.views[champion].learner.statistics.columns)
            most = known + sum(name not in columns for name in names)
        return min(most, max(known, self.settings.limits.classes))

    def watch(self, shard: str, given: Input, rows: Indexes) -> list[str]:
        """The hints about likely mistakes that these rows newly call for."""
        stamps = given.source.times
        hints = self._hints.watch(shard, given.batch, rows, self.classes())
        if stamps is not None and in_seconds(np.asarray(stamps[:1])).any():
            hints += self._hints.in_seconds()
        return hints

    def hints(self, taught: Shards | None = None) -> list[str]:
        """All hints about likely mistakes, for a stream that has ended and taught these shards."""
        return self._hints.finish((taught or self).classes())

    @cached_property
    def _nothing(self) -> Input:
        return self.read(self.decoder.from_dicts([]))

    def _task(self, name: str, given: Input) -> Task:
        """A task for a shard whose models are up to date, and whose join is within its limit."""
        shard = self.shard(name)
        self.refresh()
        for model, view in self.views.items():
            part = shard.parts[model]
            if not part.learner.statistics.learned and part.learner is not view.learner:
                part.learner.adopt(most_learned(self._parts(model)))
        self._limit(shard)
        models = [self._model(model, shard.parts[model]) for model in self.views]
        return Task(self.settings, models, shard, given)

    def _model(self, name: str, part: Part | None) -> Model:
        given = name, self.views[name], part, self.settings
        return TenantModel(*given, self.tenants[name]) if name in self.tenants else Model(*given)

    def _limit(self, shard: Shard) -> None:
        if (limit := self.settings.limits.waiting_bytes) and shard.join.blocks.row_bytes:
            sizes = [s.join.nbytes for s in self.shards.values() if s.join.blocks.row_bytes]
            shard.join.limit(max(limit - sum(sizes) + shard.join.nbytes, limit // len(sizes)))

    def _rejecting(self, shard: str, outcome: Outcome, rejections: Sequence[Rejection]) -> Outcome:
        outcome.rejections += rejections
        self.shard(shard).dead_letters.update(rejection.reason.value for rejection in rejections)
        return outcome

    def _with_hints(self, shard: str, outcome: Outcome) -> Outcome:
        outcome.hints += self._hints.noted()
        outcome.hints += self._hints.overflowed(outcome.overflow)
        outcome.hints += self._hints.unlearned(outcome.unlearned)
        if outcome.conflict:
            counts = self.shards[shard].counts
            outcome.hints += self._hints.conflicting(outcome.conflict, counts["conflicting"])
        return outcome
