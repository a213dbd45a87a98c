"""A shortcut for JSON lines that all have the same flat fields, as a saved table's do.

Without their keys such lines are CSV, which Polars parses on all cores and with no Python object
for each value. Any line of which that is not sure leaves them all to the JSON decoder.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_nb.model.arrays import Indexes
from stream_nb.model.compiled import inline, kernel

FEWEST_LINES, SAMPLE_LINES, MOST_FIELDS = 1_000, 20, 200
KEY = re.compile(r"[\w .:()/-]+")
NUMBER, STRING, BOOLEAN = range(3)
KINDS = {int: NUMBER, float: NUMBER, str: STRING, bool: BOOLEAN}
DTYPES = (pl.Float64, pl.String, pl.Boolean)
QUOTE, BACKSLASH, COMMA, CLOSE, SPACE, NEWLINE, MINUS, PLUS, POINT, ZERO, E = b'"\\,} \n-+.0e'
NULL, TRUE, FALSE = (np.frombuffer(word, np.uint8) for word in (b"null", b"true", b"false"))

Bytes = NDArray[np.uint8]


def regular_frame(lines: Sequence[bytes], longest: int) -> pl.DataFrame | None:
    """The lines as a frame, or None if they are few, or any is irregular or over `longest` bytes.

    >>> regular_frame([b'{"x": 1, "label": "a"}', b'{"x": null, "label": "b"}'] * 500, 99).row(1)
    (None, 'b')
    """
    if len(lines) < FEWEST_LINES or not (kinds := _kinds(lines[:: len(lines) // SAMPLE_LINES])):
        return None
    keys = [f'{"," if at else "{"}"{key}":'.encode() for at, key in enumerate(kinds)]
    values = without_keys(
        np.frombuffer(b"\n".join([*lines, b""]), np.uint8),
        np.frombuffer(b"".join(keys), np.uint8),
        np.cumsum([0, *map(len, keys)]),
        np.array(list(kinds.values())),
        longest,
    )
    schema = {key: DTYPES[kind] for key, kind in kinds.items()}
    with suppress(pl.exceptions.PolarsError):  # For one, text that is not UTF-8.
        if len(values):
            frame = pl.read_csv(values.tobytes(), has_header=False, schema=schema)
            return frame if frame.height == len(lines) else None
    return None


def _kinds(sample: Sequence[bytes]) -> dict[str, int] | None:
    """Each field's kind, if the sample has the same fields throughout, and each of one kind."""
    try:
        events = [msgspec.json.decode(line, type=dict) for line in sample]
    except (ValueError, RecursionError):
        return None
    keys = list(events[0])
    if not 1 < len(keys) <= MOST_FIELDS or any(list(event) != keys for event in events):
        return None
    found: dict[str, int] = {}
    for key in keys:
        kinds = {KINDS.get(type(e[key])) for e in events if e[key] is not None} or {NUMBER}
        if (kind := kinds.pop()) is None or kinds or not KEY.fullmatch(key):
            return None
        found[key] = kind
    return found


@kernel
def without_keys(text: Bytes, keys: Bytes, starts: Indexes, kinds: Indexes, longest: int) -> Bytes:
    """Lines as CSV, or nothing if one is irregular. `keys` has what comes before each value.

    An unsigned index spares Numba's test for a negative one.
    """
    values, size, at = np.empty(len(text), np.uint8), 0, 0
    while at < len(text):
        line = at
        for field in range(len(kinds)):
            for place in range(starts[field], starts[field + 1]):
                if text[np.uintp(at)] != keys[np.uintp(place)]:
                    return values[:0]
                at += 1
                if place == starts[field] and text[np.uintp(at)] == SPACE:
                    at += 1
            if text[np.uintp(at)] == SPACE:
                at += 1
            if kinds[field] == NUMBER:
                end = _after_number(text, at)
            elif kinds[field] == STRING:
                end = _after_string(text, at)
            else:
                end = max(_after(text, at, TRUE), _after(text, at, FALSE))
            for place in range(at, end):
                values[np.uintp(size + place - at)] = text[np.uintp(place)]
            size += max(end - at, 0) + 1
            values[size - 1] = COMMA
            if (at := end if end > at else _after(text, at, NULL)) < 0:
                return values[:0]
        if text[at] != CLOSE or text[at + 1] != NEWLINE or at - line >= longest:
            return values[:0]
        values[size - 1], at = NEWLINE, at + 2
    return values[:size]


# These give the position after a value, or -1. None can pass the line feed that ends the text.
@inline
def _after(text: Bytes, at: int, word: Bytes) -> int:
    for place in range(len(word)):
        if text[at + place] != word[place]:
            return -1
    return at + len(word)


@inline
def _after_string(text: Bytes, at: int) -> int:
    """One without escapes."""
    if text[at] != QUOTE:
        return -1
    for end in range(at + 1, len(text)):
        letter = text[np.uintp(end)]
        if letter < SPACE or letter in (QUOTE, BACKSLASH):
            return end + 1 if letter == QUOTE else -1
    return -1


@inline
def _after_number(text: Bytes, at: int) -> int:
    """One that is in range, and exact if it is an integer."""
    at += text[np.uintp(at)] == MINUS
    end = _after_digits(text, at)
    if end < 0 or end - at > 15 or (end - at > 1 and text[at] == ZERO):
        return -1
    if text[np.uintp(end)] == POINT:
        end = _after_digits(text, end + 1)
    if end > 0 and text[np.uintp(end)] == E:
        at = end + 1 + (text[end + 1] == MINUS or text[end + 1] == PLUS)
        end = _after_digits(text, at)
        return end if end - at <= 2 else -1
    return end


@inline
def _after_digits(text: Bytes, at: int) -> int:
    end = at
    while ZERO <= text[np.uintp(end)] <= ZERO + 9:
        end += 1
    return end if end > at else -1
