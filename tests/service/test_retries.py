"""No record and no size wedges a worker: the work is made smaller, or its record set aside."""

import json
import random
from contextlib import suppress
from itertools import pairwise

import pytest

from consumers.kafka import Interrupted, TooLarge
from consumers.kafka.confluent.cluster import ConfluentCluster
from consumers.kafka.confluent.member import ConfluentMember
from consumers.kafka.confluent.writer import ConfluentWriter
from consumers.state import commit
from consumers.worker.retries import Retries
from stream_nb.engine import Engine
from tests.faults.traps import around
from tests.service.support import events, headers


@pytest.fixture
def hook(monkeypatch):
    """Has a method call functions before or after itself, until the test ends."""

    def add(owner, name, **calls):
        monkeypatch.setattr(owner, name, getattr(owner, name))
        around(owner, name, **calls)

    return add


@pytest.fixture
def poison(hook):
    def fail(_engine, _shard, given, *_):
        if any(str(id_).startswith("poison") for id_ in given.id_texts or ()):
            raise ZeroDivisionError("a bug")

    hook(Engine, "process", after=lambda *a: a[2].ids is not None and fail(*a))


def test_a_record_that_raises_is_set_aside_under_one_transactional_id(
    new_group, poison, hook, caplog
):
    ids = []
    hook(ConfluentCluster, "writer", before=lambda _, id_, *__: ids.append(id_))
    group = new_group()
    group.send([*events(300), {"id": "poison", "x": 1, "label": "a"}, *events(300, 300)])
    running = group.drain()
    group.assert_learned(events(600))
    [letter] = group.rejected()
    assert json.loads(letter.value())["id"] == "poison"
    assert headers(letter)["stream-nb-reason"] == "failed"
    assert headers(letter)["stream-nb-message"] == "ZeroDivisionError: a bug"
    assert len(group.predictions()) == 600
    assert len(ids) >= 3
    assert len(set(ids)) == 1
    assert running.worker.monitor.stall is None
    assert "in another process" not in caplog.text


def test_only_records_up_to_the_one_at_fault_go_singly_and_their_work_is_committed_in_time(
    new_group, poison, hook, monkeypatch
):
    group = new_group()
    group.send(events(5))
    group.drain()
    monkeypatch.setattr("consumers.worker.loop.MOST_SECONDS", -1)
    steps = []
    hook(Engine, "process", before=lambda _, shard, given, *__: steps.append((shard, len(given))))
    hook(ConfluentWriter, "commit", after=lambda _: steps.append("commit"))
    group.send([*events(3, 5), {"id": "poison", "x": 1, "label": "a"}, *events(100, 8)])
    group.drain()
    single = ("0", 1)
    assert steps.count(single) < 20
    assert (single, single) not in pairwise(steps)
    group.assert_learned(events(108))


def test_a_fault_that_every_record_meets_stops_the_worker(new_group, poison, monkeypatch):
    monkeypatch.setattr("consumers.worker.retries.MOST_SET_ASIDE", 2)
    group = new_group()
    group.send([*events(5), *({"id": f"poison{n}", "x": 1} for n in range(50))])
    assert "offset 7: ZeroDivisionError: a bug" in group.refusal()
    assert len(group.rejected()) == 2


def test_a_transaction_that_fails_again_is_made_smaller_and_is_not_ready_meanwhile(
    new_group, hook, monkeypatch
):
    monkeypatch.setattr("consumers.worker.retries.LEAST_CEILING", 1)
    sent, stalls = [], []

    def time_out(_):
        stalls.append(running.worker.monitor.stall)
        if sum(sent) > 150:
            raise Interrupted("timed out")

    hook(ConfluentWriter, "begin", before=lambda _: sent.clear())
    hook(ConfluentWriter, "send", before=lambda _, _topic, values, *__: sent.append(len(values)))
    hook(ConfluentWriter, "commit", before=time_out)
    group = new_group()
    group.send(events(250))
    with group.worker() as running:
        running.until(lambda: running.total("learned") == 250)
        running.until(lambda: running.worker.monitor.stall is None)
    assert "the same work has failed again: timed out" in stalls
    group.assert_learned(events(250))
    assert len(group.predictions()) == 250


