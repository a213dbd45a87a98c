"""Labels that come after their events, on the input topic or on one of their own."""

import json
import time

import pytest

from consumers.admin.status import read_status
from consumers.worker import Worker
from stream_nb.errors import UserError
from stream_nb.settings.service import Settings
from tests.service.manual import example
from tests.service.support import events, headers, records

HOUR = 3_600_000
QUICK = {"worker": {"idle_after": "200ms"}}


def hours_ago(hours):
    return int(time.time() * 1000 - hours * HOUR)


def labels_of(dicts):
    return [{"id": event["id"], "label": event["label"]} for event in dicts]


def with_labels_topic(new_group, *arguments, partitions=3, **tables):
    group = new_group(*arguments, partitions=partitions, **tables)
    group.labels = group.topics.create(partitions=2, config={"retention.ms": "-1"})
    group.service.settings["topics"]["labels"] = group.labels
    return group


def test_a_label_is_scored_against_what_was_published_before_a_restart(new_group, client):
    group = new_group(client)
    group.send([*events(10), *events(200, 10, label=False)])
    group.drain()
    late = labels_of(events(200, 10))
    group.send([*late, {"id": "e10", "label": "second"}])
    group.drain()

    predictions = group.predictions()
    truth = [event["label"] for event in events(210)]
    hits = [p["prediction"] == label for p, label in zip(predictions, truth, strict=True)][1:]
    assert read_status(group.settings()).models[0].accuracy == sum(hits) / len(hits)
    assert {each["learned"] for each in predictions[10:]} == {10}
    group.assert_learned(events(210))
    [second] = group.rejected()
    assert headers(second)["stream-nb-reason"] == "duplicate_label"


def test_waits_end_on_an_idle_partition_and_not_before_their_time(new_group, monkeypatch):
    monkeypatch.setattr("consumers.worker.loop.EXPIRIES", 2)
    group = new_group(labels={"wait": "10m", "default": "quiet"}, **QUICK)
    for minutes, record in enumerate([*events(3, label=False), {"id": "orphan", "label": "a"}]):
        group.send([record], timestamp=hours_ago(2 - minutes / 60))
    with group.worker() as running:
        running.until(lambda: running.total("defaulted") == 3)
        group.send(events(1, 3, label=False))
        group.send(events(1, 4, label=False), timestamp=hours_ago(-0.5))  # A clock that is wrong.
        running.until(group.caught_up)
    assert group.counts() == {"quiet": 3}
    [orphan] = group.rejected()
    assert json.loads(orphan.value())["id"] == "orphan"
    assert headers(orphan)["stream-nb-reason"] == "unmatched_label"
    assert headers(orphan)["stream-nb-offset"] == "3"


def test_no_event_gets_the_default_while_its_label_is_unread(new_group, client):
    labels = {"id": "payment.reference", "value": "fraud", "wait": "60d", "default": "ok"}
    group = with_labels_topic(new_group, client, labels=labels, **QUICK)
    group.topics.create(f"{group.input}-long", 3, {"retention.ms": "-1"})
    group.service.input = group.service.settings["topics"]["input"] = f"{group.input}-long"
    payments, chargebacks, truth = [], [], []
    for number, event in enumerate(events(3000, label=False)):
        then = hours_ago(24 * 200 - number)
        payments += records([event], timestamp=hours_ago(0) if number % 100 == 7 else then)
        days_late = {0: 1, 10: 61}.get(number % 20)
        if number % 100 != 7:
            truth.append(event | {"label": "fraud" if days_late == 1 else "ok"})
        if days_late:
            dispute = {"case": number, "payment": {"reference": event["id"]}}
            chargebacks += records([dispute], key="case", timestamp=then + days_late * 24 * HOUR)
    group.topics.send(group.input, payments)
    chargebacks.sort(key=lambda record: record["timestamp"])
    group.topics.send(group.labels, [*chargebacks, b'{"case": "has no payment"}'])
    with group.worker() as first, group.worker() as second:
        first.until(lambda: first.total("learned") >= len(truth) or second.error)
    group.assert_learned(truth)
    assert len(group.predictions()) == 3000
    assert {headers(letter)["stream-nb-topic"] for letter in group.rejected()} == {group.labels}


def test_labels_find_their_events_after_the_input_grows(new_group, client):
    group = new_group(client, partitions=2)
    group.send(events(300, label=False))
    with group.worker() as running:
        running.until(group.caught_up)
        group.grow(group.input, 3)
        group.send([*labels_of(events(301)), {"id": "e5", "label": "second"}])
        running.until(lambda: running.total("learned") == 300)
        group.send(events(1, 300, label=False))
        running.until(lambda: running.total("learned") == 301 and running.total("rejected"))
    group.assert_learned(events(301))
    assert [headers(letter)["stream-nb-reason"] for letter in group.rejected()] == [
        "duplicate_label"
    ]


def test_settings_for_a_topic_of_labels_need_that_topic():
    with pytest.raises(UserError, match=r"topics\.labels, which is not set"):
        Worker(Settings(labels={"value": "fraud"}))


def test_ticket_routing_from_the_manuals_settings(new_group):
    tables = example("late-labels.md", "Corrections")
    del tables["topics"]
    group = new_group(**tables | QUICK)
    history = [
        {"ticket": 1, "subject": "invoice is wrong", "queue": "billing"},
        {"ticket": 2, "subject": "app crashes", "queue": "billing"},
        {"ticket": 2, "queue": "sales"},
        {"ticket": 2, "queue": "support"},
    ]
    group.send(history, key="ticket", timestamp=hours_ago(100))
    fresh = [{"ticket": 3, "subject": "wrong invoice"}]
    with group.worker() as running:
        running.until(lambda: running.total("learned") == 2)
        group.send(fresh, key="ticket", timestamp=hours_ago(50))
        running.until(lambda: running.total("learned") == 3)
    assert group.predictions()[-1]["prediction"] == "billing"
    assert group.counts() == {"billing": 2, "support": 1}


def test_a_partition_added_to_the_labels_is_read(new_group):
    group = with_labels_topic(new_group, partitions=1)
    group.send(events(5, label=False))
    with group.worker() as running:
        running.until(group.caught_up)
        group.grow(group.labels, 3)
        group.topics.send(group.labels, records(labels_of(events(5)), partition=2))
        running.until(lambda: running.total("learned") == 5)
    group.assert_learned(events(5))


def test_events_that_wait_already_meet_their_labels_on_a_new_topic(new_group, monkeypatch):
    monkeypatch.setattr("consumers.worker.loop.EXPIRIES", 7)
    group = with_labels_topic(new_group)
    labels = group.service.settings["topics"].pop("labels")
    group.send(events(60, label=False))
    group.drain()
    group.topics.send(labels, records(labels_of(events(50)), key="label"))
    with group.worker(topics={"labels": labels}) as running:
        running.until(lambda: running.total("learned") == 50)
    group.assert_learned(events(50))
    assert "topics.labels, which is now unset" in group.refusal()
