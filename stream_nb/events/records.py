"""Parsing records, which hold one event or an array of them, into a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import iadd
from typing import Any

import msgspec

from stream_nb.events.rejection import Reason, RejectedError, Rejection
from stream_nb.events.table import FEW_ROWS, Columns, Table, is_dense, tabulate
from stream_nb.events.values import as_json_type

Parse = Callable[[bytes], Any]

_JSON = msgspec.json.Decoder()
_OVERFLOWING_JSON = msgspec.json.Decoder(float_hook=float)
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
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


def to_json(event: Any) -> bytes:
    """An event, or what stood in for one, as JSON."""
    return msgspec.json.encode(event, enc_hook=as_json_type)


def elements(record: bytes) -> list[bytes]:
    """The elements of a JSON array, byte for byte."""
    return list(map(bytes, _ELEMENTS.decode(record)))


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
        if decode is None or _are_few(records):
            parsed = _gather(parse_each(records, _parse_json, limit), records, None)
        else:
            parsed = self._parse_known(decode, records, limit)
        if isinstance(parsed.table, Columns) and tuple(parsed.table.columns) != self._names:
            found = tuple(parsed.table.columns)
            both = tuple(dict.fromkeys(self._names + found))
            self._names = both if is_dense(len(both), len(found) / 2) else found
        elif parsed.table.size >= FEW_ROWS and not isinstance(parsed.table, Columns):
            self._names = ()
        return parsed

    def _parse_known(self, decode: Parse, records: Sequence[Any], limit: int) -> Parsed:
        try:
            if max(map(len, records)) <= limit:
                events = list(map(decode, records))
                if list not in set(map(type, events)):
                    return Parsed(_struct_table(events, self._names))
                return _gather(events, records, self._names)
        except (TypeError, ValueError, RecursionError):
            pass
        strangers = False

        def parse(record: bytes) -> Any:
            nonlocal strangers
            try:
                return decode(record)
            except (msgspec.ValidationError, RecursionError):
                event = _parse_json(record)
                strangers |= isinstance(event, dict | list)
                return event

        events = parse_each(records, parse, limit)
        if strangers:
            return _gather(parse_each(records, _parse_json, limit), records, None)
        return _gather(events, records, self._names)


def parse_with(decoder: Parse, records: Sequence[bytes | None], limit: int) -> Parsed:
    """Parse records with the user's function, whose errors reject only their own record."""

    def parse(record: bytes) -> Any:
        try:
            return decoder(record)
        except Exception as error:
            message = f"the decoder raised {type(error).__name__}: {error}"
            return RejectedError(message[:500], Reason.UNDECODABLE)

    return _gather(parse_each(records, parse, limit), None, None)


def parse_each(records: Sequence[bytes | None], parse: Parse, limit: int) -> list[Any]:
    """For each record: what it holds, None to skip it, or its RejectedError."""
    results: list[Any] = []
    for record in records:
        if record is None:
            results.append(None)
        elif len(record) > limit:
            message = f"the record has {len(record):,} bytes, past limits.record_bytes ({limit:,})"
            results.append(RejectedError(message, Reason.TOO_LARGE))
        else:
            try:
                results.append(parse(record))
            except ValueError as error:
                results.append(RejectedError(f"not valid JSON: {error}", Reason.UNDECODABLE))
            except RecursionError:
                results.append(RejectedError("nested past limits.depth", Reason.TOO_LARGE))
    return results


def _are_few(records: Sequence[bytes | None]) -> bool:
    return len(records) < FEW_ROWS and not any(r and r.startswith(b"[") for r in records)


def _parse_json(record: bytes) -> Any:
    try:
        event = _JSON.decode(record)
    except msgspec.ValidationError:  # As infinity, an overflow is rejected by its field's name.
        event = _OVERFLOWING_JSON.decode(record)
    return _not_an_object(None) if event is None else event


def _not_an_object(value: Any) -> RejectedError:
    kind = "null" if value is None else type(value).__name__
    return RejectedError(f"an event must be an object, not {kind}", Reason.NOT_AN_OBJECT)


def _gather(
    results: list[Any], json: Sequence[Any] | None, names: tuple[str, ...] | None
) -> Parsed:
    """Sort parsed records into events, rejections and skips. Events are structs if `names`."""
    events: list[Any] = []
    records: list[int] = []
    places: list[int | None] = []
    rejections: list[Rejection] = []
    skipped = 0
    for record, result in enumerate(results):
        if isinstance(result, msgspec.Struct if names else dict):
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


def _struct_table(structs: list[Any], names: tuple[str, ...]) -> Columns:
    values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, structs), [])
    return Columns(len(structs), {name: values[at :: len(names)] for at, name in enumerate(names)})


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
