"""The worker's loop reports here, and other threads read from here."""

import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

from consumers.metrics.activity import Activity
from consumers.metrics.drift import Drift
from consumers.metrics.transaction import Transaction, Work
from stream_nb.engine.engine import Engine
from stream_nb.engine.records.outcome import Outcome
from stream_nb.engine.shards.shard import Shard
from stream_nb.evaluation.scoreboard import Scoreboard, merge
from stream_nb.evaluation.scores import Scores
from stream_nb.model.arrays import Indexes

PUBLISH_SECONDS = 0.2
"""Readers lag the commits by about this long. In return a batch or a commit costs one append."""


@dataclass(frozen=True)
class ShardSnapshot:
    """A copy of a shard's counts, taken while it held no uncommitted work."""

    counts: Mapping[str, int]
    dead_letters: Mapping[str, int]
    scoreboards: Mapping[str, Scoreboard]
    waiting: int
    waiting_bytes: int
    longest_wait: float  # seconds of record time from the oldest waiting event to the newest

    @classmethod
    def of(cls, shard: Shard) -> Self:
        labelled = shard.counts["learned"] - shard.counts["defaulted"]
        return cls(
            {**shard.counts, "labelled": labelled, "rejected": shard.dead_letters.total()},
            dict(shard.dead_letters),
            {name: board.copy() for name, board in shard.scoreboards.items()},
            len(shard.join),
            shard.join.nbytes,
            shard.join.longest_wait / 1000,
        )


class Monitor:
    """What is known of one worker. Readers see committed work only, and never wait for Kafka.

    The worker's thread makes every call but `scores`. The engine and its lock are the worker's:
    a monitor only reads. Shards are named as in the engine, and times are Unix seconds.
    """

    def __init__(self, engine: Engine, lock: AbstractContextManager[object]) -> None:
        self._engine, self._lock = engine, lock
        self.models = tuple(engine.settings.models)  # the champion first
        self.ready = False
        self.stall: str | None = None
        """Why a worker makes no progress, or none that can be read."""
        self.activity = Activity(engine.settings.champion)
        self.drift = Drift(engine.settings.models)
        self.snapshots: Mapping[str, ShardSnapshot] = {}
        """Of peers' shards too. It is replaced, never changed."""
        self.owned: frozenset[str] = frozenset()
        self.lags: dict[str, int] = {}
        self.checkpoints: dict[str, tuple[int, float]] = {}
        self.peers: dict[str, float] = {}
        self.model_bytes: Mapping[str, int] = {}
        self.tenants: Mapping[str, int] = {}
        """How many each model has."""
        self.last_beat = time.monotonic()
        self._open = Transaction()
        self._committed: list[Transaction] = []
        self._changed: set[str] = set()
        self._next_publication = 0.0

    def beat(self, ready: bool) -> None:
        """The loop's heartbeat. It is `ready` while it is in the group with its model restored."""
        self.last_beat = time.monotonic()
        if ready and not self.ready:
            self._next_publication = 0.0
        self._publish()
        self.ready = ready

    def assigned(self, shard: str) -> None:
        """A shard is restored and this worker's. Call it before the shard's first batch."""
        self._take_snapshots({shard})
        self.peers.pop(shard, None)
        self.owned |= {shard}

    def released(self, shard: str) -> None:
        """A shard is no longer this worker's. Its last snapshot counts until a newer is seen."""
        self.ready = False  # until the next beat, since the model now lacks a part
        self._open.batches = [work for work in self._open.batches if work.shard != shard]
        self._count_committed()
        self.drift.forget(shard)
        self.owned -= {shard}
        self._changed.discard(shard)
        self.lags.pop(shard, None)
        self.checkpoints.pop(shard, None)

    def processed(self, shard: str, outcome: Outcome, times: Indexes | None = None) -> None:
        """Work in the open transaction, with its input records' timestamps in milliseconds."""
        forecast = outcome.rows, outcome.classes, outcome.predicted, outcome.confidence
        work = Work(shard, outcome.batch, *forecast, outcome.scored, outcome.delays, times)
        self._open.batches.append(work)

    def committed(self, shards: Iterable[str], seconds: float) -> None:
        """All that was processed is committed, which took `seconds` and changed these shards."""
        self._open.at, self._open.seconds = time.time(), seconds
        self._committed.append(self._open)
        self._open = Transaction()
        self._changed.update(shards)
        self._publish()

    def aborted(self) -> None:
        """Kafka has failed. Uncommitted work is void, and shards will be `assigned` anew."""
        self._open = Transaction()
        self._changed.clear()
        self.activity.interruptions += 1

    def checkpointed(self, shard: str, size: int, at: float) -> None:
        """An owned shard's latest checkpoint, be it written or restored."""
        self.checkpoints[shard] = size, at

    def followed(self, shard: str, at: float) -> None:
        """A peer's shard has been brought up to its commit of this time."""
        self.peers[shard] = at
        self._changed.add(shard)

    def lag(self, shard: str, records: int) -> None:
        """How many input records of an owned shard are not yet committed."""
        self.lags[shard] = max(records, 0)

    def scores(self) -> dict[str, Scores]:
        """Each model's scores over the whole service, the champion's first."""
        snapshots = self.snapshots.values()
        return {
            model: merge(snapshot.scoreboards[model] for snapshot in snapshots)
            for model in self.models
        }

    def _publish(self) -> None:
        now = time.monotonic()
        if self._open.batches or now < self._next_publication:
            return
        self._next_publication = now + PUBLISH_SECONDS
        self._count_committed()
        if self._changed:
            self._take_snapshots(self._changed)
            self._changed = set()

    def _count_committed(self) -> None:
        if self._committed:
            self.activity.count(self._committed)
            self.drift.watch([work for done in self._committed for work in done.batches])
            self._committed = []

    def _take_snapshots(self, shards: set[str]) -> None:
        engine = self._engine
        with self._lock:
            fresh = {
                name: ShardSnapshot.of(engine.shards[name])
                for name in shards & engine.shards.keys()
            }
            sizes = {name: view.learner.statistics.nbytes for name, view in engine.views.items()}
            sizes |= {name: view.nbytes for name, view in engine.tenants.items()}
            counts = {name: len(view.numbers) for name, view in engine.tenants.items()}
            self.tenants = dict.fromkeys(engine.views, 0) | counts
        self.snapshots, self.model_bytes = {**self.snapshots, **fresh}, sizes
