import heapq
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer, TopicPartition

from consumers import history
from consumers.history import History, parse_bound
from stream_nb.errors import UserError

NOW = int(time.time()) * 1000


def fill(topics, times, padding=0):
    """A topic with a record for each of each partition's times, whose value says where it is."""
    topic = topics.create(partitions=len(times))
    records = (
        {"value": b"%d:%d" % (n, at) + b" " * padding, "partition": n, "timestamp": NOW + stamp}
        for n, stamps in enumerate(times)
        for at, stamp in enumerate(stamps)
    )
    topics.send(topic, records)
    return topic


def read(*arguments):
    return [value and value.decode().strip() for c in History(*arguments) for value in c.values]


def at(milliseconds):
    return datetime.fromtimestamp(NOW // 1000, UTC) + timedelta(milliseconds=milliseconds)


def test_partitions_merge_by_time_and_each_keeps_its_order(topics, cluster):
    topic = fill(topics, [[10, 30, 5, 40], [], [10, 20, 35]])
    [merged] = History(cluster, topic)
    assert merged.values == [b"0:0", b"2:0", b"2:1", b"0:1", b"0:2", b"2:2", b"0:3"]
    assert merged.partitions.tolist() == [0, 2, 2, 0, 0, 2, 0]
    assert merged.offsets.tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert (merged.times - NOW).tolist() == [10, 10, 20, 30, 5, 35, 40]


def test_a_small_buffer_holds_and_changes_no_order(topics, cluster, monkeypatch):
    monkeypatch.setattr(history, "BUFFER_BYTES", 400_000)
    monkeypatch.setattr(history, "CHUNK_RECORDS", 400)
    draw = random.Random(0).randrange
    # The last partition is wholly later than the others, so it must wait unread.
    spans = [(0, 1800), (500, 900), (0, 300), (9000, 2000)]
    times = [sorted(first + draw(1000) for _ in range(count)) for first, count in spans]
    topic = fill(topics, times, padding=1000)
    lanes = [[(stamp, n, at) for at, stamp in enumerate(stamps)] for n, stamps in enumerate(times)]
    held, merge = [], history._merge
    monkeypatch.setattr(
        history, "_merge", lambda lanes: held.append(sum(x.nbytes for x in lanes)) or merge(lanes)
    )
    assert read(cluster, topic) == [f"{n}:{at}" for _, n, at in heapq.merge(*lanes)]
    assert max(held) < 1_500_000  # of 5 MB


def test_ranges_by_offset_and_time(topics, cluster):
    topic = fill(topics, [[0, 10, 20, 30], [5, 15]])
    assert read(cluster, topic, 1, 3) == ["0:1", "1:1", "0:2"]
    assert read(cluster, topic, at(10), at(30)) == ["0:1", "1:1", "0:2"]
    assert read(cluster, topic, at(16), 10**30) == ["0:2", "0:3"]
    deletion = topics.admin.delete_records([TopicPartition(topic, 0, 3)])
    deletion[TopicPartition(topic, 0)].result(30)
    assert read(cluster, topic, 0) == ["1:0", "1:1", "0:3"]
    with pytest.raises(UserError, match="no records in that range; it holds offsets 0 to 3"):
        History(cluster, topic, at(31))


def test_only_what_was_committed_at_the_start_is_read(topics, cluster):
    topic = topics.create()
    producer = Producer(topics.client | {"transactional.id": topic})
    producer.init_transactions()
    for value, end in [("kept", "commit"), (None, "commit"), ("undone", "abort"), ("open", None)]:
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        if end:
            getattr(producer, f"{end}_transaction")()
    past = History(cluster, topic)
    producer.commit_transaction()
    assert [value for merged in past for value in merged.values] == [b"kept", None]
    assert past.fraction == 1


def test_reading_leaves_no_trace(topics, cluster):
    topic, empty = fill(topics, [[0]]), topics.create()
    assert read(cluster, topic) == ["0:0"]
    with pytest.raises(UserError, match="there is no topic absent"):
        History(cluster, "absent")
    with pytest.raises(UserError, match=r"has no records$"):
        History(cluster, empty)
    assert "absent" not in topics.names()
    groups = topics.admin.list_consumer_groups().result().valid
    assert "onlooker" not in [group.group_id for group in groups]


def test_bounds_as_people_type_them():
    assert parse_bound(" 120 ") == 120
    assert parse_bound("2026-03-01") == parse_bound("2026-03-01 01:00+01:00")
    assert parse_bound("2026-03-01T00:00:00Z") == datetime(2026, 3, 1, tzinfo=UTC)
    for text in ["03/01/2026", "-5", ""]:
        with pytest.raises(UserError, match="neither an offset nor a time"):
            parse_bound(text)
