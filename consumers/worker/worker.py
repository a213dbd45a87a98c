"""A worker's life: warm up, connect, run the loop, and after any failure restore and go on."""

import gc
import logging
import threading
import time
import uuid
from contextlib import closing

from consumers.kafka import Cluster, Interrupted, Member, connect
from consumers.metrics.monitor import Monitor
from consumers.topics import prepare_topics
from consumers.worker.formats import Formats
from consumers.worker.loop import Loop
from consumers.worker.progress_log import ProgressLog
from stream_nb.engine import Engine
from stream_nb.errors import TryLater, UserError
from stream_nb.settings.service import Settings

log = logging.getLogger(__name__)

LONGEST_PAUSE = 2.0
REPEAT_SECONDS = 30.0


class Worker:
    """`run` it on any thread, and `stop` it from another or from a signal handler."""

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
        self._identity: str | None = None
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
        self.engine.warm_up()
        pause = 0.0
        try:
            while not self._stopping:
                started = time.monotonic()
                try:
                    self._serve()
                except (Interrupted, TryLater) as interruption:
                    steady = time.monotonic() - started > REPEAT_SECONDS
                    pause = 0.05 if steady else min(2 * pause + 0.05, LONGEST_PAUSE)
                    self._wait_out(interruption, pause)
        finally:
            self.monitor.beat(False)
            if self._member:
                self._member.close()
            if self._cluster:
                self._cluster.close()
        log.info("Stopped")

    def _serve(self) -> None:
        """The seat in the group outlasts a failure, so that no partition has to move."""
        settings = self.settings
        self._formats.prepare()
        cluster = self._cluster = self._cluster or connect(settings.kafka)
        layout = prepare_topics(cluster, settings.topics)
        member = self._member = self._member or cluster.member(settings.topics.input)
        identity = self._renew_identity(cluster)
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
        )
        with closing(loop):
            try:
                loop.run(lambda: self._stopping)
            except Interrupted:
                self.monitor.aborted()
                raise

    def _renew_identity(self, cluster: Cluster) -> str:
        """End what the last transactional id left open, and take a new one.

        Under the old one, a later commit would also commit what a broker had failed to abort.
        """
        if self._identity:
            cluster.writer(self._identity).close()
        self._identity = f"{self.settings.kafka.group}-{uuid.uuid4().hex}"
        return self._identity

    def _wait_out(self, interruption: Exception, seconds: float) -> None:
        if self._stopping:
            return
        gc.collect()  # Clients that failed before keep their threads until they are collected.
        now, cause = time.monotonic(), str(interruption)
        self._said = {said: at for said, at in self._said.items() if now - at < REPEAT_SECONDS}
        if cause not in self._said:
            self._said[cause] = now
            awaited = "Kafka" if isinstance(interruption, Interrupted) else "the schemas"
            log.warning("Waiting for %s, to go on from the last commit: %s", awaited, cause)
        while time.monotonic() < now + seconds and not self._stopping:
            self.monitor.beat(False)
            time.sleep(0.05)
        if self._member:
            try:
                self._member.poll()
            except Interrupted:
                self._member.close()
                self._member = None
