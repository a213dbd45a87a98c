import json
import re
import signal
import subprocess
import uuid
from contextlib import closing

import polars as pl
import pytest

from consumers.produce import Sender, produce
from stream_nb.errors import UserError
from stream_nb.formats.files.context import Fields
from stream_nb.formats.files.reader import Reader
from stream_nb.settings.service import Settings
from tests.broker.cluster import free_ports
from tests.broker.service import STREAM_NB
from tests.broker.topics import wait_for


@pytest.fixture
def send(topics, cluster):
    """Produces a file to a new topic, and returns its records and the reader's remarks."""

    def send(source, partitions=1, config=None, rate=None, time=None, **events):
        topic = topics.create(partitions=partitions, config=config)
        settings = Settings(topics={"input": topic}, events=events)
        reader = Reader(source, fields=Fields.of(settings.events, []), floats=True)
        with closing(Sender(cluster, settings.topics, rate, bool(time))) as sender:
            produce(reader, sender, settings, time)
        records = topics.read(topic)
        assert sender.delivered == len(records)
        return records, reader.remarks

    return send


def written(path, text):
    path.write_text(text)
    return path


def test_rows_become_events_keyed_by_id(send, tmp_path):
    text = "ID;amount;Label\n007;1,5;ok\n8;;\n;2,25;fraud\n"
    records, remarks = send(written(tmp_path / "rows.csv", text))
    assert [record.key() for record in records] == [b"007", b"8", None]
    events = [json.loads(record.value()) for record in records]
    assert [event["label"] or None for event in events] == ["ok", None, "fraud"]
    assert [event["amount"] and float(event["amount"]) for event in events] == [1.5, None, 2.25]
    assert not remarks.bad


@pytest.mark.parametrize("framed", [True, False])
def test_rows_are_keyed_as_windows_need(send, tmp_path, framed):
    rows = [{"id": "a", "card": 7, "label": "x"}, {"id": "b", "card": None, "label": "y"}]
    lines = written(tmp_path / "rows.jsonl", "\n".join(map(json.dumps, rows)))
    derived = {"n": {"of": "count", "by": "card", "over": "1h"}}
    records, remarks = send(pl.DataFrame(rows) if framed else lines, derived=derived)
    assert [record.key() for record in records] == [b"7", b"b"]
    assert "a late label needs 'card' too" in remarks.notes[0]


def test_labels_need_their_topic(cluster):
    with pytest.raises(UserError, match=r"topics\.labels"):
        Sender(cluster, Settings().topics, labels=True)


def test_a_late_label_shares_its_partition_however_the_id_is_typed(send, tmp_path):
    events = pl.DataFrame({"meta": [{"ref": n} for n in range(40)], "x": range(40)})
    labels = "".join(json.dumps({"meta": {"ref": f"{n}"}, "label": "a"}) + "\n" for n in range(40))
    records, _ = send([events, written(tmp_path / "labels.jsonl", labels)], 5, id="meta.ref")
    places = {(record.key(), record.partition()) for record in records}
    assert (len(records), len(places)) == (80, 40)
    assert {partition for _, partition in places} == set(range(5))


def test_json_lines_go_byte_for_byte_even_if_bad(send, tmp_path):
    lines = ['{"id": 1,  "x": 1e200}', "{broken", '[{"id": "a"}, {"id": "b"}]', '{"x": 2}']
    records, remarks = send(written(tmp_path / "rows.jsonl", "\n".join(lines)))
    assert [record.value().decode() for record in records] == lines
    assert [record.key() for record in records] == [b"1", None, b"a", None]
    assert "events.label" in remarks.notes[0]


def test_infinity_stays_out_of_range(send):
    records, _ = send(pl.DataFrame({"x": [float("-inf"), float("nan"), 1.0]}))
    far, missing, plain = (json.loads(record.value())["x"] for record in records)
    assert (far < -1e100, missing, plain) == (True, None, 1.0)


