import json

import pytest

from consumers.kafka import Interrupted
from tests.service.support import events, headers

STRICT = {"limits": {"record_bytes": 500}}


def long_event(number):
    value = json.dumps({"id": number, "x": 1, "pad": " " * 600, "label": "a"}).encode()
    return {"value": value, "key": f"k{number}", "headers": {"trace": "t"}, "partition": number % 2}


def actions(result):
    return {(each["reason"], each["action"]): each["count"] for each in result["dead_letters"]}


@pytest.fixture
def group(new_group, client):
    """Three of its events have been rejected for their size, and one record for good."""
    made = new_group(client, partitions=2)
    made.send(events(4))
    made.topics.send(made.input, [*map(long_event, range(3)), b"broken"])
    made.drain(**STRICT)
    return made


def drain(group, predictions, dead_letters):
    with group.worker():
        assert len(group.predictions(predictions)) == predictions
        assert len(group.rejected(dead_letters)) == dead_letters


def test_each_dead_letter_goes_back_once(group, run):
    before = group.topics.names(), group.topics.ends(group.input)
    assert "To send 4, add --yes" in run(group, "resend")[1]
    assert (group.topics.names(), group.topics.ends(group.input)) == before
    assert run(group, "resend", "--yes", "--to", "1h", "--json")[1]["sent"] == 0

    assert run(group, "resend", "--yes", "--reason", "too_large", "--json")[1]["sent"] == 3
    inputs = group.topics.read(group.input, 8 + 3)
    resent = [r for r in inputs if r.offset() >= before[1][r.partition()]]
    assert sorted((r.key().decode(), r.value(), r.partition(), headers(r)) for r in resent) == [
        (e["key"], e["value"], e["partition"], e["headers"]) for e in map(long_event, range(3))
    ]
    assert actions(run(group, "resend", "--yes", "--json")[1]) == {
        ("too_large", "sent_before"): 3,
        ("undecodable", "send"): 1,
    }
    drain(group, predictions=7, dead_letters=5)
    _, third = run(group, "resend", "--yes", "--json")
    assert (third["sent"], actions(third)["undecodable", "rejected_again"]) == (0, 1)
    assert run(group, "resend", "--yes", "--again", "--json")[1]["sent"] == 1


def test_a_run_that_fails_before_its_commit_has_sent_nothing(group, run, monkeypatch):
    def fail(_):
        raise Interrupted("gone")

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="gone"):
        for module in ("confluent.writer.ConfluentWriter", "python.writer.PythonWriter"):
            patch.setattr(f"consumers.kafka.{module}.commit", lambda w: w.flush() or fail(w))
        run(group, "resend", "--yes")
    assert run(group, "resend", "--yes", "--json")[1]["sent"] == 4
    assert len(group.topics.read(group.input, 8 + 4)) == 8 + 4


def test_what_is_cut_or_foreign_is_refused(new_group, run):
    group, elsewhere = new_group(), new_group().input
    group.topics.create(group.dead_letters, config={"max.message.bytes": "5000"})
    group.send(events(1))
    group.topics.send(group.input, [b"x" * 9000])
    group.drain()
    origin = {"topic": elsewhere, "partition": "0", "offset": "0", "reason": "limit"}
    marked = {f"stream-nb-{name}": value for name, value in origin.items()}
    group.topics.send(group.dead_letters, [{"value": b"{}", "headers": marked}, b"no headers"])
    status, result = run(group, "resend", "--yes", "--json")
    assert (status, result["sent"], group.topics.ends(elsewhere)) == (1, 0, {0: 0})
    assert actions(result) == {
        ("undecodable", "truncated"): 1,
        ("limit", "foreign"): 1,
        ("", "foreign"): 1,
    }
