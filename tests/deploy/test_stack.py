"""Real Prometheus scrapes two real workers on Apache Kafka, all set up as compose.yaml says."""

import json
import math
import re
from contextlib import ExitStack
from itertools import islice

import pytest

from consumers.demo import sample
from tests.broker.cluster import HOST
from tests.broker.service import ROOT
from tests.deploy.stack import Stack, get, program, run
from tests.deploy.test_files import DASHBOARD, dashboard_queries

PREDICTED = 'sum(stream_nb_events_total{outcome="predicted"})'


@pytest.fixture
def stack(tmp_path):
    program("prometheus")
    with ExitStack() as cleanup:
        yield Stack(tmp_path, cleanup)


def eventful():
    """A drift in the labels and in a feature, then late labels and a bad record."""
    for number, value in enumerate(islice(sample.events(swap_at=9000), 18_000)):
        event = json.loads(value)
        event["hue-mean"] += 10 * (number >= 15_000)
        yield {"key": str(number), "value": json.dumps(event)}
    for number in range(20):
        yield {"key": f"late{number}", "value": f'{{"id": "late{number}", "hue-mean": 1}}'}
    for number in range(10):
        yield {"key": f"late{number}", "value": f'{{"id": "late{number}", "label": "sky"}}'}
    yield b"not JSON"


def filled(expression):
    return expression.replace("$job", "stream-nb").replace("$__rate_interval", "5m")


def test_the_dashboard_tells_the_truth_through_rebalances(stack):
    stack.start_kafka()
    assert not stack.is_healthy(0)
    stack.start_worker(0)
    stack.start_prometheus()
    stack.wait(lambda: stack.query("stream_nb_ready") == [1])
    assert stack.is_healthy(0)
    assert stack.query("stream_nb_accuracy") == []

    stack.start_producer()
    stack.start_worker(1)
    stack.wait(lambda: stack.query("stream_nb_partitions") == [3, 3])
    stack.wait(lambda: len(stack.query("sum by (instance) (stream_nb_predictions_total)")) == 2)
    stack.topics.send("events", eventful())
    stack.wait(lambda: stack.query('sum(stream_nb_events_total{outcome="joined"})') == [10])
    stack.stop("producer")
    stack.wait(lambda: stack.query(PREDICTED) == [sum(stack.topics.ends("events").values()) - 11])

    for title, expression in dashboard_queries():
        values = stack.query(filled(expression))
        assert values and not any(map(math.isnan, values)), (title, expression)
    [jobs] = (v["query"] for v in DASHBOARD["templating"]["list"] if v["name"] == "job")
    metric, label = re.fullmatch(r"label_values\((.*), (.*)\)", jobs).groups()
    assert stack.prometheus(f"label/{label}/values", **{"match[]": metric}) == ["stream-nb"]
    [group] = stack.prometheus("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    for metric in set(re.findall(r"(?<![:\w])stream_nb_\w+", str(group["rules"]))):
        assert stack.query(metric), metric
    for port in stack.worker_ports:
        run(program("promtool"), "check", "metrics", input=get(f"http://{HOST}:{port}/metrics"))

    published = [json.loads(record.value()) for record in stack.topics.read("predictions")]
    truth = {f"late{number}": "sky" for number in range(10)}
    pairs = [(each["prediction"], each.get("label") or truth.get(each["id"])) for each in published]
    right = [guess == label for guess, label in pairs if guess and label]
    accuracy = [pytest.approx(sum(right) / len(right), abs=1e-12)]
    [documented] = re.findall(
        "```promql(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.DOTALL
    )
    panel = filled(dict(dashboard_queries())["Accuracy"])

    def check_totals():
        assert stack.query(PREDICTED) == [len(published)]
        assert stack.query(panel) == stack.query(documented) == accuracy
        assert stack.query("sum(stream_nb_confusion_events)") == [len(right)]
        assert stack.query("sum(stream_nb_waiting_events)") == [10]
        stack.wait(lambda: stack.query('avg(stream_nb_accuracy{role="champion"})') == accuracy)

    check_totals()
    assert stack.stop("worker-0") == 0
    stack.wait(lambda: stack.query("stream_nb_partitions") == [6])
    check_totals()
    stack.wait(lambda: stack.query('ALERTS{alertname="StreamNbWorkerDown"}'))
