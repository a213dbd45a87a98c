import io
import json
from functools import cache

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf import json_format

from consumers.kafka import Partition, Records
from consumers.worker.outputs import TRUNCATED, Envelopes
from stream_nb.formats.output import Answers, avro, protobuf, writer
from stream_nb.formats.output.answers import Predicted
from stream_nb.formats.protobuf import ProtobufFormat
from stream_nb.model.explanation import Explanation
from tests.formats.support import as_json, new_decoder

FORMATS = ["json", "avro", "protobuf", "arrow"]
EVENTS = [
    {"id": 7, "amount": 5, "shop": {"name": "é"}},
    [{"id": "b", "label": "z", "amount": 2.5}, {"id": "c", "amount": 1.5, "tags": ["x"]}],
    {"amount": True},
]
new_writer = cache(lambda format: writer(format, None, ""))
message_type = cache(lambda: ProtobufFormat(protobuf.SCHEMA).message().type)


def answers(events=EVENTS, **options):
    """Of the four, the first knew no class, the second two, and the last abstained."""
    outcome = Predicted(
        names=None,
        model="m",
        events=new_decoder().decode(as_json(events)),
        classes=["z", "a", "k"],
        rows=np.arange(4),
        probabilities=np.array([[0, 0, 0], [0.75, 0.25, 0], [0.5, 0, 0.5], [0.25, 0.25, 0.5]]),
        predicted=np.int32([-1, 0, 2, -1]),
        known=np.int32([0, 2, 3, 3]),
        learned=np.arange(4),
        explanations=[None, Explanation("z", "a", 1.5, 0, {"amount": 1.5}), None, None],
    )
    return Answers.of(outcome, 3, [10, 11, 12], **options)


def read(format, record):
    """A record's predictions, without the fields that say nothing."""
    if format == "json":
        found = json.loads(record)
    elif format == "avro":
        found = fastavro.schemaless_reader(io.BytesIO(record), json.loads(avro.SCHEMA))
    elif format == "arrow":
        found = pa.ipc.open_stream(record).read_all().to_pylist(maps_as_pydicts="strict")
    else:
        message = message_type().FromString(record)
        numbers = {"learned": message.learned, "offset": message.offset}
        found = json_format.MessageToDict(message) | numbers
    said = found if isinstance(found, list) else [found]
    return [{k: v for k, v in its.items() if v or k == "learned"} for its in said]


def written(format, answers):
    return [its for record in new_writer(format)(answers)[1] for its in read(format, record)]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_says_the_same(format):
    why = {"against": "a", "contributions": {"amount": 1.5}}
    expected = [
        {"id": 7 if format == "json" else "7", "offset": 10},
        {"id": "b", "prediction": "z", "probabilities": {"a": 0.25, "z": 0.75}, "offset": 11}
        | {"label": "z", "explanation": why},
        {"id": "c", "prediction": "k", "probabilities": {"a": 0, "k": 0.5, "z": 0.5}, "offset": 11},
        {"probabilities": {"a": 0.25, "k": 0.5, "z": 0.25}, "abstained": True, "offset": 12},
    ]
    common = {"model": "m", "partition": 3}
    assert written(format, answers()) == [
        e | common | {"learned": n} for n, e in enumerate(expected)
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_top_shows_the_likeliest_known_classes(format):
    def shown(top):
        return [its.get("probabilities") for its in written(format, answers(top=top))]

    assert shown(1) == [None, {"z": 0.75}, {"k": 0.5}, {"k": 0.5}]
    assert shown(2)[1:] == [{"z": 0.75, "a": 0.25}, {"k": 0.5, "z": 0.5}, {"k": 0.5, "a": 0.25}]
    assert (shown(9), shown(0)) == (shown(None), [None] * 4)


@pytest.mark.parametrize("format", FORMATS)
def test_keep_echoes_fields(format):
    said = written(format, answers(keep=["amount", "shop.name", "tags", "absent"]))
    assert [{k: v for k, v in its["fields"].items() if v is not None} for its in said] == [
        {"amount": 5, "shop.name": "é"},
        {"amount": 2.5},
        {"amount": 1.5, "tags": ["x"] if format == "json" else '["x"]'},
        {"amount": True},
    ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("odd", [10**30, 2**63, {"a": [{}]}, "\0", None])
def test_no_id_or_kept_value_stops_the_writer(format, odd):
    events = [{"id": 10**30, "v": odd}, [{"id": 1.5, "v": odd}, {"id": True, "v": 0.5}], {"id": ""}]
    assert len(written(format, answers(events, keep=["v"]))) == 4


@pytest.mark.parametrize("format", FORMATS)
def test_each_record_gets_its_inputs_key_and_fits_its_topic(format):
    events = [{"id": "a", "v": "x" * 9000}, [{"id": i, "v": "x" * 5000} for i in "bc"], {"id": "d"}]
    offsets = np.arange(3)
    records = Records(Partition("t", 3), offsets, offsets, [b"0", b"1", b"2"], [], [None] * 3)
    envelopes = Envelopes(new_writer(format), [], 8000)
    values, keys, headers = envelopes.wrap(records, answers(events, keep=["v"]))
    said = [its for value in values for its in read(format, value)]
    assert [its["id"] for its in said] == ["a", "b", "c", "d"]
    assert ["fields" in its for its in said] == [False, True, True, False]
    assert keys == [b"0", b"1", b"1", b"2"]
    assert [TRUNCATED in dict(its) for its in headers] == [True, False, False, False]
