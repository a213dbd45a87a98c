"""docs/fraud.md, followed to its end: a backtest, a backlog and an import flag alike."""

import json
import shlex
import time
from pathlib import Path

import pytest

from consumers.admin.status import read_status
from consumers.worker import time_order
from tests.service.manual import blocks, example
from tests.service.payments import card_history
from tests.service.support import events

COUNT, PAST = 24_000, 16_000
KEPT = {"retention.ms": "-1"}
PAYMENTS, CHARGEBACKS = card_history(COUNT)
TODAY = PAYMENTS[PAST][0]


def flagged(predictions):
    said = [each["prediction"] for each in predictions if each["prediction"]]
    assert max(said[at : at + 400].count("fraud") for at in range(0, len(said), 100)) < 40
    return said.count("fraud") / len(said)


def write(name, timed):
    Path(name).write_text("".join(json.dumps(record) + "\n" for _, record in timed))


def send(group, topic, timed):
    """The records are stamped now, so only their own times tell their order."""
    keyed = ({"key": r.get("card_id", str(at)), "value": json.dumps(r)} for at, r in timed)
    group.topics.send(topic, keyed)


@pytest.fixture(params=["plain", "adaptive"])
def group(request, new_group, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SILENT_SECONDS", "PATIENCE_SECONDS"):  # A busy machine must not change the order.
        monkeypatch.setattr(time_order, name, 60)
    tables = example("fraud.md", "1. Describe")
    tables["model"]["kind"] = request.param
    del tables["topics"]
    group = new_group(partitions=None, worker={"idle_after": "1s"}, **tables)
    group.labels = group.service.settings["topics"]["labels"] = group.topics.create(None, 2, KEPT)
    group.topics.create(group.input, 3, KEPT)
    return group


def backtest(group):
    """The share that a replay of the whole history flags."""
    write("all.jsonl", PAYMENTS), write("all-labels.jsonl", CHARGEBACKS)
    group.command("replay", "all.jsonl", "--labels", "all-labels.jsonl", "--predictions", "p.jsonl")
    return flagged(map(json.loads, Path("p.jsonl").read_text().splitlines()))


def assert_learned_all_that_is_due(group, running):
    running.until(lambda: len(group.predictions()) and group.caught_up())
    due = [at for at, _ in PAYMENTS if at < time.time() - 30 * 86_400]
    running.until(lambda: sum(group.counts().values()) >= len(due))
    charged = {int(record["payment"]["reference"][1:]) for _, record in CHARGEBACKS}
    counts = group.counts()
    assert counts["fraud"] == len({n for n in charged if n < sum(counts.values())})
    assert group.rejected() == []


def test_a_backlog_flags_as_the_backtest_does(group):
    write("payments.jsonl", PAYMENTS), write("chargebacks.jsonl", CHARGEBACKS)
    for line in blocks("fraud.md", "sh", "Or start")[0].splitlines():
        group.command(*shlex.split(line)[1:])
    with group.worker() as running:
        running.until(lambda: running.total("learned"))
        assert_learned_all_that_is_due(group, running)
    predictions = sorted(group.predictions(), key=lambda each: int(each["id"][1:]))
    assert sum(each["prediction"] is None for each in predictions) < 0.4 * COUNT
    assert 1 / 1.5 < flagged(predictions) / backtest(group) < 1.5


@pytest.mark.parametrize("source", ["files", "topics"])
def test_a_service_goes_on_from_a_backtest(group, source, capsys):
    past = PAYMENTS[:PAST], [each for each in CHARGEBACKS if each[0] < TODAY]
    [replay], [import_, _], _ = (block.splitlines() for block in blocks("fraud.md", "sh"))
    if source == "files":
        write("payments.jsonl", past[0]), write("chargebacks.jsonl", past[1])
    else:
        send(group, group.input, past[0]), send(group, group.labels, past[1])
        replay = replay.replace(
            "payments.jsonl --labels chargebacks.jsonl", f"--topic {group.input}"
        )
    for line in (replay, import_):
        group.command(*shlex.split(line)[1:])
    assert "waiting events go on waiting" in capsys.readouterr().out
    (
        send(group, group.input, PAYMENTS[PAST:]),
        send(group, group.labels, CHARGEBACKS[len(past[1]) :]),
    )
    with group.worker() as running:
        assert_learned_all_that_is_due(group, running)
    assert sum(each["prediction"] is not None for each in group.predictions()) == COUNT - PAST
    assert 1 / 1.5 < flagged(group.predictions()) / backtest(group) < 1.5


def test_status_says_why_a_cold_start_abstains(new_group):
    group = new_group(labels={"default": "ok", "wait": "30d"})
    group.send([*events(200, label=False), {"id": "e1", "label": "fraud"}])
    group.drain()
    assert {each["prediction"] for each in group.predictions()} == {None}
    assert "labels.wait (30d)" in read_status(group.settings()).headline()


@pytest.mark.parametrize(("replayed", "kept"), [("topic", True), ("file", False)])
def test_without_a_topic_of_labels_events_go_to_their_partitions(
    new_group, replayed, kept, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("consumers.state.commit.PAGE_BYTES", 1000)
    group, saved = new_group(partitions=3), tmp_path / "saved.model"
    rows = [*events(20), *events(900, 20, label=False)]
    write(tmp_path / "rows.jsonl", [(0, row | {"t": n}) for n, row in enumerate(rows)])
    group.send(rows if kept else [])
    source = ["--topic", group.input] if kept else [tmp_path / "rows.jsonl", "--time", "t"]
    group.command("replay", *source, "--save", saved)
    group.command("model", "import", saved)
    assert ("are left out" in capsys.readouterr().out) != kept
    group.send([{"id": each["id"], "label": each["label"]} for each in events(900, 20)])
    group.drain()
    group.assert_learned(events(920 if kept else 20))
    assert group.predictions() == []
    group.command("model", "import", saved)
    assert "keeps its own position" in capsys.readouterr().out
