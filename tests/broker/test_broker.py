import os
import subprocess
import sys

import pytest
from confluent_kafka import Producer

from tests.broker.cluster import HOST, free_ports
from tests.broker.fixtures import unavailable
from tests.broker.service import ROOT
from tests.broker.topics import Topics


def test_the_reader_sees_only_committed_records(topics):
    topic = topics.create(partitions=2)
    producer = Producer(topics.client | {"transactional.id": topic})
    producer.init_transactions(60)
    for value, end in [
        (b"lost", producer.abort_transaction),
        (b"kept", producer.commit_transaction),
    ]:
        producer.begin_transaction()
        producer.produce(topic, value, partition=1)
        producer.flush()
        end()
    assert [record.value() for record in topics.read(topic, at_least=1)] == [b"kept"]
    assert len(topics.read(topic, isolation="read_uncommitted")) == 2


def test_the_command_starts_and_stops_a_broker(broker):
    [port] = free_ports(1)

    def command(action):
        arguments = [sys.executable, "-S", "-m", "tests.broker", action]
        environment = os.environ | {"KAFKA_PORT": str(port)}
        return subprocess.check_output(arguments, cwd=ROOT, env=environment, text=True)

    try:
        assert "ready" in command("start")
        topics = Topics(f"{HOST}:{port}")
        assert topics.create("events") in topics.names()
    finally:
        assert "Stopped" in command("stop")
    assert "No broker" in command("stop")


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_an_absent_program_skips_unless_all_tests_are_required(monkeypatch, required, outcome):
    monkeypatch.setenv("REQUIRE_ALL_TESTS", required)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="no Java") as raised:
        unavailable("no Java")
    assert raised.type is outcome.Exception
