"""The demo's clients: a producer of sample events, and a reader of their predictions."""

import math
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec

from consumers.demo import sample
from consumers.demo.service import Demo
from consumers.kafka import Partition, connect
from consumers.produce import Sender
from stream_nb.errors import UserError
from stream_nb.evaluation.scores import Scores

RATE = 500
LEAST_EVENTS = 6000
"""A short run goes faster, so that there is time to learn, drift and recover."""
SWAP_SHARE, LATEST_SWAP = 0.6, 9000
MOST_UNANSWERED = 1000
"""The embedded broker drops what is not read in time, so the producer waits for the worker."""
FRAME_SECONDS = 0.1
PATIENCE_SECONDS = 120
MOST_HISTORY = 600


@dataclass
class Progress:
    """What the demo has seen so far. The first model in `scores` is the one that publishes."""

    seconds: float
    elapsed: float = 0.0
    sent: int = 0
    answered: int = 0
    scores: dict[str, Scores] = field(default_factory=dict)
    latest: list[dict[str, Any]] = field(default_factory=list)  # from the output topic
    history: list[tuple[int, dict[str, float]]] = field(default_factory=list)  # rolling accuracy
    drift_noticed: int | None = None  # the labels seen by then

    @property
    def total(self) -> float:
        """How many events there will be."""
        return max(RATE * self.seconds // 1, LEAST_EVENTS) if self.seconds < math.inf else math.inf

    @property
    def swap_at(self) -> int:
        return int(min(SWAP_SHARE * self.total, LATEST_SWAP))

    @property
    def champion(self) -> Scores:
        return next(iter(self.scores.values()))


def drive(demo: Demo, progress: Progress) -> Generator[None]:
    """Send events at a steady rate until all are answered, and yield after each step."""
    topics, events = demo.settings.topics, sample.events(progress.swap_at)
    rate = max(RATE, LEAST_EVENTS / progress.seconds)
    with closing(connect(demo.settings.kafka)) as cluster:
        outputs = {Partition(topics.output, n): 0 for n in range(cluster.partitions(topics.output))}
        with (
            closing(Sender(cluster, topics)) as sender,
            closing(cluster.reader(outputs, wait_ms=20)) as reader,
        ):
            started = heard = time.monotonic()
            _score(demo, progress)
            while min(progress.answered, progress.champion.labels) < progress.total:
                time.sleep(FRAME_SECONDS - (time.monotonic() - started) % FRAME_SECONDS)
                demo.check()
                now = time.monotonic()
                progress.elapsed = now - started
                if values := [v for batch in reader.poll(100_000, 0) for v in batch.values if v]:
                    heard, progress.answered = now, progress.answered + len(values)
                    answers = [*progress.latest, *map(msgspec.json.decode, values)]
                    progress.latest = sorted(answers, key=lambda answer: -answer["id"])[:4]
                elif now - heard > PATIENCE_SECONDS:
                    raise UserError("the demo's worker has stopped answering")
                due = min(rate * progress.elapsed, progress.answered + MOST_UNANSWERED)
                batch = list(islice(events, int(min(due, progress.total)) - progress.sent))
                keys = [b"%d" % (progress.sent + n + 1) for n in range(len(batch))]
                sender.send(batch, keys)
                progress.sent += len(batch)
                _score(demo, progress)
                yield


def _score(demo: Demo, progress: Progress) -> None:
    progress.scores = demo.monitor.scores()
    labels, history = progress.champion.labels, progress.history
    if progress.champion.scored >= 50 and (not history or labels > history[-1][0]):
        rolling = {name: one.rolling.accuracy or 0.0 for name, one in progress.scores.items()}
        progress.history = [*history[-MOST_HISTORY:], (labels, rolling)]
    if demo.monitor.drift.error_drifts[demo.settings.model.name] and not progress.drift_noticed:
        progress.drift_noticed = labels
