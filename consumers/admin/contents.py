"""What the records of the output and dead-letter topics hold, in any format, as plain values."""

import sys
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import msgspec

from consumers.admin.records import Record
from stream_nb.engine.records.labels import LabelReader
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.registry import Registry
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits
from stream_nb.settings.service import Settings
from stream_nb.values import id_text

Values = dict[str, Any]

SCHEMAS = {"avro": "prediction.avsc", "protobuf": "prediction.proto"}
"""Without a registry, a prediction does not name its schema."""


class _Prediction(msgspec.Struct):
    model: str
    prediction: str | None = None
    probabilities: dict[str, float] | None = None
    label: str | None = None


class Contents:
    """Decodes predictions and dead letters.

    Raises TryLater while a registry that it needs is away.
    """

    def __init__(self, settings: Settings) -> None:
        registry = Registry.of(settings.schema_registry)
        unlimited = Limits(record_bytes=sys.maxsize)
        name = SCHEMAS.get(settings.output.format)
        schema = name and str(files("stream_nb.formats.output") / name)
        self._outputs = Decoder(EventSettings(label="", schema=schema), unlimited, registry)
        self._inputs = Decoder(settings.events, unlimited, registry, settings.engine.ids_per)
        labels = LabelReader(settings.engine)
        self._labels = Decoder(labels.names, unlimited, registry, labels.per)
        self._label_topic = settings.topics.labels
        self.unreadable: Record | None = None
        """The first record that `predictions` could not decode, perhaps for its format."""

    def predictions(
        self, records: Sequence[Record], id: str | None = None, tenant: str | None = None
    ) -> Iterator[Values]:
        """Each prediction as it was published, with its record's `time`.

        What some other program has written to the topic is left out.
        """
        events = self._outputs.decode([record.value for record in records])
        if events.rejections and not self.unreadable:
            self.unreadable = records[events.rejections[0].record or 0]
        for row, at in enumerate(events.records.tolist()):
            if id is None or (events.ids is not None and id_text(events.ids[row]) == id):
                said = events.table.row(row)
                if _is_prediction(said) and tenant in (None, said.get("tenant")):
                    given = {name: value for name, value in said.items() if value is not None}
                    yield {"time": _time(records[at]), "prediction": None, **given}

    def dead_letters(
        self, records: Sequence[Record], id: str | None = None, tenant: str | None = None
    ) -> Iterator[Values]:
        """Each dead letter, with the `events` that can be read in it. An id may be its key."""
        for record in records:
            is_label = self._label_topic and record.header("topic") == self._label_topic
            decoder = self._labels if is_label else self._inputs
            events = decoder.decode([record.value], [record.key], [record.headers])
            if tenant not in (None, *(events.tenants.names if events.tenants else ())):
                continue
            ids = map(id_text, () if events.ids is None else events.ids)
            if id is None or id in ids or record.key == id.encode(errors="replace"):
                yield {
                    "time": _time(record),
                    "reason": record.header("reason"),
                    "message": record.header("message"),
                    "topic": record.header("topic"),
                    "partition": record.number("partition"),
                    "offset": record.number("offset"),
                    "truncated": record.header("truncated") is not None,
                    "key": _text(record.key),
                    "headers": [[name, _text(value)] for name, value in record.their_headers],
                    "value": _text(record.value),
                    "events": events.table.rows(),
                }


def _is_prediction(said: Values) -> bool:
    try:
        msgspec.convert(said, _Prediction)
    except msgspec.ValidationError:
        return False
    return True


def _time(record: Record) -> str:
    return datetime.fromtimestamp(record.time / 1000, UTC).isoformat(timespec="milliseconds")


def _text(data: bytes | None) -> str | Values | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(data or b"").decode()}
