import io
import json
import struct
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.formats.avro import AvroFormat
from stream_nb.replay import replay
from tests.formats.support import arrow, as_json, avro, meaning, new_decoder, record

NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
COLOUR = {"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}


def logical(kind, name):
    return {"type": kind, "logicalType": name}


def fixed(name, size):
    return logical("fixed", name) | {"name": "Fixed", "size": size}


def array(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("kind", "value", "in_json"),
    [
        ("long", 2**62, 2**62),
        ("float", 0.25, 0.25),
        ("boolean", True, True),
        ("null", None, None),
        ("string", "12.5", 12.5),
        ("bytes", b"\xff\x00", "ff00"),
        ({"type": "fixed", "name": "Two", "size": 2}, b"\xff\x00", "ff00"),
        (COLOUR, "BLUE", "blue"),
        (["null", "double"], None, None),
        (["string", "null"], "x", "x"),
        (["null", "long", "string"], 7, 7),
        (["null", "string", MONEY], Decimal("1.50"), 1.5),
        ([record("A", a="int"), record("B", b=MONEY)], {"b": Decimal("2.00")}, {"b": 2}),
        ([record("A", x=MONEY), record("B", x="string")], ("B", {"x": "hi"}), {"x": "hi"}),
        ([record("A", x="bytes"), record("B", x="double")], ("B", {"x": 1.5}), {"x": 1.5}),
        (
            ["null", record("A", x=MONEY), record("B", x=MONEY | {"scale": 4})],
            ("B", {"x": Decimal("1.5000")}),
            {"x": 1.5},
        ),
        ([logical("int", "date"), "long"], 2**40, 2**40),
        (array(["null", "string", MONEY]), [None, "a", Decimal("1.50")], [None, "a", 1.5]),
        (fixed("uuid", 16), uuid.UUID(int=10).bytes, str(uuid.UUID(int=10))),
        (fixed("duration", 12), struct.pack("<3I", 0, 1, 500), 86_400.5),
        (array(logical("long", "timestamp-millis")), [NOON], [NOON.isoformat()]),
        (MONEY, Decimal("-12.50"), -12.5),
        (["null", MONEY], Decimal("0.07"), 0.07),
        (MONEY | {"type": "fixed", "name": "Money", "size": 4}, Decimal("12.50"), 12.5),
        (array(MONEY), [Decimal("1.25")], [1.25]),
        (array("string"), ["b", "a"], ["a", "b"]),
        (array(["null", "double"]), [1.0, None, 3.0], [1, None, 3]),
        (array(record("Line", n="int")), [{"n": 1}, {"n": 2}], [{"n": 1}, {"n": 2}]),
        ({"type": "map", "values": "double"}, {"k": 1.0}, {"k": 1}),
        (["null", record("In", c=COLOUR, m=MONEY)], None, None),
        (record("In", c=COLOUR, d="Colour"), {"c": "RED", "d": "RED"}, {"c": "RED", "d": "RED"}),
        (["null", "Event"], {"v": {"v": None, "id": 2}, "id": 1}, {"v": {"id": 2}, "id": 1}),
        (logical("string", "uuid"), uuid.UUID(int=10), str(uuid.UUID(int=10))),
        (logical("int", "date"), date(2026, 3, 1), "2026-03-01"),
        (logical("int", "time-millis"), time(9, 30), "09:30:00"),
        (logical("long", "timestamp-micros"), NOON, NOON.isoformat()),
    ],
)
def test_a_value_means_what_it_does_in_json(small_registry, kind, value, in_json):
    schema = record(id="int", v=kind)
    sent = small_registry.add(schema) + avro(schema, {"id": 4, "v": value})
    decoder = new_decoder(small_registry.url)
    expected = meaning(decoder, as_json([{"id": 4, "v": in_json}]))
    assert meaning(decoder, [sent]) == expected
    assert meaning(decoder, [sent] * 60) == expected * 60


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (logical("long", "timestamp-millis"), 5_000),
        (["null", logical("long", "local-timestamp-micros")], 5_000_000),
        (logical("long", "timestamp-nanos"), 5_000_000_000),
        ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, 5_000_000),
    ],
)
def test_a_timestamp_is_a_time_in_its_own_unit(small_registry, kind, count):
    written = record(at=["null", "long"] if isinstance(kind, list) else "long")
    sent = small_registry.add(record(at=kind)) + avro(written, {"at": count})
    decoder = new_decoder(small_registry.url, time="at")
    assert decoder.decode([sent]).times.tolist() == [5_000]
    assert decoder.decode([sent, b'{"at": 6}']).times.tolist() == [5_000, 6_000]


def test_long_decimal_ids_stay_apart(small_registry):
    ids = [10**19 + n for n in range(20)]
    rows = [{"id": Decimal(its)} for its in ids]
    schema = record(id=MONEY | {"precision": 20, "scale": 0})
    prefix, decoder = small_registry.add(schema), new_decoder(small_registry.url)
    assert decoder.decode([prefix + avro(schema, row) for row in rows]).ids == ids
    assert decoder.decode([arrow(rows)]).ids == ids
    assert decoder.from_frame(pl.DataFrame(rows)).ids == ids


