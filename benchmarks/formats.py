"""The worker on Protobuf, Avro and Arrow, exactly-once, with a real Schema Registry."""

import functools
import io
import json
from unittest import mock

import polars as pl

from benchmarks import peers, rig, workloads
from benchmarks.harness import Figure, benchmark, rate

RATE = "events/s"
JVM = "Kafka Streams + MOA NaiveBayes"
ARROW_EVENTS = 1000


@functools.cache
def registry(run):
    from tests.formats.neighbours import Apicurio

    return run.cleanup.enter_context(Apicurio(run.folder))


def register(run, kind, schema):
    from confluent_kafka.schema_registry import Schema

    subject = f"events-{abs(hash(schema))}"
    return registry(run).client.register_schema(subject, Schema(schema, kind)).to_bytes(5)


def as_batch(frame):
    """With the plain strings that the encoders take."""
    import pyarrow as pa

    table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    plain = [(f.name, pa.string() if f.type == pa.large_string() else f.type) for f in table.schema]
    return table.cast(pa.schema(plain)).combine_chunks().to_batches()[0]


def avro_type(name, dtype):
    if dtype != pl.Struct:
        return "double" if dtype.is_float() else "string"
    fields = [{"name": its.name, "type": avro_type(its.name, its.dtype)} for its in dtype.fields]
    return {"type": "record", "name": name.title(), "fields": fields}


def proto_message(name, dtype):
    lines = []
    for number, its in enumerate(dtype.fields, 1):
        kind = "double" if its.dtype.is_float() else "string"
        if its.dtype == pl.Struct:
            lines.append(proto_message(kind := its.name.title(), its.dtype))
        lines.append(f"{kind} {its.name} = {number};")
    return f"message {name} {{ {' '.join(lines)} }}"


def avro_encoder(run, dtype):
    import pyruhvro

    prefix = register(run, "AVRO", schema := json.dumps(avro_type("event", dtype)))
    return lambda frame: (
        prefix + record
        for record in pyruhvro.serialize_record_batch(as_batch(frame), schema, 1)[0].to_pylist()
    )


def protobuf_encoder(run, dtype):
    from stream_nb.formats.protobuf import ProtobufFormat

    schema = f'syntax = "proto3"; {proto_message("Event", dtype)}'
    prefix = register(run, "PROTOBUF", schema) + b"\0"
    encode = ProtobufFormat(schema).message().handler.record_batch_to_array
    return lambda frame: (prefix + record for record in encode(as_batch(frame)).to_pylist())


def json_encoder(run, dtype):
    return lambda frame: frame.write_ndjson().encode().splitlines()


def records(run, encoder, frames):
    encode = None
    for frame in frames:
        encode = encode or encoder(run, pl.Struct(frame.schema))
        yield from zip(frame["id"].to_list(), encode(frame), strict=True)


def arrow_records(frames):
    import pyarrow as pa

    for batch in map(as_batch, frames):
        for start in range(0, len(batch), ARROW_EVENTS):
            with pa.ipc.new_stream(sink := io.BytesIO(), batch.schema) as stream:
                stream.write(batch[start : start + ARROW_EVENTS])
            yield batch["id"][start].as_py(), sink.getvalue()


def settings(run, output="json"):
    return {"schema_registry": {"url": registry(run).url}, "output": {"format": output}}


@benchmark
def protobuf(run):
    """The standard events, as Protobuf in and out."""
    frames = workloads.frames(rig.standard_size(run))
    topic = rig.backlog(run, records(run, protobuf_encoder, frames))
    ours = rig.drain(run, topic, seconds=300, **settings(run, "protobuf")).rate
    jvm = rig.drain(run, topic, peers.kafka_streams("protobuf"), seconds=300).rate
    copy = rig.drain(run, topic, peers.loop("confluent", "copy")).rate
    rig.kafka(run).delete(topic)
    name = "Worker, Protobuf in and out"
    yield Figure(name, ours, RATE, f"{JVM} on JSON", rig.jvm(run).rate, at_least=2)
    yield Figure(name, ours, RATE, f"{JVM} on Protobuf", jvm)
    yield Figure(name, ours, RATE, "a loop that only copies", copy, at_least=0.5)


@benchmark
def avro(run):
    """The standard events, as Avro in and JSON out."""
    topic = rig.backlog(run, records(run, avro_encoder, workloads.frames(rig.standard_size(run))))
    ours = rig.drain(run, topic, seconds=300, **settings(run)).rate
    river = rig.drain(run, topic, peers.loop("confluent", f"gaussian@{registry(run).url}")).rate
    rig.kafka(run).delete(topic)
    name, peer = "Worker, Avro in", "River GaussianNB + Confluent's deserialiser"
    yield Figure(name, ours, RATE, "the worker on JSON", rig.standard(run).rate, at_least=1)
    yield Figure(name, ours, RATE, peer, river, at_least=20)


@benchmark
def arrow(run):
    backlog = arrow_records(workloads.frames(4 * rig.standard_size(run)))
    ours = ARROW_EVENTS * rig.drain_once(run, backlog, output={"format": "arrow"}).rate
    name = f"Worker, Arrow records of {ARROW_EVENTS:,} events in and out"
    yield Figure(name, ours, RATE, f"{JVM} on JSON", rig.jvm(run).rate, at_least=8)


@benchmark
def shapes(run):
    """Each format in and out, once, beside JSON. A quick run takes only the first shape."""
    count = rig.standard_size(run) // 2
    inner = pl.struct(pl.struct(r"^x[0-4]$").alias("inner"), r"^x[5-9]$").alias("outer")
    backlogs = {
        "10 nested numbers": lambda: (
            f.select("id", inner, "label") for f in workloads.frames(count)
        ),
        "100 numbers": lambda: workloads.frames(count // 4, numbers=100),
        "text of 50 words": lambda: workloads.frames(count // 2, numbers=0, words=50),
    }
    for shape in list(backlogs)[: run.size(quick=1, full=None)]:
        plain = rig.drain_once(run, records(run, json_encoder, backlogs[shape]()), runs=1).rate
        for format, encoder in ("avro", avro_encoder), ("protobuf", protobuf_encoder):
            backlog = records(run, encoder, backlogs[shape]())
            ours = rig.drain_once(run, backlog, runs=1, **settings(run, format)).rate
            yield Figure(
                f"Worker, {format.title()}, {shape}", ours, RATE, "the same as JSON", plain
            )


@benchmark
def shortcuts(run):
    """From JSON records to features, with each shortcut and by the general path."""
    from stream_nb.features.reader import Reader
    from stream_nb.formats.decoder import Decoder
    from stream_nb.settings.events import EventSettings
    from stream_nb.settings.model import Limits, ModelSettings

    count = 4000
    reader = Reader(EventSettings(), ModelSettings(), Limits())
    cases = {
        "structs": ("formats.records._struct_decoder", lambda *_: None, workloads.events(count)),
        "columns": ("table.columns.FEW_ROWS", count + 1, workloads.events(count)),
        "prose": (
            "features.columns.FEW_TEXTS",
            count + 1,
            workloads.events(count, numbers=0, words=20),
        ),
        "ragged": ("features.columns.read_ragged", lambda *_: None, workloads.sparse(count)),
    }
    for name, (switch, off, source) in cases.items():
        values = [value for _, value in source]
        decoder = Decoder(EventSettings(), Limits())

        def read(decoder=decoder, values=values):
            return reader.read(decoder.decode(values).table)

        with mock.patch(f"stream_nb.{switch}", off):
            general = rate(count, read, 10)
        yield Figure(f"JSON to features, {name}", rate(count, read, 10), RATE, "without", general)
