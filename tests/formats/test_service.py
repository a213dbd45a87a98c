"""The worker and replay on Apache Kafka and Apicurio, beside Confluent's own serialisers."""

import base64
import copy
import json
import time
import uuid
from itertools import cycle
from operator import attrgetter, itemgetter

import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from stream_nb.formats.protobuf import ProtobufFormat
from tests.formats.support import arrow, record
from tests.formats.test_output import message_type
from tests.service.support import events, headers

TAG = {"type": "enum", "name": "Tag", "symbols": ["a", "b", "other"]}
AVRO = record(id="string", x="double", y="double", tag=TAG, label=["null", "string"])
PROTO = """syntax = "proto3";
message Verdict { string label = 1; }
message Event { string id = 1; double x = 2; double y = 3; string tag = 4; string label = 5; }"""
JSON_SCHEMA = (
    '{"$schema": "http://json-schema.org/draft-07/schema#", "title": "E", "type": "object"}'
)


class SpeakingDescriptors:
    """Confluent's Protobuf classes exchange descriptors with a registry, and Apicurio text."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        def call(*arguments, **options):
            found = copy.deepcopy(getattr(self._client, name)(*arguments, **options))
            if isinstance(schema := getattr(found, "schema", found), Schema):
                descriptor = ProtobufFormat(schema.schema_str).file.serialized_pb
                object.__setattr__(schema, "schema_str", base64.b64encode(descriptor).decode())
            return found

        return call


def serialisers(registry):
    """For each format, a function from an event to its record."""

    def bound(serialiser, subject=None):
        context = SerializationContext(subject or uuid.uuid4().hex, "value")
        return lambda event: serialiser(event, context)

    client, subject = registry.client, uuid.uuid4().hex
    client.register_schema(f"{subject}-value", Schema(PROTO, "PROTOBUF"))
    event = ProtobufFormat(PROTO).message((1,)).type
    plain = {"subject.name.strategy.type": "TOPIC"}
    latest = plain | {"auto.register.schemas": False, "use.latest.version": True}
    protobuf = bound(ProtobufSerializer(event, SpeakingDescriptors(client), latest), subject)
    return {
        "json": bound(JSONSerializer(JSON_SCHEMA, client, conf=plain)),
        "avro": bound(AvroSerializer(client, json.dumps(AVRO), conf=plain)),
        "protobuf": lambda fields: protobuf(event(**fields)),
        "arrow": lambda fields: arrow([fields]),
    }


def published(group, format, registry, *fields):
    """Each prediction's id, class and probabilities, or else these fields."""
    values = [each.value() for each in group.topics.read(group.output)]
    context, plain = (
        SerializationContext(group.output, "value"),
        {"subject.name.strategy.type": "TOPIC"},
    )
    if format == "protobuf":
        read = ProtobufDeserializer(message_type(), plain, SpeakingDescriptors(registry.client))
        messages = [read(value, context) for value in values]
        if fields:
            return [attrgetter(*fields)(message) for message in messages]
        return [(m.id, m.prediction or None, dict(m.probabilities)) for m in messages]
    read = {
        "json": lambda value, _: json.loads(value),
        "avro": AvroDeserializer(registry.client, conf=plain),
        "arrow": lambda value, _: (
            pa.ipc.open_stream(value).read_all().to_pylist(maps_as_pydicts="strict")[0]
        ),
    }[format]
    said = [read(value, context) for value in values]
    return list(map(itemgetter(*fields or ("id", "prediction", "probabilities")), said))


def test_one_stream_gives_the_same_predictions_in_every_format(new_group, apicurio):
    stream, said = list(events(200)), {}
    clients = cycle(["confluent", "kafka-python"])
    for format, serialise in serialisers(apicurio).items():
        group = new_group(
            next(clients), schema_registry={"url": apicurio.url}, output={"format": format}
        )
        group.topics.send(group.input, map(serialise, stream))
        group.drain()
        group.assert_learned(stream)
        said[format] = published(group, format, apicurio)
        registered = f"{group.output}-value" in apicurio.client.get_subjects()
        assert registered == (format in ("avro", "protobuf"))
    assert len(said["json"]) == len(stream)
    assert said["json"] == said["avro"] == said["protobuf"] == said["arrow"]


def test_a_registry_that_is_away_costs_no_event(new_group, apicurio, client, caplog):
    group = new_group(client, schema_registry={"url": apicurio.url})
    write, stream = serialisers(apicurio), list(events(60))
    known = list(map(write["avro"], stream[:20]))
    later = [write[format](event) for format, event in zip(cycle(write), stream[20:])]
    group.topics.send(group.input, known)
    with group.worker() as running:
        running.until(group.caught_up)
        apicurio.pause()
        try:
            group.topics.send(group.input, [*later, b"\0\0\1\0\0unknown"])
            running.until(lambda: "Waiting to decode" in caplog.text)
            running.until(lambda: not running.worker.monitor.ready)
        finally:
            apicurio.resume()
        running.until(lambda: group.caught_up() and running.worker.monitor.ready)
    said = [its[0] if isinstance(its, list) else its for its in group.predictions()]
    assert [its["id"] for its in said] == [event["id"] for event in stream]
    [letter] = group.rejected()
    assert "schema 65536" in headers(letter)["stream-nb-message"]
    group.assert_learned(stream)


def test_a_topic_of_labels_and_replay_read_as_the_worker_does(
    new_group, topics, apicurio, client, capsys, caplog
):
    write, stream = serialisers(apicurio), list(events(40))
    verdicts = topics.create()
    group = new_group(
        client,
        topics={"labels": verdicts},
        schema_registry={"url": apicurio.url},
        events={"id": "$key"},
        labels={"id": "$header.about"},
    )
    now = int(time.time() * 1000)
    blank = {"id": "", "label": None}
    sent = [{"key": e["id"], "value": write["avro"](e | blank), "timestamp": now} for e in stream]
    topics.send(group.input, sent)
    late = [
        {"headers": {"about": e["id"]}, "value": write["protobuf"]({"label": e["label"]})}
        for e in stream
    ]
    topics.send(verdicts, late)
    apicurio.pause()
    try:
        running = group.worker()
        running.until(lambda: "Waiting for the schemas" in caplog.text)
    finally:
        apicurio.resume()
    with running:
        running.until(lambda: running.total("learned") == len(stream))
    group.assert_learned(stream)
    capsys.readouterr()
    group.command("replay", "--topic", group.input, "--labels-topic", verdicts, "--json")
    assert json.loads(capsys.readouterr().out)["labels"] == len(stream)


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_predictions_carry_their_tenant(new_group, apicurio, format, capsys):
    tables = {"schema_registry": {"url": apicurio.url}, "output": {"format": format}}
    group, stream = new_group(model={"per": "$key"}, **tables), list(events(30))
    group.send(stream, key="tag")
    group.drain()
    assert published(group, format, apicurio, "tenant") == [each["tag"] for each in stream]
    capsys.readouterr()
    group.command("tail", "--tenant", stream[-1]["tag"], "--id", stream[-1]["id"], "--json")
    assert json.loads(capsys.readouterr().out)["tenant"] == stream[-1]["tag"]
