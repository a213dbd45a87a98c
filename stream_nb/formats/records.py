"""JSON records, which hold one event or an array of them.

>>> parsed = JsonParser().parse([b'{"x": 1}', b"{", b'[{"x": 2}, {"x": 3}]'])
>>> parsed.records.tolist(), [rejection.record for rejection in parsed.rejections]
([0, 2, 2], [1])
"""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from operator import iadd
from typing import Any

import msgspec

from stream_nb.formats.parsed import Parsed, gather, merge, not_an_object
from stream_nb.table.columns import FEW_ROWS, Table, is_dense, split_rows
from stream_nb.table.paths import overlap
from stream_nb.table.rejection import Reason, RejectedError

Parse = Callable[[bytes], Any]

_JSON = msgspec.json.Decoder(dict[str, Any] | list[Any])
# Here an overflow becomes infinity, to be rejected by its field's name.
_ANY_JSON = msgspec.json.Decoder(float_hook=float)
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN', re.DOTALL)
RELEARN_AFTER = 500
"""Batches after which the expected fields are found anew, so that vanished ones drop out."""
SLICE = 2_000
"""The objects of so many records fit in the processor's cache."""


class JsonParser:
    """Parses JSON into structs of the fields seen so far, which is thrice as fast as into dicts.

    With `only`, it may pass over all other fields.
    """

    def __init__(self, only: tuple[str, ...] = ()) -> None:
        self._only = only
        self._names: tuple[str, ...] = ()
        self._floats: frozenset[str] = frozenset()
        self._only_floats: frozenset[str] = frozenset()
        """The fields that had nothing else in the last batch."""
        self._uses = 0

    def parse(self, records: Sequence[bytes]) -> Parsed:
        """The events of some records."""
        if len(records) > 2 * SLICE:
            spans = (range(len(records))[at : at + SLICE] for at in range(0, len(records), SLICE))
            return merge([(span, self.parse(records[span.start : span.stop])) for span in spans])
        self._uses += 1
        self._names = self._names if self._uses % RELEARN_AFTER else ()
        names = self._only or self._names
        decode = (
            None if _are_few(records) else _struct_decoder(names, self._floats, bool(self._only))
        )
        if decode and (results := _parse_all(records, decode, (dict, list))):
            parsed = gather(results, msgspec.Struct, partial(self._tabulate, names))
        else:
            results = _parse_all(records, _JSON.decode, ())
            parsed = gather(results, elements=lambda record: elements(records[record]))
            self._expect(parsed.table)
        parsed.written = partial(_objects, records, parsed.records, parsed.in_array)
        return parsed

    def _tabulate(self, names: tuple[str, ...], structs: list[Any]) -> Table:
        values: list[Any] = reduce(iadd, map(msgspec.structs.astuple, structs), [])
        found = split_rows(values, [name in self._only_floats for name in names])
        columns = dict(zip(names, found, strict=True))
        self._only_floats = frozenset(n for n in names if columns[n].source is columns[n].numbers)
        return Table(len(structs), columns)

    def _expect(self, table: Table) -> None:
        if table.dicts is None:
            found = tuple(table.columns)
            both = dict.fromkeys(self._names + found)
            fits = is_dense(len(both), len(found) / 2) and not overlap(both)
            self._names = tuple(both) if fits else found
            self._floats = frozenset(
                n for n in found if float in map(type, table.columns[n].values[:FEW_ROWS])
            )
        elif table.size >= FEW_ROWS:
            self._names = ()


def parse_json(record: bytes) -> Any:
    """What one record holds, the slow way that takes NaN, overflows and a byte-order mark."""
    event = _ANY_JSON.decode(_strict(record))
    return not_an_object(None) if event is None else event


def parse_or_fault(record: bytes) -> Any:
    """What one record holds, or its RejectedError."""
    try:
        return parse_json(record)
    except ValueError as error:
        return RejectedError(f"not valid JSON: {error}", Reason.UNDECODABLE)
    except RecursionError:
        return RejectedError("nested past limits.depth", Reason.TOO_LARGE)


def elements(record: bytes) -> list[bytes]:
    """The elements of a JSON array, byte for byte."""
    return list(map(bytes, _ELEMENTS.decode(_strict(record))))


def _strict(record: bytes) -> bytes:
    """A bare NaN is not JSON, but it is how Python's `json` writes a gap in a frame."""
    record = record.removeprefix(BOM_UTF8)
    if b"NaN" not in record:
        return record
    return _STRING_OR_NAN.sub(lambda found: found[1] or b"null", record)


def _parse_all(records: Sequence[bytes], decode: Parse, unfit: tuple[type, ...]) -> list[Any]:
    """What each record holds; or nothing, if one that `decode` refuses holds an `unfit` type."""
    results: list[Any] = []
    decoded = map(decode, records)
    while len(results) < len(records):
        try:
            results += decoded  # After an error it goes on with the next record.
        except ValueError, RecursionError:
            results.append(parse_or_fault(records[len(results)]))
            if isinstance(results[-1], unfit):
                return []
    return results


def _objects(records: Sequence[bytes], rows: Any, in_array: Any) -> Sequence[bytes]:
    """Each row's JSON."""
    if not in_array.any():
        return records if len(rows) == len(records) else [records[r] for r in rows.tolist()]
    found: list[bytes] = []
    for record, is_array in dict(zip(rows.tolist(), in_array.tolist(), strict=True)).items():
        whole = records[record]
        found += [e for e in elements(whole) if e.startswith(b"{")] if is_array else [whole]
    return found


def _are_few(records: Sequence[bytes]) -> bool:
    return len(records) < FEW_ROWS and not any(record.startswith(b"[") for record in records)


@lru_cache(8)
def _struct_decoder(
    names: tuple[str, ...], floats: frozenset[str], among_others: bool
) -> Parse | None:
    """A decoder for objects with these fields, if a struct can have such names.

    An absent one of the `floats` is NaN, which keeps its column quick to turn into an array.
    """
    attributes = {f"field{at}": name for at, name in enumerate(names)}
    try:
        event: Any = msgspec.defstruct(
            "Event",
            [(key, Any, math.nan if name in floats else None) for key, name in attributes.items()],
            rename=attributes,
            forbid_unknown_fields=not among_others,
            gc=False,
        )
    except ValueError:
        return None
    return msgspec.json.Decoder(event | list[event]).decode if names else None
