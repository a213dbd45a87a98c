import http.client
import json
import threading
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from consumers.http.server import serve
from consumers.metrics import monitor
from stream_nb.engine.engine import Engine
from stream_nb.engine.records.outcome import Source
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.output import OutputSettings


def labelled(count, seed=0, shift=0.0):
    """Two classes that a number tells apart nine times in ten."""
    random = np.random.default_rng(seed)
    truth = random.integers(2, size=count)
    values = random.normal(2.5 * truth + shift)
    return [{"x": x, "label": "ab"[y]} for x, y in zip(values.tolist(), truth, strict=True)]


class Watched:
    """An engine and its served monitor, driven as a worker would drive them."""

    def __init__(self, stack, http, settings):
        self.engine = Engine(settings)
        self.output = OutputSettings()
        self.lock = threading.RLock()
        self.monitor = monitor.Monitor(self.engine, self.lock)
        self.url = stack.enter_context(serve(self, http))

    def process(self, events, shard="0", age=0.0):
        if shard not in self.monitor.owned:
            self.engine.shard(shard)
            self.monitor.assigned(shard)
        records = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
        times = np.full(len(records), int(1000 * (time.time() - age)))
        source = Source("events", int(shard), np.arange(len(records)), times)
        with self.lock:
            outcome = self.engine.process(shard, self.engine.decoder.decode(records), source)
        self.monitor.processed(shard, outcome, times)
        return outcome

    def commit(self, events, shard="0", age=0.0):
        outcome = self.process(events, shard, age)
        self.monitor.committed([shard], 0.02)
        self.monitor.beat(True)
        return outcome

    def ask(self, path, body=None, **headers):
        """The status and the body. Underscores in headers' names stand for hyphens."""
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            text = response.read().decode()
        connection.close()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(text) if is_json else text

    def series(self, name, *by, **labels):
        """The values of a metric's series that have these labels, keyed by the labels `by`."""
        found = {}
        for family in text_string_to_metric_families(self.ask("/metrics")[1]):
            for sample in family.samples:
                if sample.name == f"stream_nb_{name}" and labels.items() <= sample.labels.items():
                    key = tuple(sample.labels[label] for label in by)
                    assert key not in found
                    found[key] = sample.value
        return {key[0] if len(by) == 1 else key: value for key, value in found.items()}

    def value(self, name, **labels):
        return self.series(name, **labels).get(())


@pytest.fixture
def watch(monkeypatch):
    """Makes a `Watched`, whose commits show at once. Takes `http`, and the engine's settings."""
    monkeypatch.setattr(monitor, "PUBLISH_SECONDS", 0)
    with ExitStack() as stack:
        yield lambda http=None, **settings: Watched(
            stack, HttpSettings(port=0, **http or {}), EngineSettings(**settings)
        )
