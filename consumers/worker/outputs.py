"""Predictions and dead letters as records that the broker will take."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from consumers.kafka import Headers, Records
from stream_nb.table.rejection import Origin, Rejection

TRUNCATED = "stream-nb-truncated"
MESSAGE_LETTERS = 300
OUR_HEADER_BYTES = 4 * MESSAGE_LETTERS + 500
"""The most that a dead letter's own headers add up to."""
HEADER_FRAMING = 10

Record = tuple[bytes | None, bytes | None, Headers]
"""A value, a key and headers."""
Columns = tuple[Sequence[bytes], Sequence[bytes | None], Sequence[Headers | None] | None]


class Envelopes:
    """Gives each prediction its input's key, and the headers whose names fit `keep`."""

    def __init__(self, keep: Sequence[str], room: int) -> None:
        names = re.compile("|".join(map(fnmatch.translate, keep)), re.IGNORECASE)
        self._kept = lru_cache(1000)(names.fullmatch)
        self._room = room

    def wrap(self, records: Records, answered: list[int], values: list[bytes]) -> Columns:
        keys: Sequence[bytes | None] = records.keys
        if len(answered) < len(keys):
            keys = list(map(keys.__getitem__, answered))
        largest = max(map(len, values)) + max(map(len, filter(None, keys)), default=0)
        headers = None
        if any(records.headers):
            kept = self._kept
            headers = [
                its and [header for header in its if kept(header[0])]
                for its in map(records.headers.__getitem__, answered)
            ]
            largest += max(map(_size, filter(None, headers)), default=0)
        if largest <= self._room:
            return values, keys, headers
        each = zip(values, keys, headers or [None] * len(keys), strict=True)
        fitted = [part for v, k, h in each for part in self._fit(v, k, h or [])]
        return [v for v, _, _ in fitted], [k for _, k, _ in fitted], [h for _, _, h in fitted]

    def _fit(
        self, value: bytes, key: bytes | None, headers: Headers
    ) -> Iterator[tuple[bytes, bytes | None, Headers]]:
        """An array is split. A single prediction loses its bulkiest parts, and is flagged."""
        envelope = len(key or b"") + _size(headers)
        if len(value) + envelope <= self._room:
            yield value, key, headers
            return
        flag: Headers = [(TRUNCATED, b"%d" % len(value))]
        items = msgspec.json.decode(value, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
        if envelope > self._room // 2 and headers != flag:
            yield from self._fit(value, key if len(key or b"") < self._room // 4 else None, flag)
        elif isinstance(items, list) and len(items) > 1:
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                yield from self._fit(msgspec.json.encode(half), key, headers)
        else:
            flagged = [header for header in headers if header[0] != TRUNCATED] + flag
            yield msgspec.json.encode(_brief(msgspec.json.decode(value))), key, flagged


def _brief(prediction: Any) -> Any:
    if isinstance(prediction, list):
        return list(map(_brief, prediction))
    return {k: v for k, v in prediction.items() if k not in ("probabilities", "explanation")}


def dead_letter(rejection: Rejection, records: Records | None, origin: Origin, room: int) -> Record:
    """The rejected bytes, with their key and headers. `origin` serves if nothing else tells."""
    at, reason, message, value, earlier = rejection
    topic, partition, offset = earlier if earlier and earlier.topic else origin
    key = None
    theirs: Headers = []
    if records and at is not None:
        (topic, partition), offset, key = records.partition, records.offsets[at], records.keys[at]
        value = records.values[at] if value is None else value
        if headers := records.headers[at]:
            theirs = [header for header in headers if not header[0].startswith("stream-nb-")]
    ours: Headers = [
        ("stream-nb-reason", reason.encode()),
        ("stream-nb-message", message[:MESSAGE_LETTERS].encode(errors="replace")),
        ("stream-nb-topic", topic.encode()),
        ("stream-nb-partition", b"%d" % partition),
        ("stream-nb-offset", b"%d" % offset),
    ]
    size = len(value or b"") + len(key or b"") + _size(theirs)
    if size > room - OUR_HEADER_BYTES and size + _size(ours) > room:
        ours.append((TRUNCATED, b"%d" % len(value or b"")))
        key = key and key[: room // 4]
        theirs = theirs if _size(theirs) < room // 4 else []
        value = value and value[: room - len(key or b"") - _size(theirs + ours)]
    return value, key, theirs + ours


def _size(headers: Headers) -> int:
    size = 0
    for name, value in headers:
        size += len(name.encode()) + len(value or b"") + HEADER_FRAMING
    return size
