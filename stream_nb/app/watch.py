"""Follow a service's committed state, and the ends of its output and dead-letter topics.

It joins no group and writes nothing. All visitors share one watcher, which is connected only
while somebody looks.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from consumers.admin.contents import Contents, Values
from consumers.admin.health import Concern, diagnose, lags
from consumers.admin.records import Latest, Record
from consumers.admin.workers import GroupMembers, Workers
from consumers.kafka import Interrupted, connect
from consumers.state.follower import Follower
from consumers.topics import find_topics
from stream_nb.app.jobs import explain
from stream_nb.engine import Engine
from stream_nb.evaluation.scoreboard import merge
from stream_nb.evaluation.scores import Scores
from stream_nb.evaluation.tenant_scores import TenantScore
from stream_nb.settings.service import Settings

REFRESH_SECONDS = 1.0
UNWATCHED_SECONDS = 30.0
PAST_SECONDS = 300
LATEST_PREDICTIONS, LATEST_DEAD_LETTERS = 100, 8

FindWorkers = Callable[[], Workers | str]


class PartitionState(NamedTuple):
    """One partition as of its last commit, whose time is `committed`."""

    lag: int
    predicted: int
    waiting: int
    dead_letters: int
    committed: float | None
    damage: str | None


class ServiceState(NamedTuple):
    """The whole service at one time, the champion first. `workers` may be why they are unknown."""

    time: float
    partitions: list[PartitionState]
    scores: dict[str, Scores]
    workers: Workers | str
    tenants: dict[str, TenantScore]
    """The champion's."""


class Point(NamedTuple):
    """What is kept of a past state: each model's rolling accuracy, then the two baselines'."""

    time: float
    predicted: int
    accuracies: list[float | None]


@dataclass(frozen=True)
class Overview:
    """All that the Live page shows. The latest records come last."""

    settings: Settings
    now: ServiceState
    past: list[Point]
    predictions: list[Values]
    dead_letters: list[Record]
    concerns: list[Concern]


class Failure(NamedTuple):
    """Why there is no new overview, and the last one that there was."""

    cause: str
    unanswered: bool
    last: Overview | None


class Watcher:
    """Reads a service on a thread, and tries again after any failure. So `look` never waits."""

    def __init__(self, service: Callable[[], Settings], workers: FindWorkers | None) -> None:
        self._service, self._workers = service, workers
        self._latest: Overview | Failure | None = None
        self._last: Overview | None = None
        self._looked = 0.0
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def look(self) -> Overview | Failure | None:
        """The latest overview, or why there is none, or None while it is connecting."""
        self._looked = time.monotonic()
        if not (self._thread and self._thread.is_alive()):
            self._latest = None
            self._thread = threading.Thread(target=self._watch, name="watch", daemon=True)
            self._thread.start()
        return self._latest

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(2 * REFRESH_SECONDS)

    def _goes_on(self, after: float) -> bool:
        return not self._closed.wait(after) and time.monotonic() - self._looked < UNWATCHED_SECONDS

    def _watch(self) -> None:
        pause = 0.0
        while self._goes_on(pause):
            try:
                self._follow(self._service())
            except Exception as error:
                self._latest = Failure(explain(error), isinstance(error, Interrupted), self._last)
                pause = REFRESH_SECONDS

    def _follow(self, settings: Settings) -> None:
        """Returns when nobody looks, or when the service's partitions have changed."""
        topics, past = settings.topics, self._last.past if self._last else []
        with (
            closing(connect(settings.kafka)) as cluster,
            closing(GroupMembers(settings.kafka)) as members,
        ):
            layout = find_topics(cluster, topics)
            outputs = Latest(cluster, topics.output, LATEST_PREDICTIONS)
            rejects = Latest(cluster, topics.dead_letters, LATEST_DEAD_LETTERS)
            contents = Contents(settings)
            with closing(Follower(cluster, layout, Engine(settings.engine))) as follower:
                follower.follow(range(layout.stored))
                while find_topics(cluster, topics) == layout:
                    predictions = list(contents.predictions(outputs.read()))
                    dead_letters = rejects.read()
                    follower.poll()
                    now = _service_state(follower, (self._workers or members.workers)())
                    past = [p for p in (*past, _point(now)) if now.time - p.time < PAST_SECONDS]
                    concerns = diagnose(settings, follower, now.workers, predictions)
                    overview = Overview(settings, now, past, predictions, dead_letters, concerns)
                    self._latest = self._last = overview
                    if not self._goes_on(REFRESH_SECONDS):
                        return


def _service_state(follower: Follower, workers: Workers | str) -> ServiceState:
    engine, partitions = follower.engine, []
    for number, lag in lags(follower).items():
        shard, log = engine.shard(str(number)), follower.logs[number]
        counts = shard.counts["predicted"], len(shard.join), shard.dead_letters.total()
        committed = log.last.time if log.last else None
        partitions.append(PartitionState(lag, *counts, committed, log.damage))
    scores = {
        name: merge(shard.parts[name].scoreboard for shard in engine.shards.values())
        for name in engine.settings.models
    }
    view = engine.tenants.get(engine.settings.champion)
    tenants = {each.tenant: each for each in view.scores()} if view else {}
    return ServiceState(time.time(), partitions, scores, workers, tenants)


def _point(state: ServiceState) -> Point:
    rolling = [scores.rolling for scores in state.scores.values()]
    accuracies = [*(each.accuracy for each in rolling), *rolling[0].baselines]
    return Point(state.time, sum(each.predicted for each in state.partitions), accuracies)
