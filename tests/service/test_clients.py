"""One conformance suite for both clients, on Apache Kafka."""

import time
import uuid
from contextlib import ExitStack, closing

import pytest

from consumers.kafka import (
    EARLIEST,
    LATEST,
    Interrupted,
    KafkaSettings,
    OutOfRange,
    Partition,
    Position,
    connect,
)
from stream_nb.errors import UserError
from tests.broker.topics import wait_for


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def reach(broker, client, keep):
    group = f"group-{uuid.uuid4().hex[:8]}"
    common = {"bootstrap_servers": broker.bootstrap, "group": group, "client": client}
    return lambda **settings: keep(connect(KafkaSettings(**common | settings)))


@pytest.fixture
def cluster(reach):
    return reach()


def read(cluster, partition, count):
    batches = []
    with closing(cluster.reader({partition: 0}, wait_ms=20)) as reader:

        def enough():
            batches.extend(reader.poll(100, 0.05))
            return sum(len(batch.values) for batch in batches) >= count

        wait_for(enough, every=0)
    return batches


def column(batches, name):
    return [item for batch in batches for item in getattr(batch, name)]


def settle(*members, partitions):
    """Each member's claim, once they share all of the partitions."""

    def claims():
        for member in members:
            member.poll()
        found = [member.claim() for member in members]
        shared = all(found) and all(claim.tenures for claim in found)
        return shared and sum(len(claim.tenures) for claim in found) == partitions and found

    return wait_for(claims)


def test_topics_are_created_grown_and_described(cluster):
    topic = f"topic-{uuid.uuid4().hex[:8]}"
    assert cluster.partitions(topic) == 0
    for _ in range(2):
        cluster.create_topic(topic, 2, config={"cleanup.policy": "compact"})
    wait_for(lambda: cluster.partitions(topic) == 2)
    for _ in range(2):
        cluster.grow_topic(topic, 3)
    wait_for(lambda: cluster.partitions(topic) == 3)
    assert cluster.topic_config(topic)["cleanup.policy"] == "compact"
    with pytest.raises(UserError, match=r"(?i)replication"):
        cluster.create_topic(topic + "-2", 1, replicas=9)


def test_records_come_back_by_column(cluster, topics, keep):
    partition = Partition(topics.create(), 0)
    writer = keep(cluster.writer(partition.topic))
    before = time.time() * 1000 - 1
    writer.begin()
    writer.send(partition.topic, [b"a", None], [None, b"k"], [[("h", b"1")], None])
    offset = writer.append(partition, b"key", b"")
    writer.commit()
    batches = read(cluster, partition, 3)
    assert offset() == 2
    assert column(batches, "values") == [b"a", None, b""]
    assert column(batches, "keys") == [None, b"k", b"key"]
    assert column(batches, "headers") == [[("h", b"1")], None, None]
    assert column(batches, "offsets") == [0, 1, 2]
    assert all(before <= each <= time.time() * 1000 for each in column(batches, "times"))


def test_offsets_at_either_end_and_by_time(cluster, topics):
    partition = Partition(topics.create(config={"retention.ms": "-1"}), 0)
    topics.send(partition.topic, [{"value": b"", "timestamp": time} for time in (10, 20, 30)])
    found = [cluster.offsets([partition], at)[partition] for at in (EARLIEST, LATEST, 15, 31)]
    assert found == [0, 3, 1, -1]


def test_keys_land_where_java_puts_them(cluster, topics, keep):
    topic = topics.create(partitions=7)
    # The hashes are those in Apache Kafka's own test of murmur2.
    hashes = {b"21": -973932308, b"foobar": -790332482, b"abc": 479470107}
    writer = keep(cluster.writer())
    writer.send(topic, [b""] * 3, list(hashes))
    writer.flush()
    found = {record.key(): record.partition() for record in topics.read(topic, 3)}
    assert found == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


def test_every_compression_is_written_and_read(reach, topics):
    partition = Partition(topics.create(), 0)
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        for client in ("confluent", "kafka-python"):
            with closing(reach(client=client, compression=codec).writer()) as writer:
                writer.send(partition.topic, [codec.encode() * 500], [None])
                writer.flush()
    expected = [codec.encode() * 500 for codec in codecs for _ in range(2)]
    assert column(read(reach(), partition, 8), "values") == expected


def test_only_committed_records_are_read_and_positions_pass_the_rest(cluster, topics, keep):
    partition = Partition(topics.create(), 0)
    [claim] = settle(keep(cluster.member(partition.topic)), partitions=1)
    for value in (b"aborted", b"committed", b"aborted"):
        with closing(cluster.writer(partition.topic)) as writer:
            writer.begin()
            writer.send(partition.topic, [value], [None])
            writer.flush()
            writer.send_offsets({partition: Position(len(value), value.decode())}, claim)
            if value == b"committed":
                writer.commit()
    assert cluster.group_positions([partition], True) == {partition: Position(9, "committed")}
    reader, batches = keep(cluster.reader({partition: 0}, wait_ms=20)), []
    wait_for(lambda: batches.extend(reader.poll(10, 0.05)) or reader.positions()[partition] >= 6)
    assert column(batches, "values") == [b"committed"]


