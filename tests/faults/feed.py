"""A seeded stream of mixed events, late labels and bad records, and a thread that sends it.

Records carry made-up times, a second apart, so that which waits run out depends on the stream
alone and not on how long a fault lasts.
"""

import heapq
import itertools
import json
import random
import threading
import time
from contextlib import contextmanager

from confluent_kafka import Producer

from stream_nb.engine.clock import WINDOW
from tests.faults.reference import CARD, POISON, TENANT
from tests.faults.verifier import PROBE

WAIT_SECONDS = 600
CLASSES = ["ant", "bee", "cat", "dog"]
BAD = [b'{"id": "cut', b'{"label": "\xff"}', b"17", b'{"size": 1e200, "label": "ant"}', None]
SHOPS, CARDS = ["north", "south", "east"], 12
BURST = 40


class Feed:
    """`partitions` has the size of the input topic, and of the labels' if they have their own.

    With `tenants`, events name their shop. With `windows`, they have a card, which is their key.
    """

    def __init__(self, topics, partitions, seed, tenants, windows):
        self._partitions, self._tenants, self._windows = partitions, tenants, windows
        self._input, self._labels = next(iter(partitions)), list(partitions)[-1]
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._second = int(time.time()) - 365 * 86_400
        self._later = []
        self._failures = []
        self._producer = Producer(
            topics.client
            | {
                "enable.idempotence": True,
                "reconnect.backoff.max.ms": 500,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._failures.append(error),
            }
        )

    @contextmanager
    def flowing(self):
        stopped = threading.Event()

        def flow():
            pause = 0.1
            while not stopped.wait(pause):
                self.send(BURST)
                pause = min(1.5 * pause, 2)  # So that a slow machine is not given ever more work.

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def send(self, count):
        for _ in range(count):
            self._second += 1
            if self._later and self._later[0][0] <= self._second:
                self._produce(*heapq.heappop(self._later)[2:])
            else:
                self._begin_story(f"e{next(self._numbers)}")

    def poison(self):
        event = {"id": POISON, "size": 1, "label": "ant"} | self._shop() | self._card()
        self._produce(self._input, event.get(CARD, POISON), event)

    def knows(self, topic, partitions):
        """Whether keys are spread over so many partitions by now."""
        return len(self._producer.list_topics(topic, 10).topics[topic].partitions) == partitions

    def conclude(self):
        """Send what is outstanding, then records to each partition that end every wait."""
        while self._later:
            self._produce(*heapq.heappop(self._later)[2:])
        for _ in range(2 * WINDOW):
            self._second += WAIT_SECONDS // 17  # A larger step would be doubted.
            for topic, count in self._partitions.items():
                tick = json.dumps({"size": 0} | self._shop()) if topic == self._input else None
                for number in range(count):
                    stamp = self._second * 1000
                    self._producer.produce(topic, tick, partition=number, timestamp=stamp)
        if self._producer.flush(120) or self._failures:
            raise RuntimeError(f"the input was not delivered: {self._failures[:1]}")

    def _begin_story(self, id_):
        """Send an id's first record now, and plan the others."""
        draw = self._random
        truth, other = draw.sample(CLASSES, 2)
        shop = self._shop()
        features = {"id": id_} | shop | self._features(id_, CLASSES.index(truth))
        key, about = features.get(CARD, id_), {"id": id_} | (shop if draw.random() < 0.7 else {})
        event, label = (self._input, features), (self._labels, about | {"label": truth})
        stories = [
            (30, [(self._input, features | {"label": truth})]),
            (40, [event, label]),
            (8, [label, event]),
            (5, [event, label, (self._labels, about | {"label": other})]),
            (8, [event]),
            (3, [label]),
            (6, [(draw.choice([self._input, self._labels]), draw.choice(BAD))]),
        ]
        weights, records = zip(*stories, strict=True)
        [[(topic, value), *rest]] = draw.choices(records, weights)
        self._produce(topic, key, value)
        due = self._second
        for topic, value in rest:
            due += draw.randint(1, WAIT_SECONDS // 4)
            heapq.heappush(self._later, (due, next(self._numbers), topic, key, value))

    def _features(self, id_, truth):
        draw = self._random
        if draw.random() < 0.1:
            return {PROBE: " ".join([f"only{id_}"] * 20)}
        return {
            "size": draw.gauss(truth, 2),
            "far": 1e6 + draw.gauss(100 * truth, 500) if draw.random() < 0.8 else None,
            "colour": f"hue{draw.randrange(6) + truth}",
            "note": " ".join(f"w{draw.randrange(40) + 5 * truth}" for _ in range(6)),
        } | self._card()

    def _shop(self):
        return {TENANT: self._random.choice(SHOPS)} if self._tenants else {}

    def _card(self):
        return {CARD: f"c{self._random.randrange(CARDS)}"} if self._windows else {}

    def _produce(self, topic, key, value):
        value = json.dumps(value) if isinstance(value, dict) else value
        # Another team's topic has keys of its own.
        key = key if topic == self._input else f"case-{key}"
        self._producer.produce(topic, value, key, timestamp=self._second * 1000)
