"""Avro records. pyruhvro reads a batch to columns; fastavro reads the schemas that it cannot."""

import json
import struct
from collections.abc import Sequence
from io import BytesIO
from itertools import count
from operator import mul
from typing import IO, Any, NamedTuple
from uuid import UUID

import fastavro
import pyarrow as pa
import pyruhvro

from stream_nb.formats.arrow import arrow_table
from stream_nb.formats.logical import Conversion, binary, conversion, convert, of_fields, of_items
from stream_nb.formats.parsed import Parsed, gather, isolating, undecodable

DEEPEST = 34
"""How deep a recursive schema is followed. fastavro would go on until the stack overflows."""
_MAY_BE_LOGICAL = ("int", "long", "bytes", "fixed", "record")
_SECONDS = (30.4375 * 86_400, 86_400, 0.001)
"""In each part of a duration: months, days and milliseconds."""
_FIXED: dict[tuple[str | None, int], Conversion] = {
    ("uuid", 16): lambda value: str(UUID(bytes=value)),
    ("duration", 12): lambda value: sum(map(mul, struct.unpack("<3I", value), _SECONDS)),
}


class AvroFormat:
    """Reads records of one schema, which may name the types that `references` define."""

    def __init__(self, schema: str, references: Sequence[str] = ()) -> None:
        named: dict[str, Any] = {}
        for text in references:
            fastavro.parse_schema(json.loads(text), parts := dict(named))
            named |= parts
        parsed = fastavro.parse_schema(json.loads(schema), named, _write_hint=False)
        plain = _Simplifier(named).simplify(parsed, 0)
        self._schema, self._conversion = fastavro.parse_schema(plain.schema), plain.conversion
        by_columns = plain.kind == "record" and plain.bulk and not callable(plain.conversion)
        self._bulk, self._bytes = json.dumps(plain.bulk) if by_columns else None, plain.bytes_at

    def __call__(self, records: Sequence[bytes]) -> Parsed:
        if self._bulk:
            return isolating(self._read_columns, "Avro")(records)
        return gather(self.values(records))

    def values(self, records: Sequence[bytes]) -> list[Any]:
        """What each record holds, or its RejectedError."""
        values = []
        for record in records:
            try:
                values.append(self.read(BytesIO(record)))
            except Exception as error:
                values.append(undecodable("Avro", error))
        return values

    def read(self, stream: IO[bytes]) -> Any:
        """The next value."""
        return convert(fastavro.schemaless_reader(stream, self._schema), self._conversion)

    def _read_columns(self, records: Sequence[bytes]) -> Parsed:
        structs = pyruhvro.deserialize_array(records, self._bulk).to_struct_array()
        structs = _with_bytes(structs, self._bytes)
        structs.validate(full=True)  # pyruhvro doesn't check that strings are UTF-8.
        return Parsed.one_each(arrow_table(structs, self._conversion))


def _with_bytes(array: Any, where: Any) -> Any:
    """pyruhvro has no bytes, so it reads them as strings, which are written alike."""
    if not where:
        return array
    if where is True:
        return array.view(pa.binary())
    names = [field.name for field in array.type]
    members = [_with_bytes(array.field(name), where.get(name)) for name in names]
    return pa.StructArray.from_arrays(members, names, mask=array.is_null())


class _Plain(NamedTuple):
    """A type without its logical types, and the conversion that they stood for."""

    kind: str
    schema: Any
    bulk: Any
    """The same for pyruhvro, if it can read it."""
    conversion: Conversion = None
    bytes_at: Any = None
    """True for bytes, or the same for each of a record's fields."""
    is_empty: bool = False
    """Whether a value takes no bytes, so that a few could claim billions."""