@pytest.mark.parametrize("other", ["confluent", "kafka-python"])
def test_either_client_reads_the_notes_on_the_offsets(cluster, reach, topics, keep, other):
    topic = topics.create(partitions=20)
    [claim] = settle(keep(cluster.member(topic)), partitions=20)
    positions = {Partition(topic, n): Position(n, "note" * n) for n in range(20)}
    writer = keep(cluster.writer(topic))
    writer.begin()
    writer.send_offsets(positions, claim)
    writer.commit()
    assert reach(client=other).group_positions(positions, True) == positions


def test_an_open_transaction_hides_its_end_until_its_id_returns(cluster, topics, keep):
    partition = Partition(topics.create(), 0)
    first = keep(cluster.writer(partition.topic))
    first.begin()
    first.send(partition.topic, [b"open"], [None])
    first.flush()
    assert cluster.offsets([partition], LATEST) == {partition: 1}
    assert cluster.offsets([partition], LATEST, committed=True) == {partition: 0}
    keep(cluster.writer(partition.topic))
    wait_for(lambda: cluster.offsets([partition], LATEST, committed=True) == {partition: 2})
    with pytest.raises(Interrupted):
        first.commit()


def test_a_writer_that_is_fenced_with_records_under_way_is_interrupted(cluster, topics, keep):
    written, other = Partition(topics.create(), 0), Partition(topics.create(), 0)
    zombie = keep(cluster.writer(written.topic))
    zombie.begin()
    zombie.append(written, b"key", b"before")
    zombie.flush()
    keep(cluster.writer(written.topic))
    with pytest.raises(Interrupted):
        for _ in range(3):
            zombie.append(other, b"key", b"after")
        zombie.flush()


def test_a_lost_record_fails_the_commit(cluster, topics, keep):
    small, other = topics.create(config={"max.message.bytes": "2000"}), topics.create()
    writer = keep(cluster.writer(small))
    writer.begin()
    writer.send(other, [b"fits"], [None])
    writer.send(small, [b"x" * 5000], [None])
    with pytest.raises(Interrupted):
        writer.commit()
    writer.close()
    assert topics.read(other) == []


def test_a_lost_record_fails_a_plain_flush(cluster, topics, keep):
    writer = keep(cluster.writer())
    writer.send(topics.create(config={"max.message.bytes": "2000"}), [b"x" * 5000], [None])
    with pytest.raises(Interrupted, match=r"(?i)large"):
        writer.flush()


@pytest.mark.parametrize("other", ["confluent", "kafka-python"])
def test_a_rebalance_keeps_what_stays_and_fences_the_old_claim(reach, topics, keep, other):
    topic, cluster = topics.create(partitions=4), reach()
    first = keep(cluster.member(topic))
    [old] = settle(first, partitions=4)
    second = keep(reach(client=other).member(topic))
    kept, moved = settle(first, second, partitions=4)
    assert len(kept.tenures) == 2
    assert kept.tenures.items() < old.tenures.items()
    owners = {frozenset(p.number for p in owned) for owned in cluster.group_members().values()}
    assert owners == {frozenset(kept.tenures), frozenset(moved.tenures)}
    writer = keep(cluster.writer(topic))
    writer.begin()
    with pytest.raises(Interrupted):
        writer.send_offsets({Partition(topic, 0): Position(1)}, old)


def test_there_is_no_claim_before_joining(cluster, topics, keep):
    assert cluster.group_positions([Partition(topics.create(), 0)], stable=False) == {}
    assert cluster.group_members() == {}
    assert keep(cluster.member(f"absent-{uuid.uuid4().hex}")).claim() is None


def test_an_offset_that_is_gone_is_an_error_not_a_jump(cluster, topics, keep):
    reader = keep(cluster.reader({Partition(topics.create(), 0): 5}))
    with pytest.raises(OutOfRange):
        wait_for(lambda: reader.poll(1, 0.1))


def test_a_paused_partition_loses_nothing(cluster, topics, keep):
    partition = Partition(topics.create(), 0)
    topics.send(partition.topic, [b"0", b"1", b"2"])
    reader = keep(cluster.reader({partition: 0}, wait_ms=20))
    assert column(wait_for(lambda: reader.poll(1, 0.1)), "values") == [b"0"]
    reader.pause([partition])
    assert reader.poll(1, 0.1) == []
    reader.resume([partition])
    rest = []
    wait_for(lambda: rest.extend(column(reader.poll(5, 0.1), "values")) or len(rest) >= 2)
    assert rest == [b"1", b"2"]


def test_an_option_that_the_client_lacks_is_refused(reach):
    with pytest.raises(UserError, match="no_such"):
        reach(options={"no_such": 1})
