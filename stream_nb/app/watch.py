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

from consumers.admin.workers import Roster, Workers
from consumers.kafka import (
    EARLIEST,
    LATEST,
    Cluster,
    Interrupted,
    Partition,
    connect,
)
from consumers.state.follower import Follower, read_to
from consumers.topics import find_topics
from stream_nb.app.jobs import explain
from stream_nb.engine import Engine
from stream_nb.errors import UserError
from stream_nb.evaluation.scoreboard import merge
from stream_nb.evaluation.scores import Scores
from stream_nb.settings.service import Settings

REFRESH_SECONDS = 1.0
UNWATCHED_SECONDS = 30.0
PAST_SECONDS = 300
TAIL = 8

FindWorkers = Callable[[], Workers]


class Record(NamedTuple):
    """Records sort by time, which is in milliseconds."""

    time: int
    offset: int
    partition: int
    value: bytes
    headers: dict[str, str]


class Standing(NamedTuple):
    """One partition as of its last commit, whose time is `committed`."""

    lag: int
    predicted: int
    waiting: int
    dead_letters: int
    committed: float | None
    damage: str | None


class Moment(NamedTuple):
    """The scores have the champion first. `workers` may be the cause why they are not known."""

    time: float
    partitions: list[Standing]
    scores: dict[str, Scores]
    workers: Workers | str


class Point(NamedTuple):
    """What is kept of a past moment: each model's rolling accuracy, then the two baselines'."""

    time: float
    predicted: int
    accuracies: list[float | None]


@dataclass(frozen=True)
class Sight:
    """The service at one moment, and what led up to it. The latest records come first."""

    settings: Settings
    now: Moment
    past: list[Point]
    predictions: list[Record]
    dead_letters: list[Record]


class Failure(NamedTuple):
    """Why there is no new sight, and the last one that there was."""

    cause: str
    unanswered: bool
    last: Sight | None


class Watcher:
    """`look` never waits: a thread does the reading, and tries again after any failure."""

    def __init__(self, service: Callable[[], Settings], workers: FindWorkers | None) -> None:
        self._service, self._workers = service, workers
        self._latest: Sight | Failure | None = None
        self._last: Sight | None = None
        self._looked = 0.0
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def look(self) -> Sight | Failure | None:
        """The latest sight, or why there is none, or None while it is connecting."""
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

    def _find_workers(self, roster: Roster) -> Workers | str:
        try:
            return (self._workers or roster.workers)()
        except (Interrupted, UserError) as error:
            return str(error)

    def _follow(self, settings: Settings) -> None:
        """Returns when nobody looks, or when the service's partitions have changed."""
        topics, past = settings.topics, self._last.past if self._last else []
        with closing(connect(settings.kafka)) as cluster, closing(Roster(settings.kafka)) as roster:
            layout = find_topics(cluster, topics)
            tails = Tail(cluster, topics.output), Tail(cluster, topics.dead_letters)
            with closing(Follower(cluster, layout, Engine(settings.engine))) as follower:
                follower.follow(range(layout.stored))
                while find_topics(cluster, topics) == layout:
                    predictions, dead_letters = (tail.read() for tail in tails)
                    follower.poll()
                    now = _moment(follower, self._find_workers(roster))
                    past = [p for p in (*past, _point(now)) if now.time - p.time < PAST_SECONDS]
                    sight = Sight(settings, now, past, predictions, dead_letters)
                    self._latest = self._last = sight
                    if not self._goes_on(REFRESH_SECONDS):
                        return


class Tail:
    """A topic's latest committed records. It skips all before them, however busy the topic is."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._ends: dict[Partition, int] = {}
        self._latest: list[Record] = []

    def read(self) -> list[Record]:
        cluster, topic = self._cluster, self._topic
        partitions = [Partition(topic, number) for number in range(cluster.partitions(topic))]
        ends = cluster.offsets(partitions, LATEST, committed=True)
        firsts = cluster.offsets(partitions, EARLIEST)
        # Each transaction's marker takes an offset too.
        starts = {
            p: max(firsts[p], self._ends.get(p, 0), end - 3 * TAIL) for p, end in ends.items()
        }
        if starts := {p: start for p, start in starts.items() if start < ends[p]}:
            found = self._between(starts, {p: ends[p] for p in starts})
            self._latest = sorted(self._latest + found, key=lambda r: r[:3], reverse=True)[:TAIL]
        self._ends = ends
        return self._latest

    def _between(self, starts: dict[Partition, int], ends: dict[Partition, int]) -> list[Record]:
        found: list[Record] = []
        with closing(self._cluster.reader(starts, wait_ms=20)) as reader:

            def take(timeout: float) -> dict[Partition, int]:
                for partition, offsets, times, _, values, headers in reader.poll(1000, timeout):
                    for at in range(offsets.searchsorted(ends[partition])):
                        texts = {
                            k: (v or b"").decode(errors="replace") for k, v in headers[at] or ()
                        }
                        place = int(times[at]), int(offsets[at]), partition.number
                        found.append(Record(*place, values[at] or b"", texts))
                return reader.positions()

            read_to(ends, take, lambda: None)
        return found


def _moment(follower: Follower, workers: Workers | str) -> Moment:
    cluster, layout, engine = follower.cluster, follower.layout, follower.engine
    sources = [source for number in follower.logs for source in layout.sources(number)]
    firsts, ends = cluster.offsets(sources, EARLIEST), cluster.offsets(sources, LATEST)
    partitions = []
    for number, log in follower.logs.items():
        shard, last = engine.shard(str(number)), log.last
        read = firsts | {source: at.offset for source, at in (last.sources if last else ())}
        lag = sum(max(ends[source] - read[source], 0) for source in layout.sources(number))
        counts = shard.counts["predicted"], len(shard.join), shard.dead_letters.total()
        partitions.append(Standing(lag, *counts, last.time if last else None, log.damage))
    scores = {
        name: merge(shard.parts[name].scoreboard for shard in engine.shards.values())
        for name in engine.settings.models
    }
    return Moment(time.time(), partitions, scores, workers)


def _point(moment: Moment) -> Point:
    rolling = [scores.rolling for scores in moment.scores.values()]
    accuracies = [*(each.accuracy for each in rolling), *rolling[0].baselines]
    return Point(moment.time, sum(each.predicted for each in moment.partitions), accuracies)
