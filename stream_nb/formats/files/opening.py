"""Open a file or standard input, decompress it, and tell its format."""

import io
import re
import shutil
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, cast

from xopen import xopen

from stream_nb.errors import UserError
from stream_nb.formats.files.options import Format

STANDARD_INPUT = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".arff": "arff",
    ".parquet": "parquet",
    ".avro": "avro",
    ".xlsx": "excel",
}
BEGINNINGS: dict[bytes, Format] = {
    rb"PAR1\x15": "parquet",
    rb"Obj\x01": "avro",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"(\xef\xbb\xbf)?\s*+(\[\s*+)?\{": "jsonl",
    rb"(?i)(\xef\xbb\xbf)?(\s*+%.*+)*+\s*+@relation": "arff",
}


class Opened(NamedTuple):
    """A file's content, its format, and the file whose position shows the progress."""

    stream: IO[bytes]
    format: Format
    raw: IO[bytes]


class _Unpacked(io.RawIOBase):
    """Each decompressor has its own kind of error for damaged data; this makes them OSError."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = cast(io.BufferedIOBase, stream)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except Exception as error:
            raise OSError(error) from None


def suffix(name: str) -> str:
    """A name's extension in lower case, leaving out that of its compression."""
    path = PurePath(name.lower())
    return path.with_suffix("").suffix if path.suffix in COMPRESSED else path.suffix


def open_input(path: str, format: Format | None, stack: ExitStack) -> Opened:
    """Open a file until the stack closes. The formats that need to seek get a file that can."""
    raw: IO[bytes] = _standard_input(stack) if path == STANDARD_INPUT else _open(path, stack)
    stream: IO[bytes] = raw
    if path.lower().endswith(".zip"):
        path, stream = _only_member(path, raw, stack)
    if (unpacked := xopen(stream, "rb", threads=0)) is not stream:
        stream = io.BufferedReader(_Unpacked(unpacked))
    head = cast(io.BufferedReader, stream).peek(1 << 13)
    shown = next((kind for start, kind in BEGINNINGS.items() if re.match(start, head)), None)
    if format is None:
        binary = shown in ("parquet", "excel", "avro")
        format = (None if binary else SUFFIXES.get(suffix(path))) or shown or "csv"
    if format in ("parquet", "excel", "avro") and not (stream is raw and raw.seekable()):
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        stream = copy
    return Opened(stream, format, raw)


def _only_member(path: str, raw: IO[bytes], stack: ExitStack) -> tuple[str, IO[bytes]]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(raw))
        members = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(members) == 1:
            member = stack.enter_context(archive.open(members[0]))
            return members[0], io.BufferedReader(_Unpacked(member))
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise UserError(f"{path}: this archive cannot be read: {error}") from None
    raise UserError(f"{path} holds {len(members)} files; unpack it and name those to read")


def _standard_input(stack: ExitStack) -> IO[bytes]:
    """With a buffer of its own, since Python aborts at exit if a thread waits in `sys.stdin`'s."""
    stream = io.BufferedReader(cast(io.BufferedReader, sys.stdin.buffer).raw)
    stack.callback(stream.detach)
    return stream


def _open(path: str, stack: ExitStack) -> IO[bytes]:
    try:
        return stack.enter_context(Path(path).open("rb"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
