"""The envelopes of Kafka Connect and Debezium, around a row of a database.

>>> unwrap_json(b'{"schema": null, "payload": {"op": "c", "after": {"id": 7}}}')
{'op': 'c', 'after': {'id': 7}}
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from stream_nb.formats.logical import Conversion, binary, conversion, convert, of_fields, of_items
from stream_nb.formats.parsed import Parsed, gather, not_an_object, undecodable
from stream_nb.formats.records import parse_or_fault
from stream_nb.settings.events import EventSettings
from stream_nb.table.paths import dig
from stream_nb.table.rejection import Rejection

_PLACEHOLDER = "__debezium_unavailable_value"
UNCHANGED = _PLACEHOLDER, [_PLACEHOLDER], binary(_PLACEHOLDER.encode())
"""What PostgreSQL's connector writes for large text, arrays or bytes that an update left alone."""
DELETED = "__deleted"
"""The field in which Debezium's unwrapping transformation can mark a delete."""


class _Enveloped(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: Any


_ENVELOPED = msgspec.json.Decoder(_Enveloped)


def advice(fields: Collection[str]) -> str | None:
    """The setting to make, if these are the dotted names of an envelope that was not opened."""
    tops = {".".join(name.split(".")[:depth]) for name in fields for depth in (1, 2)}
    if {"op", "source", "after"} <= tops or {"payload.op", "payload.after"} <= tops:
        return 'these look like Debezium\'s changes; set events.envelope = "debezium"'
    if {"schema.type", "payload"} <= tops:
        return 'these look like Kafka Connect\'s records; set events.envelope = "connect"'
    return None


def parse_connect(records: Sequence[bytes]) -> Parsed:
    """JSON records as Connect writes them, with or without their schemas."""
    return gather(list(map(unwrap_json, records)))


def unwrap_json(record: bytes) -> Any:
    """A record's payload as its schema explains it, all of it if it has none, or its fault."""
    with suppress(ValueError, RecursionError):
        enveloped = _ENVELOPED.decode(record)
        try:
            return convert(enveloped.payload, _conversion_of(bytes(enveloped.schema)))
        except Exception as error:
            return undecodable("for its Connect schema", error)
    return parse_or_fault(record)


@lru_cache(32)
def _conversion_of(schema: bytes) -> Conversion:
    return _conversion(msgspec.json.decode(schema) or {})


def _conversion(schema: dict[str, Any]) -> Conversion:
    if its := conversion(schema.get("name"), (schema.get("parameters") or {}).get("scale", 0)):
        return its
    match schema.get("type"):
        case "struct":
            return of_fields({field["field"]: _conversion(field) for field in schema["fields"]})
        case "array":
            return of_items(_conversion(schema["items"]))
        case "map" if schema["keys"]["type"] == "string":
            return of_items(_conversion(schema["values"]))
        case "bytes":
            return binary
    return None


def unwrap_changes(parsed: Parsed, settings: EventSettings) -> tuple[Parsed, dict[int, Any]]:
    """Debezium's changes as events; and for each record that deletes a row, that row.

    An update that has a label becomes just a label, since its other columns may give it away.
    """
    rows, events = [], []
    deleted: dict[int, Any] = {}
    paths = [path for path in (settings.id, settings.label, settings.time) if path]
    for row, change in enumerate(parsed.table.rows()):
        record, operation, event = int(parsed.records[row]), change.get("op"), change.get("after")
        if not isinstance(operation, str) or not isinstance(change.get("source", event), dict):
            # Debezium's own transformation has unwrapped it.
            if change.get(DELETED) in ("true", True):
                deleted[record] = change
                continue
            event = change
        elif operation == "d":
            deleted[record] = change.get("before")
            continue
        elif operation not in ("c", "r", "u"):
            parsed.skipped += 1
            continue
        elif not isinstance(event, dict):
            fault = not_an_object(event)
            parsed.rejections.append(Rejection(record, fault.reason, f"'after': {fault}"))
            continue
        kept = {name: value for name, value in event.items() if value not in UNCHANGED}
        is_update = operation == "u" and event is not change
        if is_update and settings.is_label(dig(kept, settings.label)):
            kept = {path: dig(kept, path) for path in paths}
        kept.pop(DELETED, None)
        rows.append(row)
        events.append(kept)
    return parsed.take(np.array(rows, np.int64), events), deleted