def test_a_row_too_large_for_the_topic_is_reported(send, tmp_path):
    text = f"id,note,label\n1,short,a\n2,{'x' * 6000},a\n3,{'x' * 4000},b\n"
    records, remarks = send(written(tmp_path / "rows.csv", text), 1, {"max.message.bytes": "5000"})
    assert [record.key() for record in records] == [b"1", b"3"]
    assert [(row.line, "max.message.bytes" in row.message) for row in remarks.first_bad] == [
        (3, True)
    ]


def test_the_rate_is_never_exceeded(send):
    records, _ = send(pl.DataFrame({"x": range(400)}), rate=1000)
    # A stall can only stretch the time, apart from one before the first record is stamped.
    assert records[-1].timestamp()[1] - records[0].timestamp()[1] >= 250
    with pytest.raises(UserError, match="positive"):
        send(pl.DataFrame({"x": [1]}), rate=0)


def test_the_command_makes_the_topic_and_counts_bad_rows(new_service, topics, tmp_path):
    service = new_service(partitions=None)
    path = written(tmp_path / "rows.csv", "x,label\n1,a\n2,b,surplus\n3,a\n4,b\n")
    done = service.run("produce", path)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"Sent 3 records to .* Bad rows left out: 1\.\n", done.stdout)
    assert "line 3" in done.stderr
    assert len(topics.read(service.input)) == 3


def test_a_failure_part_way_says_what_is_in_the_topic(new_service, topics, tmp_path):
    service = new_service()
    good = written(tmp_path / "good.csv", "x,label\n1,a\n2,b\n")
    done = service.run("produce", good, written(tmp_path / "bad.parquet", "PAR1 but no more"))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"(the first 2 records are in {service.input})" in done.stderr
    assert len(topics.read(service.input)) == 2


def test_an_interrupt_says_what_is_in_the_topic(new_service, topics, tmp_path):
    service = new_service()
    path = written(tmp_path / "rows.csv", "x,label\n" + "1,a\n" * 10_000)
    command = [*STREAM_NB, "produce", path, "--rate", "20", "--config", service.config()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: topics.ends(service.input)[0])
        finally:
            process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert f"Interrupted after {len(topics.read(service.input))} records" in said


def test_an_absent_broker_gets_one_line(new_service, tmp_path):
    nowhere = {"bootstrap_servers": f"127.0.0.1:{free_ports(1)[0]}"}
    done = new_service().run("produce", written(tmp_path / "a.csv", "x\n1\n"), kafka=nowhere)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert nowhere["bootstrap_servers"] in done.stderr


def test_records_are_stamped_with_their_own_times(send, tmp_path):
    rows = ["a,,1", "b,2020-01-01T00:00:01Z,2", "c,,3", "d,soon,4", "e,1577836800.5,5", "f,-5,6"]
    path = written(tmp_path / "rows.csv", "\n".join(["id,at,label", *rows]))
    records, remarks = send(path, config={"retention.ms": "-1"}, time="at")
    stamps = {record.key(): record.timestamp()[1] - 1_577_836_800_000 for record in records}
    assert stamps == {b"a": 1000, b"b": 1000, b"c": 1000, b"e": 500}
    assert ([bad.line for bad in remarks.first_bad], remarks.notes) == ([5, 7], [])
    with pytest.raises(UserError, match="'when' must hold"):
        send(path, time="when")


def test_a_topic_that_is_made_for_history_keeps_it(cluster):
    settings = Settings(topics={"input": f"history-{uuid.uuid4().hex}"})
    with closing(Sender(cluster, settings.topics, history=True)) as sender:
        assert sender.config["retention.ms"] == "-1"


def test_bytes_within_a_struct_are_sent_as_text(send, tmp_path):
    rows = [{"id": 1, "file": {"digest": b"\xff\0", "parts": [b"a"]}, "label": "x"}]
    pl.DataFrame(rows).write_parquet(path := tmp_path / "rows.parquet")
    [record], _ = send(path)
    assert json.loads(record.value())["file"] == {"digest": "ff00", "parts": ["61"]}
