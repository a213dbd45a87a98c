"""Edits of a service on real Kafka."""

import doctest
import itertools
import shlex
import struct
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from consumers.admin import copies
from consumers.admin.status import read_status
from consumers.admin.stored import export_models
from consumers.kafka import Interrupted
from consumers.kafka.confluent.writer import ConfluentWriter
from consumers.state import commit
from consumers.worker.intake import Intake
from stream_nb.engine.opening import open_saved
from stream_nb.errors import UserError
from stream_nb.model.edits import Edit
from tests.broker.topics import wait_for
from tests.edits.histories import (
    KINDS,
    assert_same,
    history,
    labels,
    named,
    of_shops,
    rewritten,
    unlabelled,
    words_for,
)
from tests.engine.driver import Driver
from tests.service.manual import blocks
from tests.service.support import records

MODEL = KINDS | {"outliers": "keep"}
WINDOWS = {"spent": {"of": "sum", "field": "x", "by": "shop", "over": "1d"}}
RENAME = "model", "rename", "--class", "a", "--to", "b"


def assert_learned(group, events, *edits, name=None):
    for edit in edits:
        events = rewritten(events, edit)
    events, saved = list(events), export_models(group.settings())
    per = saved.choose(name).settings.per
    expected, found = Driver(**MODEL, per=per).send(events).engine, open_saved(saved, name)
    assert found.learned() == len(events)
    for tenant in {event.get(per) for event in events}:
        models = (each.tenant(tenant) if per else each.model() for each in (found, expected))
        assert_same(*(model.snapshot() for model in models))


def forward_only(group, topics, monkeypatch):
    """Have a worker read the input and the labels, but not the join topic."""
    assign, names = Intake.assign, group.settings().topics
    with monkeypatch.context() as patch:
        patch.setattr(
            Intake,
            "assign",
            lambda i, at: assign(i, {p: at[p] for p in at if p.topic != names.join}),
        )
        with group.worker() as running:
            running.until(group.caught_up)
            ends = topics.ends(names.labels)
            running.until(lambda: topics.committed(group.group, names.labels) == ends)
            assert running.total("joined") == 0


def learn(group, count, **tables):
    with group.worker(**tables) as running:
        running.until(lambda: running.total("learned") == count)


def test_the_manual_s_examples(new_group, capsys):
    queues = ["billing", "billing", "invoices", "sales", "sales"]
    tickets = [
        {"id": n, "words": n % 5, "customer": {"email": f"{n}@example.com"}, "label": queues[n % 5]}
        | {"shop": ["acme", "zenith", "orbit"][n % 3]}
        for n in range(105)
    ]
    models = {"ignore": ["shop"]}, {"per": "shop"}
    for block, model in zip(blocks("edits.md", "console"), models, strict=True):
        group = new_group(model=model)
        group.send(tickets[:100] + unlabelled(tickets[100:]))
        group.drain()
        for example in block.split("$ stream-nb ")[1:]:
            line, _, shown = example.partition("\n")
            group.command(*shlex.split(line))
            said = capsys.readouterr().out.replace(group.group, "stream-nb")
            assert doctest.OutputChecker().check_output(shown, said, doctest.ELLIPSIS), said


def test_edits_cover_partitions_challengers_and_waiting_events(new_group, client):
    challenger = {"name": "other", "kind": "adaptive", **MODEL}
    group = new_group(client, partitions=3, model=MODEL, challengers=[challenger])
    events, edits = list(history(300)), [Edit.rename("a", "b"), Edit.drop_field("user")]
    with pytest.raises(UserError, match="no worker has run"):
        group.command(*RENAME)
    group.send(events[:200] + unlabelled(events[200:]))
    with group.worker() as running:
        running.until(group.caught_up)
        with pytest.raises(UserError, match="has 1 running worker"):
            group.command(*RENAME)
    group.command(*RENAME)
    group.command("model", "drop", "--field", "user")
    group.command("model", "drop", "--class", "rare")
    group.send(labels(event for event in events[200:] if event["label"] != "rare"))
    group.drain(events={"relabel": {"a": "b"}})
    for name in ("default", "other"):
        assert_learned(group, events, *edits, Edit.drop_class("rare"), name=name)
    assert all(model.scored > 200 for model in read_status(group.settings()).models)
    assert (len(group.predictions()), group.rejected()) == (300, [])


def test_tenants_are_edited_in_all_partitions_and_in_the_join_topic(new_group, topics, monkeypatch):
    topic, events = topics.create(None, 2), of_shops(history(240))
    group = new_group(partitions=2, model=MODEL | {"per": "shop"}, topics={"labels": topic})
    learned, labelled, waiting, early = events[:100], events[100:140], events[140:180], events[180:]
    group.send(learned + unlabelled(labelled + waiting))
    topics.send(topic, records(labels(labelled + early)))
    forward_only(group, topics, monkeypatch)
    for edit in Edit.rename("a", "b"), Edit.drop_field("x", "north"), Edit.drop_tenant("south"):
        group.command("model", *words_for(edit))
        events, waiting, early = (list(rewritten(some, edit)) for some in (events, waiting, early))
    topics.send(topic, records(labels(waiting)))
    group.send(unlabelled(early))
    with group.worker() as running:
        running.until(lambda: open_saved(export_models(group.settings())).learned() >= len(events))
    assert_learned(group, events)
    assert group.rejected() == []


def test_records_that_are_unread_in_the_join_topic_are_edited(new_group, topics, monkeypatch):
    topic, events = topics.create(None, 2), list(history(150))
    group = new_group(partitions=2, model=MODEL, topics={"labels": topic})
    group.send(unlabelled(events))
    topics.send(topic, records(labels(events[:100])))
    forward_only(group, topics, monkeypatch)
    group.command("model", "drop", "--field", "x")
    group.command(*RENAME)
    topics.send(topic, records(labels(events[100:])))
    learn(group, 150, events={"relabel": {"a": "b"}})
    assert_learned(group, events, Edit.drop_field("x"), Edit.rename("a", "b"))
    assert group.rejected() == []


