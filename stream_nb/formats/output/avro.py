"""Predictions as Avro. A record is its fields one after another, so the last is added apart."""

import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyruhvro

from stream_nb.formats.output.answers import Answers
from stream_nb.formats.output.arrow import columns
from stream_nb.formats.parsed import to_json

SCHEMA = Path(__file__).with_name("prediction.avsc").read_text()
*_OTHERS, _KEPT = json.loads(SCHEMA)["fields"]
_WITHOUT_KEPT = json.dumps(json.loads(SCHEMA) | {"fields": _OTHERS})
_KEPT_TYPE = fastavro.parse_schema(_KEPT["type"])


class Writer:
    """Writes a record for each event."""

    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix

    def __call__(self, answers: Answers) -> tuple[Sequence[int], list[bytes]]:
        batch = pa.record_batch(columns(answers))
        [records] = pyruhvro.serialize_record_batch(batch, _WITHOUT_KEPT, 1)
        kept = pa.array(map(_encode, answers.kept)) if answers.kept else _encode({})
        whole = pc.binary_join_element_wise(self._prefix, records, kept, b"")
        return range(len(answers)), whole.to_pylist()


def _encode(kept: dict[str, Any]) -> bytes:
    """What no branch of the union can hold is written as JSON."""
    flat = {
        name: value if _fits(value) else to_json(value).decode() for name, value in kept.items()
    }
    fastavro.schemaless_writer(stream := BytesIO(), _KEPT_TYPE, flat)
    return stream.getvalue()


def _fits(value: Any) -> bool:
    return abs(value) < 2**63 if type(value) is int else not isinstance(value, dict | list)
