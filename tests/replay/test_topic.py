import json

from stream_nb.replay import replay
from tests.replay.conftest import labelled


def test_a_range_of_a_topic_with_a_bad_record(command, topics):
    topic, frame = topics.create(partitions=2, config={"retention.ms": "-1"}), labelled(120)
    values = frame.write_ndjson().encode().splitlines()
    values[41] = b"{broken"
    records = (
        {"value": value, "partition": at % 2, "timestamp": 1_700_000_000_000 + 1000 * at}
        for at, value in enumerate(values)
    )
    topics.send(topic, records)
    before = topics.names()
    flags = "--topic", topic, "--bootstrap-servers", topics.bootstrap, "--json"
    by_offset = command("replay", *flags, "--from", 10, "--to", 50, "--delay", "5s").json
    times = "--from", "2023-11-14T22:13:40", "--to", "2023-11-14T23:15+01:00"
    assert command("replay", *flags, *times, "--delay", "5s").json == by_offset

    (bad,) = by_offset["bad_rows"]
    assert (bad["source"], bad["unit"], bad["line"]) == (f"{topic}, partition 1", "offset", 20)
    rows = [json.loads(values[at]) | {"at": at} for at in range(20, 100) if at != 41]
    expected = replay(rows, time="at", delay="5s", drift=False).scores
    assert (by_offset["accuracy"], by_offset["log_loss"]) == (expected.accuracy, expected.log_loss)
    assert topics.names() - {"__consumer_offsets"} <= before
    assert topics.committed("stream-nb", topic) == {}
    assert "there is no topic" in command("replay", *flags[2:], "--topic", "absent").err
