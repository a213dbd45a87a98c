"""Predictions and dead letters as records that the broker will take."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from consumers.kafka import Headers, Records
from stream_nb.formats.output import Answers, Write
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
    """Writes predictions, each with its input's key, and the headers whose names fit `keep`."""

    def __init__(self, write: Write, keep: Sequence[str], room: int) -> None:
        names = re.compile("|".join(map(fnmatch.translate, keep)), re.IGNORECASE)
        self._kept = lru_cache(1000)(names.fullmatch)
        self._write, self._room = write, room

    def wrap(self, records: Records, answers: Answers) -> Columns:
        starts, values = self._write(answers)
        keys: Sequence[bytes | None] = records.keys
        answered: Sequence[int] = range(len(keys))
        if len(answers) != len(keys) or answers.in_array.any():
            answered = answers.records.take(starts).tolist()
            keys = list(map(keys.__getitem__, answered))
        largest = max(map(len, values)) + max(map(len, filter(None, keys)), default=0)
        headers = None
        if any(records.headers):
            kept = self._kept
            headers = [
                its and [header for header in its if kept(header[0])]
                for its in map(records.headers.__getitem__, answered)
            ]
            largest += max(map(size_of, filter(None, headers)), default=0)
        if largest <= self._room:
            return values, keys, headers
        spans = map(slice, starts, [*starts[1:], len(answers)])
        each = zip(spans, values, keys, headers or [None] * len(keys), strict=True)
        fitted = [part for s, v, k, h in each for part in self._fit(answers, s, v, k, h or [])]
        return [v for v, _, _ in fitted], [k for _, k, _ in fitted], [h for _, _, h in fitted]

    def _fit(
        self, answers: Answers, span: slice, value: bytes, key: bytes | None, headers: Headers
    ) -> Iterator[tuple[bytes, bytes | None, Headers]]:
        """An array is split. A single prediction loses its bulkiest parts, and is flagged."""
        envelope = len(key or b"") + size_of(headers)
        if len(value) + envelope <= self._room:
            yield value, key, headers
            return
        flag: Headers = [(TRUNCATED, b"%d" % len(value))]
        middle = (span.start + span.stop) // 2
        if envelope > self._room // 2 and headers != flag:
            key = key if len(key or b"") < self._room // 4 else None
            yield from self._fit(answers, span, value, key, flag)
        elif middle > span.start:
            for half in slice(span.start, middle), slice(middle, span.stop):
                yield from self._fit(answers, half, self._write(answers[half])[1][0], key, headers)
        else:
            flagged = [header for header in headers if header[0] != TRUNCATED] + flag
            yield self._write(answers[span].brief())[1][0], key, flagged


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
    size = len(value or b"") + len(key or b"") + size_of(theirs)
    if size > room - OUR_HEADER_BYTES and size + size_of(ours) > room:
        ours.append((TRUNCATED, b"%d" % len(value or b"")))
        key = key and key[: room // 4]
        theirs = theirs if size_of(theirs) < room // 4 else []
        value = value and value[: room - len(key or b"") - size_of(theirs + ours)]
    return value, key, theirs + ours


def size_of(headers: Headers) -> int:
    size = 0
    for name, value in headers:
        size += len(name.encode()) + len(value or b"") + HEADER_FRAMING
    return size
