"""Predictions as Protobuf. Messages that are joined are merged, so kept fields are added apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_nb.formats.output.answers import Answers
from stream_nb.formats.output.arrow import columns
from stream_nb.formats.parsed import to_json
from stream_nb.formats.protobuf import FIRST_MESSAGE, ProtobufFormat

SCHEMA = Path(__file__).with_name("prediction.proto").read_text()
_ENTRY = 'syntax = "proto3"; message Entry { string key = 1; double value = 2; }'
"""On the wire a map is a list of these, which ptars writes faster by themselves."""


class Writer:
    """Writes a record for each event."""

    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix and prefix + FIRST_MESSAGE
        self._type = ProtobufFormat(SCHEMA).message().type
        without_kept = SCHEMA.replace("google.protobuf.Struct fields =", "reserved")
        as_entries = without_kept.replace(
            "map<string, double> probabilities", "repeated bytes probabilities"
        )
        self._write = ProtobufFormat(as_entries).message().handler.record_batch_to_array
        self._write_entries = ProtobufFormat(_ENTRY).message().handler.record_batch_to_array

    def __call__(self, answers: Answers) -> tuple[Sequence[int], list[bytes]]:
        fields = columns(answers)
        shares = fields["probabilities"]
        entries = self._write_entries(pa.RecordBatch.from_struct_array(shares.values))
        fields["probabilities"] = pa.ListArray.from_arrays(shares.offsets, entries)
        records = self._write(pa.record_batch(fields))
        kept = pa.array(map(self._encode, answers.kept)) if answers.kept else b""
        whole = pc.binary_join_element_wise(self._prefix, records, kept, b"")
        return range(len(answers)), whole.to_pylist()

    def _encode(self, kept: dict[str, Any]) -> bytes:
        """What a double can't hold, or a reader might find too deep, is written as JSON."""
        flat = {name: v if _fits(v) else to_json(v).decode() for name, v in kept.items()}
        record: bytes = self._type(fields=flat).SerializeToString()
        return record


def _fits(value: Any) -> bool:
    return abs(value) <= 2**53 if type(value) is int else not isinstance(value, dict | list)
