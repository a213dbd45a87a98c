"""docs/derived.md: the service's windows are a backtest's, through restarts and handovers."""

import json
import random
import shlex
from pathlib import Path

import pytest

from consumers.admin.sample import try_input
from consumers.kafka import connect
from tests.service.manual import blocks, example
from tests.service.payments import card_history
from tests.service.support import headers, records

DERIVED = {
    "n": {"of": "count", "by": "card", "over": "1h"},
    "spent": {"of": "sum", "field": "x", "by": "card", "over": "2h"},
}
TABLES = {"events": {"time": "t", "ignore": ["card"]}, "derived": DERIVED}
EVENTS = [
    {"id": n, "t": 30 * n, "card": f"c{draw.randrange(25)}", "x": draw.random(), "label": n % 2}
    for draw in [random.Random(0)]
    for n in range(900)
]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def send(group, events):
    group.topics.send(group.input, records(events, key="card"))


def window(event, hours, events=EVENTS):
    same = (each for each in events if each["card"] == event["card"])
    return [each["x"] for each in same if 0 <= event["t"] - each["t"] < 3600 * hours]


def assert_learned_the_right_windows(group):
    for label, stored in group.classes().items():
        own = [event for event in EVENTS if event["label"] == int(label)]
        counts, sums = [len(window(e, 1)) for e in own], [sum(window(e, 2)) for e in own]
        found = [stored["features"][name]["mean"] * stored["count"] for name in DERIVED]
        assert found == pytest.approx([sum(counts), sum(sums)], rel=1e-9)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_windows_outlast_restarts_and_moves_between_workers(new_group):
    group = new_group(partitions=3, **TABLES)
    send(group, EVENTS[:300])
    group.drain()
    with group.worker() as first:
        send(group, EVENTS[300:500])
        first.until(group.caught_up)
        with group.worker() as second:
            second.until(lambda: second.worker.monitor.owned)
            send(group, EVENTS[500:700])
            second.until(group.caught_up)
        send(group, EVENTS[700:])
        group.send([EVENTS[0]])
        first.until(group.caught_up)
    assert_learned_the_right_windows(group)
    [letter] = group.rejected()
    assert "only if that is the record's key" in headers(letter)["stream-nb-message"]
    findings = try_input(settings := group.settings(), connect(settings.kafka))
    assert sum("record's key" in finding.message for finding in findings) == 1


@pytest.mark.parametrize("source", ["file", "topic"])
def test_a_backtest_hands_its_windows_to_each_partition(new_group, source, capsys):
    group = new_group(partitions=3, **TABLES)
    write("past.jsonl", EVENTS[:600])
    send(group, EVENTS[:600] if source == "topic" else [])
    past = ["--topic", group.input] if source == "topic" else ["past.jsonl"]
    group.command("replay", *past, "--save", "saved.model")
    with pytest.raises(ValueError, match=r'needs n = \{ of = "count", by = "card", over = "1h" \}'):
        group.command("model", "import", "saved.model", derived={"n": {"of": "hour"}})
    group.command("model", "import", "saved.model")
    assert "windows of [derived] go on" in capsys.readouterr().out
    send(group, EVENTS[600:])
    group.drain()
    assert_learned_the_right_windows(group)


def test_the_manuals_payments(new_group, capsys):
    group = new_group(**example("derived.md", "Derived features"))
    group.service.settings["topics"]["labels"] = group.topics.create(None, 1)
    payments, chargebacks = card_history(40_000)
    write("payments.jsonl", (record for _, record in payments))
    write("chargebacks.jsonl", (record for _, record in chargebacks))
    replay, import_ = (shlex.split(line)[1:] for line in blocks("derived.md", "sh")[0].splitlines())
    after_cold_start = "--score-from", payments[15_000][1]["at"]
    capsys.readouterr()
    group.command(*replay, *after_cold_start, "--compare", "ignore=[recent,hour]", "--json")
    derived, without = json.loads(capsys.readouterr().out)["models"].values()
    assert derived["average_precision"] > 0.75 > 0.5 > without["average_precision"]
    group.command(*import_)
    assert "windows of [derived] go on" in capsys.readouterr().out