def test_references_to_other_schemas(small_registry):
    colour = small_registry.add(COLOUR | {"namespace": "paint"})
    car = small_registry.add(record("Car", c="paint.Colour"), references={"paint.Colour": colour})
    event = record(car="Car", other="paint.Colour")
    sent = small_registry.add(event, references={"Car": car, "paint.Colour": colour}) + b"\2\0"
    decoder = new_decoder(small_registry.url)
    assert meaning(decoder, [sent]) == meaning(decoder, [b'{"car":{"c":"blue"},"other":"red"}'])


def test_an_array_of_events_and_a_union_of_kinds_of_event(small_registry):
    many, either = array(record(x="int")), [record("A", a="int"), record("B", b="string")]
    records = [
        small_registry.add(many) + avro(many, [{"x": 1}, {"x": 2}]),
        small_registry.add(either) + avro(either, {"b": "z"}),
    ]
    decoder = new_decoder(small_registry.url)
    assert meaning(decoder, records) == meaning(
        decoder, as_json([[{"x": 1}, {"x": 2}], {"b": "z"}])
    )


@pytest.mark.parametrize(
    ("schema", "body", "cause"),
    [
        (record(next=["null", "Event"]), b"\2" * 500_000, "not valid Avro"),
        (record(v=array("null")), b"\xfe" + b"\xff" * 7 + b"\x7f", "holds nothing"),
        (record(v=array("double")), b"\xfe" + b"\xff" * 7 + b"\x7f", "not valid Avro"),
        (record(v="string"), b"\2\xff", "UTF8"),
        (record(v="Unheard"), b"\0", "can't be used as Avro"),
    ],
    ids=["deep", "endless", "long", "text", "schema"],
)
def test_what_would_never_end_is_a_dead_letter(small_registry, schema, body, cause):
    [[message]] = meaning(new_decoder(small_registry.url), [small_registry.add(schema) + body])
    assert cause in message


def test_a_schema_file_reads_records_with_no_prefix_beside_json(tmp_path):
    schema = record(x="long", s="string")
    (tmp_path / "e.avsc").write_text(json.dumps(schema))
    # The first four begin as a prefix, a JSON object, a JSON array and an Arrow stream do.
    events = [{"x": x, "s": "seventeen letters"} for x in (0, -62, -46, -(2**31), 5)]
    decoder = new_decoder(schema=str(tmp_path / "e.avsc"))
    for event, text in zip(events, as_json(events), strict=True):
        assert meaning(decoder, [avro(schema, event), text]) == meaning(new_decoder(), [text] * 2)


@st.composite
def typed(draw, depth=0):
    """A type, and a strategy for its values."""
    name = f"T{draw(st.uuids()).hex}"
    simple = [
        ("long", st.integers(-5, 5)),
        ("double", st.just(0.5)),
        ("boolean", st.booleans()),
        ("string", st.text("aé", max_size=2)),
        ("bytes", st.binary(max_size=2)),
        (COLOUR | {"name": name}, st.just("BLUE")),
        (["null", "long", "string"], st.sampled_from([None, 1, "a"])),
        (["boolean", "double"], st.sampled_from([True, 0.5])),
    ]
    if depth == 3 or not (shape := draw(st.integers(0, 4))):
        return draw(st.sampled_from(simple))
    kind, values = draw(typed(depth + 1))
    if shape == 1:
        return array(kind), st.lists(values, max_size=2)
    if shape == 2:
        return {"type": "map", "values": kind}, st.dictionaries(st.sampled_from("pq"), values)
    if shape == 3 and not isinstance(kind, list):
        return draw(st.permutations(["null", kind])), st.none() | values
    return record(name, a=kind, n="int"), st.fixed_dictionaries({"a": values, "n": st.just(1)})


@settings(max_examples=300)
@given(st.data())
def test_reading_by_columns_equals_reading_each_record(data):
    kind, values = data.draw(typed())
    schema = record(v=kind)
    records = [avro(schema, {"v": v}) for v in data.draw(st.lists(values, min_size=1, max_size=4))]
    reader = AvroFormat(json.dumps(schema))
    assert reader(records).table.rows() == [reader.read(io.BytesIO(each)) for each in records]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_a_container_file_is_replayed_as_its_json_is(tmp_path, codec):
    schema = record(amount=MONEY, colour=COLOUR, tags=array("string"), label="string")
    rows = [
        {"amount": Decimal(n % 7) / 4, "colour": "RED", "tags": ["t"], "label": "ab"[n % 7 > 2]}
        for n in range(300)
    ]
    with (path := tmp_path / "rows.bin").open("wb") as file:
        fastavro.writer(file, schema, rows, codec, sync_interval=500)
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps(r, default=float) for r in rows))
    from_avro, from_json = (replay(each).to_dict() for each in (path, tmp_path / "rows.jsonl"))
    assert from_avro["events"] == 300
    assert (from_avro["log_loss"], from_avro["confusion"]) == (
        from_json["log_loss"],
        from_json["confusion"],
    )
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"rows\.bin: this file is not valid Avro"):
        replay(path)


def test_the_schema_file_also_reads_a_record_that_follows_json(tmp_path):
    """The Avro record is also valid JSON, though not an event: the digit 2."""
    (tmp_path / "e.avsc").write_text(json.dumps(record(x="long")))
    decoder = new_decoder(schema=str(tmp_path / "e.avsc"))
    assert meaning(decoder, [b'{"x": 25}', b"2"]) == meaning(decoder, [b'{"x": 25}'] * 2)
