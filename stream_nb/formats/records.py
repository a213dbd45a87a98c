"""Parsing records, which hold one event or an array of them, into a table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import iadd
from typing import Any

import msgspec

from stream_nb.table.columns import FEW_ROWS, Column, Table, is_dense, tabulate
from stream_nb.table.paths import overlap
from stream_nb.table.rejection import Reason, RejectedError, Rejection
from stream_nb.values import as_json_type

Parse = Callable[[bytes], Any]

_JSON = msgspec.json.Decoder(dict[str, Any] | list[Any])
# Here an overflow becomes infinity, to be rejected by its field's name.
_ANY_JSON = msgspec.json.Decoder(float_hook=float)
_CHECK = msgspec.json.Encoder(enc_hook=as_json_type)
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN', re.DOTALL)
RELEARN_AFTER = 500
"""Batches after which the expected fields are found anew, so that vanished ones drop out."""


@dataclass
class Parsed:
    """The events of some records.

    `positions` has each event's record, and its place in that record's array or None. It is
    itself None when each record is one event.
    """

    table: Table
    positions: tuple[list[int], list[int | None]] | None = None
    rejections: list[Rejection] = field(default_factory=list)
    skipped: int = 0


class _Strangers(list[Any]):
    """An array of which some element is not an event of the expected fields."""


def to_json(event: Any) -> bytes:
    """An event, or what stood in for one, as JSON."""
    return msgspec.json.encode(event, enc_hook=as_json_type)


def elements(record: bytes) -> list[bytes]:
    """The elements of a JSON array, byte for byte."""
    return list(map(bytes, _ELEMENTS.decode(_with_nulls(record))))


class JsonParser:
    """Parses JSON into structs of the fields seen so far, which is thrice as fast as into dicts."""

    def __init__(self) -> None:
        self._names: tuple[str, ...] = ()
        self._uses = 0

    def parse(self, records: Sequence[bytes | None], limit: int) -> Parsed:
        """Parse records of at most `limit` bytes each."""
        self._uses += 1
        if self._uses % RELEARN_AFTER == 0:
            self._names = ()
        decode = _struct_decoder(self._names)
        results = (
            None if decode is None or _are_few(records) else _parse_all(records, decode, limit)
        )
        kinds = set(map(type, results or ()))
        if results is None or dict in kinds or _Strangers in kinds:
            parsed = _gather(_parse_all(records, _JSON.decode, limit), records, None)
        else:
            parsed = _gather(results, records, self._names, kinds)
        if parsed.table.dicts is None and tuple(parsed.table.columns) != self._names:
            found = tuple(parsed.table.columns)
            both = dict.fromkeys(self._names + found)
            fits = is_dense(len(both), len(found) / 2) and not overlap(both)
            self._names = tuple(both) if fits else found
        elif parsed.table.size >= FEW_ROWS and parsed.table.dicts is not None:
            self._names = ()
        return parsed


def parse_with(decoder: Parse, records: Sequence[bytes | None], limit: int) -> Parsed:
    """Parse records with the user's function, whose errors reject only their own record."""

    def parse(record: bytes) -> Any:
        try:
            event = decoder(record)
        except Exception as error:
            message = f"the decoder raised {type(error).__name__}: {error}"
            return RejectedError(
                message[:500].encode(errors="replace").decode(), Reason.UNDECODABLE
            )
        try:
            _CHECK.encode(event)
        except UnicodeEncodeError:
            return RejectedError("the decoder gave text that is not valid Unicode")
        except (TypeError, OverflowError) as error:
            return RejectedError(f"the decoder gave what no event can hold: {error}")
        return event

    return _gather([_parse_one(record, parse, limit) for record in records], None, None)


def _parse_all(records: Sequence[Any], decode: Parse, limit: int) -> list[Any]:
    """For each record: what `decode` makes of it, or else what `_parse_one` does."""
    fitting = records
    if None in records or max(map(len, records), default=0) > limit:
        fitting = [record if record and len(record) <= limit else b"" for record in records]
    results: list[Any] = []
    decoded = map(decode, fitting)
    while len(results) < len(records):
        try:
            results += decoded  # After an error it goes on with the next record.
        except (ValueError, RecursionError):
            result = _parse_one(records[len(results)], parse_json, limit)
            results.append(_Strangers(result) if type(result) is list else result)
    return results


