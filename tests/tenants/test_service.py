"""Tenants on Apache Kafka."""

import json
import shlex

import pytest

from consumers.admin.status import read_status
from consumers.admin.stored import export_models
from stream_nb import EventSettings, OnlineNaiveBayes, load
from stream_nb.cli.main import app
from tests.service.manual import blocks, example
from tests.service.support import headers, records
from tests.tenants.streams import ERRATIC, help_desk, write

TICKETS = list(help_desk(900))
TABLES = example("tenants.md", "Route tickets")


def assert_learned(path, tickets):
    expected = OnlineNaiveBayes(per="customer", text="text", events=EventSettings(label="queue"))
    expected.fit(tickets, [each["queue"] for each in tickets])
    assert (found := load(path)).n_learned == len(tickets)
    assert found.predict_proba(tickets) == pytest.approx(expected.predict_proba(tickets), abs=1e-9)


def test_two_workers_with_late_labels_a_restart_and_a_move(new_group, run, topics):
    labels = topics.create(None, 2)
    group = new_group(
        partitions=2, topics={"labels": labels}, labels={"tenant": "account"}, **TABLES
    )

    def send(tickets):
        group.send({k: v for k, v in each.items() if k != "queue"} for each in tickets)

    def label(tickets):
        late = [{"id": t["id"], "account": t["customer"], "queue": t["queue"]} for t in tickets]
        topics.send(labels, records(late))

    def has_learned(count):
        return lambda: read_status(group.settings()).models[0].learned == count

    with group.worker() as first, group.worker() as second:
        first.until(lambda: first.worker.monitor.owned and second.worker.monitor.owned)
        send(TICKETS[:600])
        label(TICKETS[:300])
        first.until(has_learned(300)).until(group.caught_up)
    label(TICKETS[300:600])
    with group.worker() as third:
        third.until(has_learned(600))
        send(TICKETS[600:])
        group.send([{"id": 1, "text": "whose is this"}])
        third.until(group.caught_up)
        label(TICKETS[600:])
        third.until(has_learned(900))
    assert sorted((p["tenant"], p["id"]) for p in group.predictions()) == sorted(
        (each["customer"], each["id"]) for each in TICKETS
    )
    [letter] = group.rejected()
    assert "no tenant in 'customer'" in headers(letter)["stream-nb-message"]

    _, status = run(group, "status", "--json")
    assert status["tenants"]["default"]["count"] == 12
    assert not {"nothing_learned", "one_class"} & {each["name"] for each in status["concerns"]}
    assert sum(each["learned"] for each in status["partitions"]) == 900
    assert "has learned 900 events of 12 tenants" in run(group, "check")[1]
    assert "900 events of 12 tenants" in run(group, "model", "export", "moved.nb")[1]
    assert_learned("moved.nb", TICKETS)

    other, more = new_group(partitions=2, **TABLES), list(help_desk(100, 14, seed=1))
    other.command("model", "import", "moved.nb")
    other.send(more, key="customer")
    other.drain()
    export_models(other.settings()).save("both.nb")
    assert_learned("both.nb", TICKETS + more)
    other.command("model", "reset")
    assert read_status(other.settings()).tenants["default"].count == 0


def test_a_backtest_hands_over_and_a_tenant_past_the_limit_is_resent(new_group, topics, tmp_path):
    folder, labels = tmp_path / "exports", topics.create(None, 1)
    tables = TABLES | {"topics": {"labels": labels}, "labels": {"wait": "36500d"}}
    group, bare = new_group(**tables), [each | {"queue": None, "at": 1} for each in TICKETS[:200]]
    write("past.jsonl", [each | {"at": 1} for each in TICKETS[200:]] + bare)
    group.service.settings["events"] = TABLES["events"] | {"time": "at"}
    group.command("replay", "past.jsonl", "--save", "past.nb")
    group.command("model", "import", "past.nb")
    group.send([newcomer := TICKETS[0] | {"customer": "one too many"}])
    topics.send(labels, records({k: v for k, v in t.items() if k != "text"} for t in TICKETS[:200]))
    with group.worker(limits={"tenants": 12}) as running:
        running.until(lambda: running.total("joined") == 200).until(group.caught_up)
    [letter] = group.rejected()
    assert "'one too many' is past limits.tenants" in headers(letter)["stream-nb-message"]
    group.command("resend", "--yes")
    group.drain()
    with group.worker(export={"folder": str(folder), "interval": "1s"}) as running:
        running.until(lambda: list(folder.glob("[!.]*")))
    assert_learned(min(folder.glob("[!.]*")), [*TICKETS, newcomer])


def test_waiting_events_follow_each_change_of_champion(new_group):
    own = TABLES["model"] | {"name": "own"}
    shared = own | {"name": "shared", "per": "", "categorical": ["customer"]}
    tables = {"events": TABLES["events"] | {"time": "at"}, "labels": {"wait": "36500d"}}
    group = new_group(**tables)
    tickets = [each | {"id": n, "at": 1} for n, each in enumerate(TICKETS[:90])]
    labels = [{k: v for k, v in each.items() if k != "text"} for each in tickets]
    write("past.jsonl", tickets[:30] + [each | {"queue": None} for each in tickets[30:]])
    group.command("replay", "past.jsonl", "--save", "past.nb", model=shared, challengers=[own])
    group.command("model", "import", "past.nb", model=own, challengers=[shared])
    for start, (first, second) in {30: (own, shared), 50: (shared, own), 70: (own, shared)}.items():
        group.send(labels[start : start + 20])
        group.drain(model=first, challengers=[second])
        saved = export_models(group.settings(model=first, challengers=[second]))
        assert [model.learned for model in saved.models.values()] == [start + 20] * 2
    assert not group.rejected()
    assert not group.predictions()


def test_the_manuals_help_desk(new_group, capsys):
    write("tickets.jsonl", TICKETS)
    group, shown = new_group(**TABLES), []
    assert json.loads(blocks("tenants.md", "json")[0]).keys() == TICKETS[0].keys()
    lines = "".join(blocks("tenants.md", "sh")).splitlines()
    for line in [*lines, f"{lines[0]} --json"]:
        words = shlex.split(line, comments=True)[1:]
        if words == ["worker"]:
            group.send(TICKETS)
            group.drain()
        elif words[0] in ("replay", "inspect"):
            app(words, exit_on_error=False)
        else:
            group.command(*words)
        shown.append(capsys.readouterr().out)
    replayed, _, _, worst, acme, listed, learned, ticket, figures = shown
    assert all(f"\n{ERRATIC} " in text for text in (replayed, worst, listed))
    assert all("\nacme " in text and ERRATIC not in text for text in (acme, learned))
    assert "the most telling words" in learned
    assert (ticket.count("\n"), "acme" in ticket) == (1, True)
    own, shared = json.loads(figures)["models"].values()
    assert own["accuracy"] > 0.6 > 0.5 > shared["accuracy"]
