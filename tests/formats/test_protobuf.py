import base64
from functools import cache

import pytest
from google.protobuf import json_format

from stream_nb.formats.protobuf import ProtobufFormat
from tests.formats.support import as_json, meaning, new_decoder

SHOP = """
syntax = "proto3";
package shop;
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "google/type/decimal.proto";
import "confluent/type/decimal.proto";
message Order {
  enum Colour { RED = 0; BLUE = 1; }
  message Line { int64 count = 1; repeated string tags = 2; }
  string id = 1;
  double amount = 2;
  optional double tip = 3;
  Colour colour = 4;
  oneof payer { int32 account = 5; string card = 6; }
  Line first = 7;
  repeated Line lines = 8;
  map<int32, Line> shelves = 9;
  repeated float sizes = 10;
  bytes digest = 11;
  google.protobuf.Timestamp at = 12;
  google.protobuf.Duration took = 13;
  google.protobuf.Int32Value age = 14;
  google.type.Date day = 15;
  MORE
}
message Label { string id = 1; string label = 2; }
"""
BY_COLUMNS = SHOP.replace("MORE", "")
ONE_BY_ONE = SHOP.replace(
    "MORE",
    """Order parent = 20; google.protobuf.Struct extra = 21;
    google.type.Decimal price = 22; confluent.type.Decimal tax = 23;""",
)
DEFAULTS = {"amount": 0, "colour": "RED"}
compiled = cache(ProtobufFormat)


def encode(schema, event, indexes=(0,)):
    message = compiled(schema).message(indexes).type()
    return json_format.ParseDict(event, message).SerializeToString()


SAME = [
    {"id": "a", "amount": 2.5, "tip": 0, "colour": "BLUE", "age": 0},
    {"account": 0, "sizes": [0.5, 2], "first": {"count": 3, "tags": ["x"]}},
    {"card": "visa", "lines": [{"count": 1}, {"count": 2}], "shelves": {"7": {"count": 1}}},
    {"at": "2026-03-01T12:00:00.250Z"},
    {},
]
SPELLED_OTHERWISE = [
    ({"day": {"year": 2026, "month": 3}}, {"day": "2026-03-01"}),
    ({"digest": "/wA=", "took": "1.5s"}, {"digest": "ff00", "took": 1.5}),
    (
        {"day": {"year": 2026, "month": 3, "day": 1}, "colour": 9},
        {"day": "2026-03-01", "colour": 9},
    ),
]
BEYOND = [
    ({"extra": {"a": [1, 2], "b": "c"}}, {"extra": {"a": [1, 2], "b": "c"}}),
    (
        {"price": {"value": "1.25"}, "tax": {"value": "BOI=", "scale": 2}},
        {"price": 1.25, "tax": 12.5},
    ),
    ({"parent": {"tip": 1}}, {"parent": DEFAULTS | {"tip": 1}}),
]


@pytest.mark.parametrize(("schema", "more"), [(BY_COLUMNS, []), (ONE_BY_ONE, BEYOND)], ids="ab")
def test_messages_mean_what_they_do_in_json(small_registry, schema, more):
    assert bool(compiled(schema).message().handler) == (schema == BY_COLUMNS)
    prefix = small_registry.add(schema, "PROTOBUF") + b"\0"
    pairs = [(event, event) for event in SAME] + SPELLED_OTHERWISE + more
    records = [prefix + encode(schema, event) for event, _ in pairs]
    decoder = new_decoder(small_registry.url, time="at")
    expected = meaning(decoder, as_json(DEFAULTS | event for _, event in pairs))
    assert meaning(decoder, records * 10) == expected * 10
    assert [meaning(decoder, [each])[0] for each in records] == expected


def test_message_indexes_pick_the_type(small_registry):
    prefix = small_registry.add(BY_COLUMNS, "PROTOBUF")
    label, line = {"id": "a", "label": "ok"}, {"count": 3}
    records = [
        prefix + b"\2\2" + encode(BY_COLUMNS, label, (1,)),
        prefix + b"\0",
        prefix + b"\4\0\0" + encode(BY_COLUMNS, line, (0, 0)),
        prefix + b"\2\x08",
        prefix + b"\x06",
    ]
    decoder = new_decoder(small_registry.url)
    *good, [unknown], [cut] = meaning(decoder, records)
    assert good == meaning(decoder, as_json([label, DEFAULTS, line]))
    assert ("no such message" in unknown, "indexes" in cut) == (True, True)


PLACE = 'syntax = "proto3"; package geo; message Place { string city = 1; }'
TRIP = 'syntax = "proto3"; import "geo/place.proto"; message Trip { geo.Place to = 1; }'
TO_OSLO = b"\x0a\x06\x0a\x04Oslo"


@pytest.mark.parametrize("serialized", [False, True])
def test_imports_come_from_the_registrys_references(small_registry, serialized):
    place = base64.b64encode(compiled(PLACE).file.serialized_pb).decode() if serialized else PLACE
    references = {"geo/place.proto": small_registry.add(place, "PROTOBUF")}
    with_them = small_registry.add(TRIP, "PROTOBUF", references) + b"\0" + TO_OSLO
    without = small_registry.add(TRIP, "PROTOBUF") + b"\0" + TO_OSLO
    [[event], [message]] = meaning(new_decoder(small_registry.url), [with_them, without])
    assert event[-1] == [("cto.city", "oslo", 1)]
    assert "geo/place.proto" in message


def test_a_schema_file_imports_from_its_folder(tmp_path):
    (tmp_path / "geo").mkdir()
    (tmp_path / "geo" / "place.proto").write_text(PLACE)
    (tmp_path / "trip.proto").write_text(TRIP)
    [[event], [empty]] = meaning(new_decoder(schema=str(tmp_path / "trip.proto")), [TO_OSLO, b""])
    assert (event[-1], empty[-1]) == ([("cto.city", "oslo", 1)], [])


def test_a_mistake_in_a_schema_file_is_named(tmp_path):
    (tmp_path / "e.proto").write_text('syntax = "proto3";\nmessage E { text a = 1; }')
    with pytest.raises(ValueError, match=r'events\.schema: .*line 2.*"text" is not defined'):
        new_decoder(schema=str(tmp_path / "e.proto")).decode([b""])
