"""What a worker's HTTP port tells of its windows."""

import pytest

from stream_nb.engine.task.deriver import Partitions
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings

DERIVED = {"n": {"of": "count", "by": "card", "over": "1h"}}


@pytest.fixture
def worker(watch):
    events = EventSettings(time="t", ignore=["card"], derived=DERIVED)
    worker = watch(events=events, models={"default": ModelSettings(explain=1)})
    worker.engine.deriver.serve(Partitions(1, 1))
    cards = ["busy" if n % 2 else n for n in range(200)]
    worker.commit([{"t": 300 * n, "card": c, "label": c == "busy"} for n, c in enumerate(cards)])
    return worker


def test_predict_answers_from_the_windows_and_leaves_them_alone(worker):
    asked = [{"t": 60_000, "card": "busy"}, *[{"t": 60_000, "card": "new"}] * 9, {"t": 60_000}]
    _, (busy, *new, keyless) = worker.ask("/predict", asked)
    assert (busy["prediction"], list(busy["explanation"]["contributions"])) == ("true", ["n"])
    assert {answer["prediction"] for answer in new} == {"false"}
    assert (busy.get("missing"), keyless["missing"]) == (None, ["n"])
    assert worker.ask("/predict", asked)[1] == [busy, *new, keyless]


def test_events_that_come_too_late_for_their_windows_are_counted(worker):
    worker.commit([{"t": 0, "card": "busy"}, {"t": 60_000, "card": "busy"}])
    assert worker.value("events_total", outcome="too_late_for_windows") == 1
