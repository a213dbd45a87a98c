"""A Kafka release that loses a transaction's marker in a partition that has no leader."""

from contextlib import closing

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from consumers import hanging
from consumers.kafka import Interrupted
from consumers.kafka.confluent.writer import ConfluentWriter
from tests.broker.service import Service
from tests.broker.topics import Topics
from tests.service.support import Group, events

# The second broker joins later, and gets only the topic in which the transaction is to hang.
ON_THE_FIRST = dict.fromkeys(
    [
        "default.replication.factor",
        "offsets.topic.replication.factor",
        "transaction.state.log.replication.factor",
        "min.insync.replicas",
        "transaction.state.log.min.isr",
    ],
    1,
)


def test_a_hanging_transaction_is_named_and_repair_ends_it_as_was_decided(
    new_cluster, tmp_path, monkeypatch, capsys
):
    cluster = new_cluster(version="4.4.0", brokers=2, controllers=1, properties=ON_THE_FIRST)
    topics, commit = Topics(cluster.bootstrap.partition(",")[0]), ConfluentWriter.commit
    monkeypatch.setattr(hanging, "SWEEP_SECONDS", -119.0)
    service = Service(topics, tmp_path, None, kafka={"transaction_timeout": 120})
    homes = dict.fromkeys([service.input, service.state, service.dead_letters], 0)
    homes |= {f"{service.group}-waiting": 0, service.output: 1}
    new = [
        NewTopic(
            name,
            1,
            replica_assignment=[[node]],
            config={"cleanup.policy": "compact"} if name.endswith(("state", "waiting")) else {},
        )
        for name, node in homes.items()
    ]
    for created in topics.admin.create_topics(new).values():
        created.result()
    cluster.stop(1)
    topics.committed(service.group, service.input)
    Producer(topics.client | {"transactional.id": "first"}).init_transactions()
    cluster.start(1)

    def losing_the_marker(commits):
        def strike(writer):
            monkeypatch.setattr(ConfluentWriter, "commit", commit)
            writer.flush()
            cluster.stop(1)
            commit(writer) if commits else writer.close()
            cluster.start(1)
            raise Interrupted("the broker's answer was lost")

        return strike

    hang = f"a transaction hangs in {service.output}[0]"
    with closing(Group(service)) as group:
        for turn, (commits, done) in enumerate([(True, "Committed"), (False, "Aborted")], 1):
            with group.worker(worker={"checkpoint_interval": 3600}) as running:
                monitor = running.worker.monitor
                running.until(lambda monitor=monitor: monitor.ready)
                monkeypatch.setattr(ConfluentWriter, "commit", losing_the_marker(commits))
                group.send(events(30, 30 * (turn - 1)))
                running.until(lambda monitor=monitor: hang in str(monitor.stall))
                message = monitor.stall
                running.until(group.caught_up)
            assert len(group.predictions()) == 30 * (turn - 1)
            group.obey(message)
            assert (
                f"{done} the transaction that hung in {group.output}[0]" in capsys.readouterr().out
            )
            ids = [prediction["id"] for prediction in group.predictions(30 * turn)]
            assert ids == [event["id"] for event in events(30 * turn)]
            group.assert_learned(events(30 * turn))
