"""Three workers on six partitions, kept up to strength and verified after each round of faults."""

import random
import time
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaException

from consumers.kafka import Interrupted
from tests.broker.topics import PATIENCE, wait_for
from tests.faults.feed import WAIT_SECONDS, Feed
from tests.faults.launcher import ForkingService
from tests.faults.reference import CARD, DERIVED, TENANT
from tests.faults.verifier import gather, violations

PARTITIONS, LABEL_PARTITIONS, WORKERS = 6, 4, 3
EAGER_COMPACTION = {
    "segment.ms": 5000,
    "min.compaction.lag.ms": 0,
    "min.cleanable.dirty.ratio": 0.01,
}
KEPT = {"retention.ms": "-1"}  # The feed's records look a year old.


def short_timeouts(client, slowness=1):
    return {"client": client, "session_timeout": 2 * slowness, "transaction_timeout": 3 * slowness}


class Campaign(ForkingService):
    """With `labels_topic`, late labels come on a topic of their own, under other keys.

    With `tenants` there is a model for each, and with `windows` there are derived features.
    `slowness` stretches the workers' timers, for a machine that has much else to do.
    """

    def __init__(
        self, topics, folder, client, labels_topic, seed, slowness=1, tenants=False, windows=False
    ):
        labels = {"labels": topics.create(None, LABEL_PARTITIONS, KEPT)} if labels_topic else {}
        super().__init__(
            topics,
            folder,
            partitions=None,
            kafka=short_timeouts(client, slowness),
            topics=labels | {"config": dict.fromkeys(["state", "waiting"], EAGER_COMPACTION)},
            model={"per": TENANT} if tenants else {},
            events={"ignore": [CARD]} if windows else {},
            derived=DERIVED if windows else {},
            labels={"wait": f"{WAIT_SECONDS}s", "default": "unmarked"},
            # The feed's times alone must end waits, so no partition ever counts as idle.
            worker={"checkpoint_interval": 2 * slowness, "idle_after": 86_400},
        )
        topics.create(self.input, PARTITIONS, KEPT)
        self.sources = {self.input: PARTITIONS} | dict.fromkeys(labels.values(), LABEL_PARTITIONS)
        self.feed = Feed(topics, self.sources, seed, tenants, windows)
        self.random = random.Random(seed)
        self._pause = 0.2 * slowness
        self.crew = []
        """The workers that should be running."""

    def hire(self):
        self.crew.append(self.start())
        return self.crew[-1]

    def dismiss(self, worker=None):
        """Take a worker, by default any, off the crew: its end is no longer a surprise."""
        worker = worker or self.random.choice(self.crew)
        self.crew.remove(worker)
        return worker

    def set_trap(self, step, action):
        for old in self.folder.glob("sprung-*"):  # A new worker may have an old process's id.
            old.unlink()
        (self.folder / "trap").write_text(f"{step} {action}")

    def trapped(self):
        """Wait for the trap to spring. Returns its worker, and the file that holds it."""

        def sprung():
            files = ((w, self.folder / f"sprung-{w.process.pid}") for w in self.crew)
            return next(((worker, file) for worker, file in files if file.exists()), None)

        return wait_for(sprung, what="a worker to reach the trap", every=0.02)

    def until(self, condition, what):
        """Wait for a condition, through any outage, while none of the crew ends."""

        def check():
            for worker in self.crew:
                assert worker.alive, f"{worker.log} ended by itself:\n{worker.output()[-3000:]}"
            with suppress(KafkaException, Interrupted, TimeoutError):
                return condition()

        return wait_for(check, what=f"{what} (see {self.folder})", every=self._pause)

    def await_crew(self):
        self.until(
            lambda: self.is_shared_by(self.crew, self.sources[self.input]),
            "the crew to share the work",
        )

    def await_progress(self):
        """Wait until every partition has committed what has been sent so far."""
        for topic in self.sources:
            ends = self.until(partial(self.topics.ends, topic), f"the leaders of {topic}")

            def reached(topic=topic, ends=ends):
                done = self.topics.committed(self.group, topic)
                return all(done.get(number, 0) >= end for number, end in ends.items())

            self.until(reached, f"the workers to catch up with {topic}")

    def muster(self):
        while len(self.crew) < WORKERS:
            self.hire()
        self.await_crew()

    def verify(self):
        """End the stream's open stories, and return the evidence once it shows no breach.

        Forwarded labels and expiry lag the offsets, so what is missing is given time to come.
        """
        self.feed.conclude()
        self.await_progress()
        deadline = time.monotonic() + PATIENCE
        time.sleep(len(self.sources))  # Sooner, the first look would mostly be wasted.
        while found := violations(evidence := self.until(lambda: gather(self), "the evidence")):
            assert time.monotonic() < deadline, "\n".join([*found, f"See {self.folder}"])
            time.sleep(1)
        return evidence

    def compacted(self):
        """How many partitions of the state topic have lost their first record to compaction."""
        records = self.topics.read(self.state)
        return len({r.partition() for r in records}) - sum(r.offset() == 0 for r in records)

    def finish(self):
        """Stop the workers, and verify what can no longer change."""
        for worker in self.crew:
            worker.process.terminate()
        assert [worker.wait() for worker in self.crew] == [0] * len(self.crew)
        self.crew = []
        evidence = self.until(lambda: gather(self), "the evidence")
        assert violations(evidence) == []
        for worker in self.workers:
            assert "Traceback" not in worker.output(), worker.log
        return evidence