def _parse_one(record: bytes | None, parse: Parse, limit: int) -> Any:
    """What a record holds, None to skip it, or its RejectedError."""
    if record is None:
        return None
    if len(record) > limit:
        message = f"the record has {len(record):,} bytes, past limits.record_bytes ({limit:,})"
        return RejectedError(message, Reason.TOO_LARGE)
    try:
        return parse(record)
    except ValueError as error:
        return RejectedError(f"not valid JSON: {error}", Reason.UNDECODABLE)
    except RecursionError:
        return RejectedError("nested past limits.depth", Reason.TOO_LARGE)


def _are_few(records: Sequence[bytes | None]) -> bool:
    return len(records) < FEW_ROWS and not any(r and r.startswith(b"[") for r in records)


def parse_json(record: bytes) -> Any:
    """What one record holds, the slow way that takes NaN and overflows."""
    event = _ANY_JSON.decode(_with_nulls(record))
    return _not_an_object(None) if event is None else event


def _with_nulls(record: bytes) -> bytes:
    """A bare NaN is not JSON, but it is how Python's `json` writes a gap in a frame."""
    if b"NaN" not in record:
        return record
    return _STRING_OR_NAN.sub(lambda found: found[1] or b"null", record)


def _not_an_object(value: Any) -> RejectedError:
    kind = "null" if value is None else type(value).__name__
    return RejectedError(f"an event must be an object, not {kind}", Reason.NOT_AN_OBJECT)


def _gather(
    results: list[Any],
    json: Sequence[Any] | None,
    names: tuple[str, ...] | None,
    kinds: set[type] | None = None,
) -> Parsed:
    """Sort parsed records into events, rejections and skips. Events are structs if `names`."""
    event = msgspec.Struct if names else dict
    if all(issubclass(kind, event) for kind in kinds or set(map(type, results))):
        return Parsed(_struct_table(results, names) if names else tabulate(results))
    events: list[Any] = []
    records: list[int] = []
    places: list[int | None] = []
    rejections: list[Rejection] = []
    skipped = 0
    for record, result in enumerate(results):
        if isinstance(result, event):
            events.append(result)
            records.append(record)
            places.append(None)
        elif result is None or (isinstance(result, list) and not result):
            skipped += 1
        elif isinstance(result, list):
            good: Sequence[int] = range(len(result))
            if not names and set(map(type, result)) != {dict}:
                good = [place for place in good if isinstance(result[place], dict)]
                raw = elements(json[record]) if json else [repr(e).encode() for e in result]
                for place in sorted(set(range(len(result))).difference(good)):
                    fault = _not_an_object(result[place])
                    rejections.append(Rejection(record, fault.reason, str(fault), raw[place]))
                result = [result[place] for place in good]
            events += result
            records += [record] * len(good)
            places += good
        else:
            fault = result if isinstance(result, RejectedError) else _not_an_object(result)
            rejections.append(Rejection(record, fault.reason, str(fault)))
    table = _struct_table(events, names) if names else tabulate(events)
    return Parsed(table, (records, places), rejections, skipped)


def _struct_table(structs: list[Any], names: tuple[str, ...]) -> Table:
    values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, structs), [])
    return Table(
        len(structs), {n: Column.of(values[at :: len(names)]) for at, n in enumerate(names)}
    )


@lru_cache(8)
def _struct_decoder(names: tuple[str, ...]) -> Parse | None:
    """A decoder for objects with no other fields than these, if a struct can have such names."""
    attributes = {f"field{at}": name for at, name in enumerate(names)}
    try:
        event: Any = msgspec.defstruct(
            "Event",
            [(attribute, Any, None) for attribute in attributes],
            rename=attributes,
            forbid_unknown_fields=True,
            gc=False,
        )
    except ValueError:
        return None
    return msgspec.json.Decoder(event | list[event]).decode if names else None
