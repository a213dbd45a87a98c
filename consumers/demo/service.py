"""A real worker and its HTTP resources, on the broker that librdkafka can embed.

That broker speaks Kafka's protocol, but keeps little and fences nothing: it suits only a demo.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from confluent_kafka import Producer

from consumers.admin.workers import Workers
from consumers.http.server import serve
from consumers.kafka import KafkaSettings
from consumers.metrics.monitor import Monitor
from consumers.worker import Worker
from stream_nb.engine.warm_up import warm_up
from stream_nb.errors import UserError
from stream_nb.model.compiled import announcing
from stream_nb.settings.service import Settings

Say = Callable[[str], None]

START_SECONDS = 60


@dataclass(frozen=True)
class Demo:
    """A running service. Any other client of it can use `settings`, and `url` for HTTP."""

    settings: Settings
    url: str
    monitor: Monitor
    _work: Future[None]

    def workers(self) -> Workers:
        """The one worker, for the app. The embedded broker can't list a group's members."""
        return {} if self._work.done() else {"demo": list(map(int, self.monitor.snapshots))}

    def check(self) -> None:
        """Raise whatever has stopped the worker."""
        if self._work.done():
            self._work.result()


@contextmanager
def running(wanted: Settings, say: Say) -> Iterator[Demo]:
    """Start the service, telling `say` of each step, and stop it when the block ends."""
    with ExitStack() as stack:
        settings, http = stack.enter_context(_embedded(wanted)), wanted.http
        say("Loading the model")
        with announcing(say):
            worker = Worker(settings)
            warm_up(worker.engine)
        worker.monitor.beat(False)
        try:
            url = stack.enter_context(serve(worker, http))
        except UserError:  # The port is taken. Any other cause comes up again.
            url = stack.enter_context(serve(worker, replace(http, port=0)))
        settings.http = replace(http, port=int(url.rpartition(":")[2]))

        say("Starting a worker on the embedded Kafka broker")
        work = stack.enter_context(ThreadPoolExecutor(1, "worker")).submit(worker.run)
        stack.callback(worker.stop)
        demo, deadline = Demo(settings, url, worker.monitor, work), time.monotonic() + START_SECONDS
        while not worker.monitor.ready:
            demo.check()
            if time.monotonic() > deadline:
                raise UserError("the worker can't reach the embedded broker on 127.0.0.1")
            time.sleep(0.05)
        yield demo


@contextmanager
def _embedded(wanted: Settings) -> Iterator[Settings]:
    """The settings of a service on a new broker, which lives as long as the client that made it."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as host:
        [broker] = host.list_topics(timeout=START_SECONDS).brokers.values()
        settings = wanted.model_copy()
        # Its transaction markers have no checksum. A user's settings would refuse this option.
        settings.kafka = KafkaSettings.model_construct(
            bootstrap_servers=f"{broker.host}:{broker.port}", options={"check.crcs": False}
        )
        topics = settings.topics
        for topic in topics.input, topics.output, topics.dead_letters, topics.state, topics.waiting:
            host.list_topics(topic, START_SECONDS)  # It makes a topic only when a producer asks.
        yield settings
