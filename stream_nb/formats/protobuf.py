"""Protobuf records. ptars reads a batch to columns; Google's library reads what it cannot."""

import binascii
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, time
from importlib import import_module
from io import BytesIO
from itertools import repeat
from pathlib import Path
from typing import Any

import grpc_tools  # noqa: F401 - so that its absence is never blamed on a schema
import ptars
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from stream_nb.errors import TryLater
from stream_nb.formats.arrow import arrow_table
from stream_nb.formats.logical import Timestamp, binary, decimal
from stream_nb.formats.parsed import Parsed, after, by_groups, gather, isolating, undecodable
from stream_nb.table.rejection import Reason, RejectedError

MAIN = "stream-nb-schema.proto"
FIRST_MESSAGE = b"\0"
"""The indexes of a file's first message, in their short form."""
_CONFIG = ptars.PtarsConfig(
    enum_repr="string",
    timestamp_unit="us",
    time_unit="us",
    duration_unit="us",
    map_value_nullable=True,
)
_STANDARD = {
    "google.protobuf": "any api descriptor duration empty field_mask struct timestamp type "
    "wrappers",
    "google.type": "calendar_period color date datetime dayofweek decimal expr fraction interval "
    "latlng localized_text money month phone_number postal_address quaternion timeofday",
    "confluent_kafka.schema_registry.confluent": "meta type.decimal",
}
"""The files that a schema may import without a reference, by their Python modules."""

_WRAPPERS = "Double Float Int64 UInt64 Int32 UInt32 Bool String Bytes"
_LIKE_PTARS: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda m: Timestamp(1e-3)(m.seconds * 10**6 + m.nanos // 1000),
    "google.protobuf.Duration": lambda m: m.seconds + m.nanos / 1e9,
    "google.type.Date": lambda m: (
        date(m.year, m.month or 1, m.day or 1) if m.year else date(1970, 1, 1)
    ),
    "google.type.TimeOfDay": lambda m: time(m.hours % 24, m.minutes, m.seconds, m.nanos // 1000),
} | dict.fromkeys(
    (f"google.protobuf.{name}Value" for name in _WRAPPERS.split()), lambda m: _object(m)["value"]
)
_BEYOND_PTARS: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "google.type.Decimal": lambda m: m.value,
    "confluent.type.Decimal": lambda m: decimal(m.scale, m.value),
}
_WELL_KNOWN: dict[str, Callable[[Any], Any]] = _LIKE_PTARS | _BEYOND_PTARS


class ProtobufFormat:
    """Reads the messages of one file, whose imports are in `references` or else in `folder`."""

    def __init__(
        self, schema: str, references: Mapping[str, str] = {}, folder: Path | None = None
    ) -> None:
        self.file = compile_file(schema, references, folder)
        self._messages: dict[tuple[int, ...], MessageFormat] = {}

    def __call__(self, records: Sequence[bytes]) -> Parsed:
        """Records that begin with the indexes of their message's type."""
        if rest := after(FIRST_MESSAGE, records):
            return self.message()(rest)
        if (head := _indexes_of(records[0])) and after(head, records):
            return self._read(head, records)
        return by_groups(records, list(map(_indexes_of, records)), self._read)

    def values(self, records: Sequence[bytes]) -> list[Any]:
        """What each record holds, or its RejectedError."""
        return by_groups(records, list(map(_indexes_of, records)), self._read).values(len(records))

    def message(self, indexes: tuple[int, ...] = (0,)) -> MessageFormat:
        """Reads the type at this place in the file. The first is the first message."""
        if indexes not in self._messages:
            found = self.file.message_types_by_name.values()
            for index in indexes:
                if not 0 <= index < len(found):
                    raise RejectedError("its schema has no such message", Reason.UNDECODABLE)
                descriptor = list(found)[index]
                found = descriptor.nested_types
            self._messages[indexes] = MessageFormat(descriptor)
        return self._messages[indexes]

    def _read(self, head: bytes, records: Sequence[bytes]) -> Parsed:
        if not head:
            raise RejectedError("not valid Protobuf: no message indexes", Reason.UNDECODABLE)
        message = self.message(_read_indexes(BytesIO(head)))
        return message(list(map(bytes.removeprefix, records, repeat(head))))


def _read_indexes(stream: BytesIO) -> tuple[int, ...]:
    prefixed = BytesIO(bytes(5) + stream.read(100))
    (found := SchemaId("PROTOBUF")).from_bytes(prefixed)
    stream.seek(prefixed.tell() - 5)
    return tuple(found.message_indexes or ())