def test_an_edit_that_is_cut_off_in_a_large_checkpoint_skips_nothing_in_the_join_topic(
    new_group, topics, monkeypatch
):
    topic, events = topics.create(), list(history(150))
    group = new_group(model=MODEL, topics={"labels": topic})
    group.send(events[:100] + unlabelled(events[100:]))
    learn(group, 100)
    topics.send(topic, records(labels(events[100:])))
    forward_only(group, topics, monkeypatch)
    write_page = commit.Transactions._write_page

    def cut_off(transactions, entry):
        write_page(transactions, entry)
        raise Interrupted("cut off")

    with monkeypatch.context() as patch, pytest.raises(UserError, match="cut off"):
        patch.setattr(commit, "PAGE_BYTES", 1)
        patch.setattr(commit, "LEAST_PAGE_BYTES", 100)
        patch.setattr(commit.Transactions, "_write_page", cut_off)
        group.command(*RENAME)
    learn(group, 150)
    assert_learned(group, events)


@pytest.mark.parametrize("edit", [Edit.drop_field("x"), Edit.drop_tenant("east")], ids=named)
def test_a_large_edit_that_ends_after_any_transaction_but_the_last_changes_nothing(
    edit, new_group, monkeypatch, capsys
):
    tables = {"model": MODEL | {"per": "shop"}, "derived": WINDOWS, "events": {"ignore": ["spent"]}}
    group = new_group(**tables if edit.tenant else {"partitions": 2, "model": MODEL})
    events = of_shops(history(900))
    for event in events:
        event["note"] = f"words of only {event['id']}x"
    group.send(events[:500] + unlabelled(events[500:]))
    group.drain()
    monkeypatch.setattr(commit, "PAGE_BYTES", 60_000)
    monkeypatch.setattr(commit, "LEAST_PAGE_BYTES", 30_000)
    real, left = ConfluentWriter.commit, [0]

    def failing(writer):
        left[0] -= 1
        if left[0] < 0:
            raise Interrupted("cut off")
        real(writer)

    with monkeypatch.context() as patch:
        patch.setattr(ConfluentWriter, "commit", failing)
        for commits in itertools.count():
            left[0] = commits
            with suppress(UserError):
                group.command("model", *words_for(edit))
                break
            assert left[0] < 0
            assert_learned(group, events[:500])
            left[0] = 10**6
            group.drain()  # It would stop if the waiting events did not fit the state.
    assert commits >= 3
    waiting = sum(list(rewritten([event], edit)) != [event] for event in events[500:])
    done = "removed" if edit.tenant else "edited"
    assert f"Waiting events: {done} {waiting}\n" in capsys.readouterr().out
    group.send(labels(rewritten(events[500:], edit)))
    group.drain()
    assert_learned(group, events, edit)


def test_a_dropped_field_and_tenant_leave_the_topics_when_they_are_compacted(new_group, topics):
    """Only the deadline starts the cleaner here, since no log is ever dirty enough."""
    soon = {"min.compaction.lag.ms": 0, "max.compaction.lag.ms": 1000, "segment.ms": 500}
    config = dict.fromkeys(["state", "waiting"], soon | {"min.cleanable.dirty.ratio": 1})
    group = new_group(topics={"config": config}, model={"per": "shop"}, derived=WINDOWS)
    names, numbers = (group.state, group.settings().topics.waiting), itertools.count()
    secrets = b"zebra", b"okapi", struct.pack("<d", 1234.5)

    def holding():
        found = {name: topics.read(name, isolation="read_uncommitted") for name in names}
        data = {name: b"".join(r.value() or b"" for r in all_) for name, all_ in found.items()}
        return {(name, secret) for name in names for secret in secrets if secret in data[name]}

    def work(running, label="a", **fields):
        event = {"x": 1, "shop": "north", **fields}
        group.send([event | {"id": next(numbers), "label": label}, event | {"id": next(numbers)}])
        running.until(group.caught_up)

    with group.worker() as running:
        for _ in range(10):  # More commits than will follow any later checkpoint.
            work(running, pet="zebra")
            work(running, "okapi class", shop="okapi inc", x=1234.5, word="okapi")
    assert holding() == set(itertools.product(names, secrets))
    group.command("model", "drop", "--field", "pet")
    group.command("model", "drop", "--tenant", "okapi inc")

    def is_gone():
        with group.worker() as running:
            work(running)
        return not holding()

    wait_for(is_gone)
    assert open_saved(export_models(group.settings())).learned() == next(numbers) // 2 - 10


def test_dates_follow_from_the_topics_configuration():
    now, day = datetime(2030, 1, 1, tzinfo=UTC), 86_400_000
    compacted = {"segment.ms": "600000", "max.compaction.lag.ms": str(day)}
    said = copies.until_compacted("t", compacted, now)
    assert "by 2030-01-02 00:11 UTC" in said
    assert "after 2030-01-01 00:11 UTC" in said
    assert "no deadline" in copies.until_compacted("t", {"max.compaction.lag.ms": 2**63 - 1}, now)
    kept = {"segment.ms": str(day), "retention.ms": str(7 * day), "cleanup.policy": "delete"}
    assert "by 2030-01-09 00:01 UTC" in copies.until_expired(kept, now)
    for change in ({"retention.ms": "-1"}, {"cleanup.policy": "compact"}):
        assert "don't expire" in copies.until_expired(kept | change, now)