@pytest.mark.parametrize("told", [True, False])
def test_a_dead_letter_that_the_broker_makes_larger_is_cut(
    new_group, client, told, monkeypatch, hook
):
    failures = []
    hook(Retries, "failed", before=lambda _, failure: failures.append(type(failure)))
    group = new_group(client)
    group.topics.create(group.dead_letters, config={"compression.type": "gzip"})
    if not told:
        monkeypatch.setattr("consumers.topics.size_limit", lambda *_: 1_500_000)
    group.send(events(5))
    noise = b"x" + random.Random(0).randbytes(1_048_400)
    group.topics.send(group.input, [noise])
    group.drain()
    [letter] = group.rejected()
    assert noise.startswith(letter.value())
    assert headers(letter)["stream-nb-truncated"] == str(len(noise))
    assert (TooLarge not in failures) == told


def test_many_classes_go_in_portions_and_an_array_past_the_limit_is_refused(new_group, hook):
    sizes = []
    group = new_group(limits={"probabilities": 5000})
    group.send({"id": n, "x": n, "label": f"c{n}"} for n in range(100))
    group.drain()
    hook(
        Engine,
        "process",
        before=lambda _, shard, given, *__: shard == "0" and sizes.append(len(given)),
    )
    arrays = (json.dumps([{"x": 1}] * size).encode() for size in (51, 50, *[10] * 30))
    group.topics.send(group.input, arrays)
    group.drain()
    [letter] = group.rejected()
    assert (
        "5,100 probabilities are past limits.probabilities" in headers(letter)["stream-nb-message"]
    )
    assert (sum(sizes), max(sizes)) == (350, 50)
    assert len(group.predictions()) == 100 + 31


def test_a_large_checkpoint_spans_transactions_and_counts_only_when_whole(
    new_group, hook, monkeypatch, tmp_path
):
    monkeypatch.setattr(commit, "PAGE_BYTES", 1)
    monkeypatch.setattr(commit, "LEAST_PAGE_BYTES", 50_000)
    wordy = [event | {"shop": f"shop{event['id']}"} for event in events(2000)]
    group = new_group(challengers=[{"name": "other", "kind": "adaptive"}])
    group.send(wordy[:1500])
    group.drain()
    before = group.classes(), group.classes("other")
    assert before[0]["a"]["features"]["shop"]["total"] == before[0]["a"]["count"]
    group.command("model", "export", tmp_path / "saved.nb")

    pages = []

    def fail_at_the_third(*_):
        pages.append(None)
        if len(pages) == 3:
            raise ValueError("killed")

    hook(commit.Transactions, "_write_page", after=fail_at_the_third)
    for attempt in (group.refusal, lambda: group.command("model", "import", tmp_path / "saved.nb")):
        pages.clear()
        with suppress(ValueError):
            attempt()
        assert len(pages) == 3
        assert (group.classes(), group.classes("other")) == before
    group.command("model", "import", tmp_path / "saved.nb")
    group.send(wordy[1500:])
    group.drain()
    group.assert_learned(wordy)
    assert sum(group.counts("other").values()) == 2000


def test_a_member_that_never_gets_into_the_group_is_replaced(new_group, monkeypatch):
    monkeypatch.setattr("consumers.worker.loop.JOIN_SECONDS", -8)
    first, claim = {}, ConfluentMember.claim
    monkeypatch.setattr(
        ConfluentMember, "claim", lambda m: None if first.setdefault(0, m) is m else claim(m)
    )
    group = new_group()
    group.send(events(10))
    group.drain()
    group.assert_learned(events(10))