def _indexes_of(record: bytes) -> bytes:
    """The bytes that spell a record's indexes: none, if they are damaged."""
    try:
        _read_indexes(stream := BytesIO(record))
    except Exception:
        return b""
    return record[: stream.tell()]


class MessageFormat:
    """Reads records that are one type of message, and nothing else."""

    def __init__(self, descriptor: Any) -> None:
        self.type: Any = message_factory.GetMessageClass(descriptor)
        self.handler: Any = None
        if descriptor.fields and _suits_ptars(descriptor, ()):
            self.handler = ptars.HandlerPool([descriptor.file], _CONFIG).get_for_message(descriptor)

    def __call__(self, records: Sequence[bytes]) -> Parsed:
        if self.handler:
            return isolating(self._read_columns, "Protobuf")(records)
        return gather(list(map(self._read_one, records)))

    def _read_columns(self, records: Sequence[bytes]) -> Parsed:
        return Parsed.one_each(arrow_table(self.handler.list_to_record_batch(records)))

    def _read_one(self, record: bytes) -> Any:
        try:
            return _value(self.type.FromString(record))
        except Exception as error:
            return undecodable("Protobuf", error)


def _suits_ptars(message: Any, above: tuple[str, ...]) -> bool:
    """Columns can't hold a type that holds itself."""
    name = message.full_name
    if name in above or name in _BEYOND_PTARS or not message.fields:
        return False
    inner = (field for field in message.fields if field.message_type)
    return all(
        field.type != field.TYPE_GROUP and _suits_ptars(field.message_type, (*above, name))
        for field in inner
    )


def _value(message: Any) -> Any:
    name = message.DESCRIPTOR.full_name
    return _WELL_KNOWN[name](message) if name in _WELL_KNOWN else _object(message)


def _object(message: Any) -> dict[str, Any]:
    event: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            its = field.message_type.fields_by_name["value"]
            event[field.name] = {str(key): _item(its, item) for key, item in value.items()}
        elif field.is_repeated:
            event[field.name] = [_item(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            event[field.name] = _item(field, value)
    return event


def _item(field: Any, value: Any) -> Any:
    if field.message_type:
        return _value(value)
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else str(value)
    return binary(value) if isinstance(value, bytes) else value


def compile_file(schema: str, references: Mapping[str, str], folder: Path | None) -> Any:
    """A file's descriptor. Each of `references` comes after those that it imports."""
    files = {file.name: file for file in _standard_files()}
    for name, text in {**references, MAIN: schema}.items():
        if name not in files:
            *imported, file = _serialized(text) or _compile(text, files, folder)
            file.name = name
            files |= {each.name: each for each in (*imported, file)}
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return pool.FindFileByName(MAIN)


def _standard_files() -> Iterator[Any]:
    def with_imports(descriptor: Any) -> Iterator[Any]:
        for imported in descriptor.dependencies:
            yield from with_imports(imported)
        yield FileDescriptorProto.FromString(descriptor.serialized_pb)

    for package, names in _STANDARD.items():
        for name in names.split():
            yield from with_imports(import_module(f"{package}.{name}_pb2").DESCRIPTOR)


def _serialized(text: str) -> list[Any]:
    """Confluent's Python serialiser registers a descriptor in base64, not the file's text."""
    with suppress(binascii.Error, ValueError, DecodeError):
        return [FileDescriptorProto.FromString(b64decode(text, validate=True))]
    return []


def _compile(text: str, known: Mapping[str, Any], imports: Path | None) -> list[Any]:
    """The file, after all that it imports."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / MAIN).write_text(text, "utf-8")
        (folder / "in").write_bytes(FileDescriptorSet(file=known.values()).SerializeToString())
        command = [sys.executable, "-c", _PROTOC, "-I.", *([f"-I{imports}"] if imports else [])]
        command += ["--descriptor_set_in=in", "--descriptor_set_out=out", "--include_imports", MAIN]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode < 0:
            raise TryLater(f"protoc was ended by signal {-done.returncode}")
        if done.returncode:
            raise ValueError(done.stderr.replace(f"{MAIN}:", "line "))
        return list(FileDescriptorSet.FromString((folder / "out").read_bytes()).file)


_PROTOC = "import sys, grpc_tools.protoc as protoc; sys.exit(protoc.main(sys.argv))"
"""It runs apart because it writes its complaints to standard error."""