class _Simplifier:
    """Each named type is defined anew at each depth, which also unrolls recursion."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._defined: dict[str, _Plain] = {}
        self._tags = count()

    def simplify(self, schema: Any, depth: int) -> _Plain:
        if isinstance(schema, list):
            return self._union([self.simplify(branch, depth) for branch in schema])
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = "record" if schema["type"] == "error" else schema["type"]
        if kind in ("record", "enum", "fixed"):
            name = f"{schema['name']}_{depth}"
            if known := self._defined.get(name):
                return known._replace(schema=name, bulk=known.bulk and name)
            plain = self._named_type(schema | {"type": kind, "name": name}, depth)
        elif kind in ("array", "map"):
            plain = self._collection(kind, "items" if kind == "array" else "values", schema, depth)
        elif kind == "bytes":
            plain = _Plain(kind, kind, "string", binary, True)
        else:
            plain = _Plain(kind, kind, kind, is_empty=kind == "null")
        logical = schema.get("logicalType") or schema.get("connect.name")
        if plain.kind in _MAY_BE_LOGICAL and (its := conversion(logical, schema.get("scale", 0))):
            plain = plain._replace(conversion=its)
        if kind in ("record", "enum", "fixed"):
            self._defined[name] = plain
        return plain

    def _named_type(self, schema: dict[str, Any], depth: int) -> _Plain:
        kind = schema["type"]
        head = {"type": kind, "name": schema["name"]}
        if depth > DEEPEST:  # No value fits this.
            return _Plain("enum", head | {"type": "enum", "symbols": []}, None)
        if kind == "enum":
            head["symbols"] = schema["symbols"]
            return _Plain(kind, head, head)
        if kind == "fixed":
            size = schema["size"]
            read = _FIXED.get((schema.get("logicalType"), size), binary)
            return _Plain(kind, head | {"size": size}, None, read, is_empty=not size)
        fields = {f["name"]: self.simplify(f["type"], depth + 1) for f in schema["fields"]}
        plain = [{"name": name, "type": its.schema} for name, its in fields.items()]
        bulk = [{"name": name, "type": its.bulk} for name, its in fields.items()]
        return _Plain(
            kind,
            head | {"fields": plain},
            head | {"fields": bulk} if bulk and all(field["type"] for field in bulk) else None,
            of_fields({name: its.conversion for name, its in fields.items()}),
            {name: its.bytes_at for name, its in fields.items() if its.bytes_at},
            all(its.is_empty for its in fields.values()),
        )

    def _collection(self, kind: str, key: str, schema: dict[str, Any], depth: int) -> _Plain:
        items = self.simplify(schema[key], depth + 1)
        if kind == "array" and items.is_empty:
            raise ValueError("it has an array of a type that holds nothing")
        bulk = {"type": kind, key: items.bulk} if items.bulk and not items.bytes_at else None
        return _Plain(kind, {"type": kind, key: items.schema}, bulk, of_items(items.conversion))

    def _union(self, branches: list[_Plain]) -> _Plain:
        schema, bulk = [b.schema for b in branches], [b.bulk for b in branches]
        present = [branch for branch in branches if branch.kind != "null"]
        if len(present) == 1 and len(branches) == 2:
            bulk = bulk if all(bulk) else []
            return present[0]._replace(kind="union", schema=schema, bulk=bulk, is_empty=False)
        if any(branch.conversion for branch in branches):
            return self._tagged(branches)
        is_simple = all(isinstance(b.schema, str) and b.bulk == b.kind for b in branches)
        return _Plain("union", schema, bulk if is_simple and len(bulk) > 1 else None)

    def _tagged(self, branches: list[_Plain]) -> _Plain:
        """A record of one field is written as that field is, and its name tells the branch."""
        by_tag = {f"branch{next(self._tags)}": branch for branch in branches}
        schema = [
            {"type": "record", "name": tag, "fields": [{"name": tag, "type": branch.schema}]}
            for tag, branch in by_tag.items()
        ]

        def untag(tagged: dict[str, Any]) -> Any:
            [(tag, value)] = tagged.items()
            return convert(value, by_tag[tag].conversion)

        return _Plain("union", schema, None, untag)
