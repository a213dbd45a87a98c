"""Nothing is lost or reset in silence: each stop names its cause and a command that resolves it."""

import shlex
import subprocess

import pytest
from confluent_kafka import Consumer, TopicPartition

from stream_nb.errors import UserError
from tests.broker.service import STREAM_NB
from tests.broker.topics import PATIENCE, wait_for
from tests.service.support import events


@pytest.fixture
def trained(new_group):
    """Makes a stopped service that has learned 100 events."""

    def make(*arguments, **tables):
        group = new_group(*arguments, **tables)
        group.send(events(100), partition=0)
        group.drain()
        return group

    return make


def delete_before(group, topic, offset):
    [deleted] = group.topics.admin.delete_records([TopicPartition(topic, 0, offset)]).values()
    deleted.result()


def delete_topic(group, topic):
    group.topics.delete(topic)
    wait_for(lambda: topic not in group.topics.names())


def move_offset(group, offset):
    consumer = Consumer(group.topics.client | {"group.id": group.group})
    consumer.commit(offsets=[TopicPartition(group.input, 0, offset)], asynchronous=False)
    consumer.close()


def resolve(group, cause, flags=""):
    """A worker stops for this cause, and runs again after the command that it names."""
    message = group.refusal()
    assert cause in message
    group.obey(message + flags)
    group.drain()


def test_input_that_expired_unread(trained, client):
    group = trained(client)
    group.send(events(50, 100))
    delete_before(group, group.input, 120)
    resolve(group, f"offsets 100 to 119 of {group.input}[0] expired")
    group.assert_learned([*events(100), *events(30, 120)])


def test_a_deleted_state_topic(trained, client):
    group = trained(client)
    delete_topic(group, group.state)
    group.send(events(50, 100))
    message = group.refusal()
    assert f"the state in {group.state}[0] is missing" in message
    with pytest.raises(UserError, match="is missing"):
        group.classes()
    group.obey(message)
    group.drain()
    group.assert_learned(events(50, 100))
    assert len(group.predictions()) == 150


def test_damage_costs_only_what_can_not_be_read(new_group, capsys):
    group = new_group(partitions=3)
    for partition in range(3):
        group.send(events(50, 50 * partition), partition=partition)
    group.drain()
    stored = [record for record in group.topics.read(group.state) if record.partition()]
    delete_topic(group, group.state)
    group.topics.create(group.state, 3, {"cleanup.policy": "compact"})
    copies = [{"key": r.key(), "value": r.value(), "partition": r.partition()} for r in stored]
    group.topics.send(group.state, [*copies, {"key": b"9", "value": b"stray", "partition": 1}])
    group.command("status")
    assert "not written by stream-nb" in " ".join(capsys.readouterr().out.split())
    group.obey(group.refusal())
    repaired = capsys.readouterr().out
    assert f"{group.state}[0] is missing" in repaired
    assert f"{group.state}[1] is damaged" in repaired
    group.drain()
    group.assert_learned(events(100, 50))


def test_lost_waiting_events(trained):
    group = trained()
    group.send(events(7, 100, label=False))
    group.drain()
    delete_topic(group, f"{group.group}-waiting")
    message = group.refusal()
    assert "without these 7 waiting events" in message
    group.obey(message)
    group.send([*events(1, 200, label=False), {"id": "e200", "label": "a"}])
    group.drain()
    assert sum(group.counts().values()) == 101


@pytest.mark.parametrize(("offsets", "again"), [("state", 0), ("group", 60)])
def test_a_group_offset_that_was_moved(trained, offsets, again):
    group = trained()
    move_offset(group, 40)
    resolve(group, "is 40, but the model has read up to 100", f" --offsets {offsets}")
    group.assert_learned([*events(100), *events(again, 40)])


def test_an_input_topic_made_anew_and_smaller(new_group):
    group = new_group(partitions=2)
    group.send(events(100))
    group.drain()
    delete_topic(group, group.input)
    group.topics.create(group.input)
    group.send(events(5, 100))
    resolve(group, "made anew")
    group.assert_learned(events(105))


def test_another_input_topic(trained):
    group = trained()
    group.service.input = group.service.settings["topics"]["input"] = group.topics.create()
    group.send(events(5, 100))
    resolve(group, f"but topics.input is {group.input}")
    group.assert_learned(events(105))


def test_an_input_topic_made_anew_that_has_grown_past_the_offsets(trained, client):
    group = trained(client)
    delete_topic(group, group.input)
    group.topics.create(group.input)
    group.send(events(150, 100))
    resolve(group, "the topic's id has changed")
    group.assert_learned(events(250))


def test_a_compacted_input_stops_the_worker_at_its_first_late_label(new_group):
    group = new_group(partitions=None)
    group.topics.create(group.input, config={"cleanup.policy": "compact"})
    group.send(events(10))
    group.drain()
    group.send([{"id": "overwritten", "label": "a"}])
    assert f"--topic {group.input} --add-config min.compaction.lag.ms=" in group.refusal()
    assert group.committed() == 10


def test_a_champion_that_the_state_lacks(trained):
    group, renamed = trained(), {"name": "other"}
    group.send(events(10, 150))
    config = group.config(model=renamed, http={"port": 0})
    stopped = subprocess.run(
        [*STREAM_NB, "worker", "--config", config], capture_output=True, text=True, timeout=PATIENCE
    )
    message = stopped.stderr.splitlines()[-1]
    assert stopped.returncode == 2
    assert "Traceback" not in stopped.stderr
    assert "'other'" in message
    command = shlex.split(message.rpartition("run: stream-nb ")[2])
    assert command == ["model", "reset", "--config", str(config)]
    subprocess.run([*STREAM_NB, *command], check=True, timeout=PATIENCE)
    group.drain(model=renamed)
    group.assert_learned(events(10, 150), model=renamed)


def test_no_group_takes_another_groups_state(trained):
    group = trained()
    other = {"kafka": {"group": f"{group.group}-other"}}
    assert f"holds the state of the group {group.group}," in group.refusal(**other)
    with pytest.raises(UserError, match="holds the state"):
        group.command("model", "reset", **other)
    group.assert_learned(events(100))


def test_a_state_topic_that_would_delete_is_refused(new_group):
    group = new_group()
    group.topics.create(group.state)
    assert "--add-config cleanup.policy=compact" in group.refusal()
