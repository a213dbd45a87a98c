"""A worker's life: warm up, connect, run the loop, and after any failure restore and go on."""

import gc
import logging
import threading
import time
from contextlib import closing
from dataclasses import replace

from consumers.kafka import Cluster, Interrupted, Member, connect
from consumers.metrics.monitor import Monitor
from consumers.topics import LEAST_SIZE_LIMIT, prepare_topics
from consumers.worker.formats import Formats
from consumers.worker.identity import Identity
from consumers.worker.loop import JoinTimeout, Loop
from consumers.worker.progress_log import ProgressLog
from consumers.worker.retries import Retries, Unprocessable
from stream_nb.engine import Engine
from stream_nb.engine.warm_up import warm_up
from stream_nb.errors import TryLater, UserError
from stream_nb.settings.service import Settings

log = logging.getLogger(__name__)

LONGEST_PAUSE = 2.0
REPEAT_SECONDS = 30.0


class Worker:
    """One worker. `run` it on any thread, and `stop` it from another or from a signal handler."""

    def __init__(self, settings: Settings) -> None:
        if settings.labels.describes_records and not settings.topics.labels:
            raise UserError(
                "labels.id, label, time and value describe topics.labels, which is not set"
            )
        self.settings, self.output = settings, settings.output
        self.engine = Engine(settings.engine, forward=settings.topics.labels is not None)
        self.lock = threading.RLock()
        """Held by whoever uses the engine: the loop, or the HTTP thread between two batches."""
        self.monitor = Monitor(self.engine, self.lock)
        self._formats = Formats(settings)
        self._identity, self._retries = Identity(settings.kafka.group), Retries()
        self._progress_log = ProgressLog(self.monitor)
        self._stopping = False
        self._cluster: Cluster | None = None
        self._member: Member | None = None
        self._said: dict[str, float] = {}

    def stop(self) -> None:
        """Have `run` commit, write checkpoints, leave the group and return."""
        self._stopping = True

    def run(self) -> None:
        """Raises UserError if going on would lose something, or could never succeed."""
        log.info("Loading the model's kernels. The first run compiles them, which takes a minute")
        warm_up(self.engine)
        pause = 0.0
        try:
            while not self._stopping:
                started = time.monotonic()
                try:
                    self._serve()
                except (Interrupted, TryLater) as interruption:
                    steady = time.monotonic() - started > REPEAT_SECONDS
                    pause = 0.05 if steady else min(2 * pause + 0.05, LONGEST_PAUSE)
                    self._retries.failed(interruption)
                    self.monitor.stall = self._retries.stall
                    self._back_off(
                        interruption, 0 if isinstance(interruption, Unprocessable) else pause
                    )
        finally:
            self.monitor.beat(False)
            self._formats.trial.close()
            if self._member:
                self._member.close()
            if self._cluster:
                self._cluster.close()
        log.info("Stopped")

    def _serve(self) -> None:
        """Run one loop. Group membership outlasts its failure, so that no partition has to move."""
        settings = self.settings
        self._formats.prepare()
        cluster = self._cluster = self._cluster or connect(settings.kafka)
        layout = prepare_topics(cluster, settings.topics)
        member = self._member = self._member or cluster.member(settings.topics.input)
        identity = self._identity.take(cluster, layout)
        limits = layout.limits.items()
        halved = {
            topic: max(size >> self._retries.halvings, min(size, LEAST_SIZE_LIMIT))
            for topic, size in limits
        }
        layout = replace(layout, limits=halved)
        loop = Loop(
            settings,
            cluster,
            layout,
            member,
            self.engine,
            self.lock,
            self.monitor,
            self._progress_log,
            identity,
            self._formats,
            self._retries,
        )
        with closing(loop):
            try:
                loop.run(lambda: self._stopping)
            except Interrupted, TryLater:
                self.monitor.aborted()
                raise
            finally:
                self._identity.used = self._retries.has_written = loop.has_written

    def _back_off(self, interruption: Exception, seconds: float) -> None:
        if self._stopping:
            return
        gc.collect()  # Clients that failed before keep their threads until they are collected.
        now, cause = time.monotonic(), str(interruption)
        self._said = {said: at for said, at in self._said.items() if now - at < REPEAT_SECONDS}
        if cause not in self._said:
            self._said[cause] = now
            if isinstance(interruption, Unprocessable):
                log.error("Going on from the last commit, record by record: %.500s", cause)
            else:
                awaited = "Kafka" if isinstance(interruption, Interrupted) else "the schemas"
                log.warning("Waiting for %s, to go on from the last commit: %s", awaited, cause)
        while time.monotonic() < now + seconds and not self._stopping:
            self.monitor.beat(False)
            time.sleep(0.05)
        if self._member and (isinstance(interruption, JoinTimeout) or not _answers(self._member)):
            self._member.close()
            self._member = None


def _answers(member: Member) -> bool:
    try:
        member.poll()
    except Interrupted:
        return False
    return True
