import json
import subprocess
from base64 import b64decode
from contextlib import closing

import pytest
from confluent_kafka import Producer

from tests.broker.service import STREAM_NB
from tests.formats.support import arrow
from tests.service.support import events


def without_times(lines):
    return [{name: value for name, value in line.items() if name != "time"} for line in lines]


def test_it_shows_what_was_committed_and_finds_an_id(new_group, client, run):
    group = new_group(client, partitions=2)
    group.send(events(30))
    group.topics.send(group.input, [json.dumps([{"id": 7, "x": 1}, {"id": "é\x1b"}]).encode()])
    group.drain()
    published = [
        one for said in group.predictions() for one in (said if type(said) is list else [said])
    ]
    stranger = Producer(group.topics.client | {"transactional.id": group.group})
    stranger.init_transactions()
    stranger.begin_transaction()
    stranger.produce(group.output, b'{"id": "aborted", "model": "default"}')
    stranger.flush()
    stranger.abort_transaction()
    group.topics.send(group.output, [b"not ours", b'{"model": "m", "probabilities": 3}', None])

    _, lines = run(group, "tail", "--from", "1h", "--to", "now", "--json")
    assert sorted(without_times(lines), key=str) == sorted(
        ({"prediction": None} | said for said in published), key=str
    )
    assert run(group, "tail", "--from", "now", "--to", "now") == (0, "")
    assert [line["id"] for line in run(group, "tail", "--id", 7, "--json")[1]] == [7]
    assert "é\\x1b" in run(group, "tail", "--id", "é\x1b")[1]
    assert run(group, "tail", "--id", "aborted") == (1, "")


@pytest.mark.parametrize("format", ["avro", "protobuf", "arrow"])
def test_every_output_format_reads_alike(new_group, run, format):
    plain = new_group()
    other = new_group(output={"format": format})
    for group in (plain, other):
        group.send(events(10))
        group.drain()
    for name in ("e0", "e9"):
        [ours], [theirs] = (run(g, "tail", "--id", name, "--json")[1] for g in (plain, other))
        assert theirs.items() >= without_times([ours])[0].items()


def test_dead_letters_come_with_their_reasons(new_group, run):
    group = new_group()
    bad = [b"\xff\xfe", b'{"id": "big", "x": 1e200}', arrow([{"id": "wide", "x": 1e200}])]
    group.send(events(3))
    group.topics.send(group.input, [{"value": v, "key": "k", "headers": {"h": "1"}} for v in bad])
    group.drain()
    _, letters = run(group, "tail", "--dead-letters", "--id", "k", "--json")
    assert [(each["reason"], each["offset"]) for each in letters] == [
        *(("undecodable", 3), ("bad_value", 4), ("bad_value", 5))
    ]
    assert (b64decode(letters[0]["value"]["base64"]), letters[0]["headers"]) == (
        bad[0],
        [["h", "1"]],
    )
    _, shown = run(group, "tail", "--reason", "bad_value", "--id", "wide")
    assert f"bad_value  {group.input}[0] at offset 5: the field 'x'" in shown
    assert '"id":"wide"' in shown


def test_it_says_when_the_topic_is_in_another_format(new_group, capsys):
    group = new_group()
    group.send(events(3))
    group.drain(output={"format": "avro"})
    with pytest.raises(SystemExit):
        group.command("tail", "--id", "e1")
    assert f"{group.output}[0] at offset 0; check output.format" in capsys.readouterr().err


def test_a_long_dead_letter_does_not_flood_the_terminal(new_group, run):
    group = new_group()
    group.topics.send(group.input, [b"#" * 50_000])
    group.drain()
    words = "tail", "--dead-letters", "--from", 0, "--to", "now"
    assert run(group, *words)[1].endswith(f" {'#' * 1000}... (49,000 more with --json)\n")
    assert run(group, *words, "--json")[1][0]["value"] == "#" * 50_000


def test_it_follows_from_now_on(new_group):
    group = new_group()
    group.send(events(5))
    with group.worker() as running:
        running.until(group.caught_up)
        command = [*STREAM_NB, "tail", "--config", group.config()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as tail, closing(tail.stdout):
            try:
                assert "Following" in tail.stderr.readline()
                group.send(events(1, start=99))
                assert tail.stdout.readline().split()[1] == "e99"
            finally:
                tail.kill()
