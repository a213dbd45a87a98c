"""Workers on threads of the test's own process, which start far sooner than processes do."""

import json
import random
import threading

import numpy as np
import pytest
from confluent_kafka.admin import NewPartitions

from consumers.admin.stored import export_models
from consumers.worker import Worker
from stream_nb import OnlineNaiveBayes
from stream_nb.cli.main import app
from stream_nb.model.summary import summarize
from stream_nb.settings.loading import load_settings
from tests.broker.topics import PATIENCE, wait_for


def events(count, start=0, label=True):
    """Seeded events with two numbers and a category, keyed by id."""
    for number in range(start, start + count):
        draw = random.Random(number)
        truth = draw.choice("ab")
        event = {
            "id": f"e{number}",
            "x": draw.gauss(truth == "a", 1),
            "y": draw.gauss(100, 5),
            "tag": draw.choice([truth, "other"]),
        }
        yield event | {"label": truth} if label else event


def records(dicts, key="id", **fields):
    return [{"key": str(d[key]), "value": json.dumps(d).encode(), **fields} for d in dicts]


def headers(record):
    return {name: value.decode() for name, value in record.headers() or ()}


def one_pass(dicts):
    """The library's model of these labelled events."""
    model = OnlineNaiveBayes()
    for event in dicts:
        features = {name: value for name, value in event.items() if name not in ("id", "label")}
        model.learn_one(features, event["label"])
    return model


class Running(threading.Thread):
    """One worker. As a context manager it stops cleanly, or raises what ended it."""

    def __init__(self, settings):
        super().__init__(daemon=True)
        self.worker, self.error = Worker(settings), None
        self.start()

    def run(self):
        try:
            self.worker.run()
        except Exception as error:
            self.error = error

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.worker.stop()
        if error := self.end():
            raise error

    def end(self):
        """Wait for the worker to end, and return its error."""
        self.join(PATIENCE)
        assert not self.is_alive(), "the worker is still running"
        return self.error

    def until(self, condition):
        wait_for(lambda: self.error or condition(), every=0.02)
        if self.error:
            raise self.error
        return self

    def total(self, count):
        """One of the committed counts, such as "learned", as this worker sees all shards."""
        snapshots = self.worker.monitor.snapshots.values()
        return sum(snapshot.counts.get(count, 0) for snapshot in snapshots)


class Group:
    """A `Service` whose workers and commands run in this process."""

    def __init__(self, service):
        self.service, self.topics = service, service.topics
        self.running = []

    def __getattr__(self, name):
        return getattr(self.service, name)

    def settings(self, **tables):
        return load_settings(self.service.config(**tables))

    def worker(self, **tables):
        self.running.append(Running(self.settings(**tables)))
        return self.running[-1]

    def send(self, dicts, **fields):
        self.topics.send(self.input, records(dicts, **fields))

    def grow(self, topic, partitions):
        self.topics.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for(lambda: len(self.topics.ends(topic)) == partitions)

    def caught_up(self):
        ends = self.topics.ends(self.input)
        return self.topics.committed(self.group, self.input) == ends

    def drain(self, **tables):
        """Run a worker until the input is committed."""
        with self.worker(**tables) as running:
            running.until(lambda: running.worker.monitor.ready and self.caught_up())
        return running

    def refusal(self, **tables):
        """The message with which a worker stops by itself."""
        error = self.worker(**tables).end()
        assert isinstance(error, ValueError), error
        return str(error)

    def command(self, *words, **tables):
        """Run a `stream-nb` command."""
        app([*map(str, words), "--config", str(self.config(**tables))], exit_on_error=False)

    def obey(self, message, **tables):
        """Run the command with which a message ends."""
        self.command(*message.rpartition("run: stream-nb ")[2].split(), **tables)

    def classes(self, name=None, **tables):
        """What the stored model knows of each class."""
        learner = export_models(self.settings(**tables)).choose(name).learner()
        return summarize(learner.statistics).to_dict()["classes"]

    def counts(self, name=None, **tables):
        return {label: of["count"] for label, of in self.classes(name, **tables).items()}

    def assert_learned(self, dicts, **tables):
        """The stored model has learned just these events, as NumPy describes them."""
        dicts, classes = list(dicts), self.classes(**tables)
        assert classes.keys() == {event["label"] for event in dicts}
        for label, stored in classes.items():
            values = [event["x"] for event in dicts if event["label"] == label]
            x = stored["features"]["x"]
            expected = len(values), np.mean(values), np.var(values)
            assert (stored["count"], x["mean"], x["variance"]) == pytest.approx(expected, rel=1e-9)

    def rejected(self, at_least=0):
        return self.topics.read(self.dead_letters, at_least)

    def predictions(self, at_least=0):
        return [json.loads(record.value()) for record in self.topics.read(self.output, at_least)]

    def close(self):
        for running in self.running:
            running.worker.stop()
        for running in self.running:
            running.end()
