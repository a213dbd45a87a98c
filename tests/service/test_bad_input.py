"""Bad records become dead letters, and spoil nothing else."""

import json

from tests.service.support import events, headers, records

BAD = {
    b'{"id": "cut", "x": ': "undecodable",
    b'{"tag": "\xff\xfe"}': "undecodable",
    b"": "undecodable",
    b"42": "not_an_object",
    b'{"id": "huge", "x": 1e200, "label": "a"}': "bad_value",
    b'{"pad": "' + b"x" * 3000 + b'"}': "too_large",
}


def test_a_bad_record_goes_byte_for_byte_with_its_reason_and_position(new_group, client, caplog):
    group = new_group(client, limits={"record_bytes": 2000})
    bad = [{"value": value, "key": b"k\xff", "headers": [("theirs", b"1")]} for value in BAD]
    tombstone = {"key": b"gone", "value": None}
    mixed = [r for pair in zip(records(events(6)), bad, strict=True) for r in pair]
    group.topics.send(group.input, [*mixed, tombstone])
    group.drain()

    assert [each["id"] for each in group.predictions()] == [f"e{n}" for n in range(6)]
    letters = group.rejected()
    assert [(letter.key(), letter.value()) for letter in letters] == [(b"k\xff", v) for v in BAD]
    for at, (letter, reason) in enumerate(zip(letters, BAD.values(), strict=True)):
        found = headers(letter)
        assert found.pop("stream-nb-message")
        assert found == {
            "theirs": "1",
            "stream-nb-reason": reason,
            "stream-nb-topic": group.input,
            "stream-nb-partition": "0",
            "stream-nb-offset": str(2 * at + 1),
        }
    group.assert_learned(events(6))
    assert caplog.text.count("First dead letter") == len(set(BAD.values()))


def test_nothing_is_too_large_to_be_answered(new_group, client):
    group = new_group(client)
    for topic in (group.output, group.dead_letters):
        group.topics.create(topic, config={"max.message.bytes": "8000"})
    array = [*events(300), {"x": 1e200}]
    noise = bytes(range(256)) * 100
    [keyed] = records(events(1, 300))
    group.topics.send(group.input, [json.dumps(array).encode(), noise, keyed | {"key": noise}])
    group.drain()

    *arrays, last = group.topics.read(group.output)
    answered = [each["id"] for record in arrays for each in json.loads(record.value())]
    assert answered == [f"e{n}" for n in range(300)]
    assert (last.key(), json.loads(last.value())["id"]) == (None, "e300")
    assert "stream-nb-truncated" in headers(last)
    element, cut = group.rejected()
    assert json.loads(element.value()) == {"x": 1e200}
    assert len(cut.value()) > 7000
    assert noise.startswith(cut.value())
    assert headers(cut)["stream-nb-truncated"] == str(len(noise))


def test_a_service_that_can_use_none_of_its_input_stops_and_commits_nothing(new_group, client):
    group = new_group(client)
    group.topics.send(group.input, [b"\0avro"] * 1000)
    group.send(events(5))
    message = group.refusal()
    assert "first 1,000 records" in message
    assert "offset 0" in message
    assert "schema_registry.url" in message
    assert (group.committed(), group.rejected()) == (0, [])

    assert message.endswith("stream-nb worker --set worker.give_up_after=0")
    group.drain(worker={"give_up_after": 0})
    assert (len(group.rejected()), len(group.predictions())) == (1000, 5)


def test_a_few_bad_records_come_out_and_one_good_one_ends_the_trial(new_group):
    group = new_group()
    with group.worker() as running:
        group.topics.send(group.input, [b"first"])
        running.until(group.caught_up)
        group.send(events(1))
        group.topics.send(group.input, [b"later"] * 1500)
        running.until(group.caught_up)
    group.topics.send(group.input, [b"after a restart"] * 1500)
    group.drain()
    assert len(group.rejected()) == 3001
