"""One streaming reader for every format."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import IO

import polars as pl

from stream_nb.errors import UserError
from stream_nb.formats.files.arff import read_arff
from stream_nb.formats.files.avro import read_avro
from stream_nb.formats.files.chunk import Chunk, Remarks
from stream_nb.formats.files.context import Context, Fields
from stream_nb.formats.files.declarations import Declarations
from stream_nb.formats.files.delimited import read_delimited
from stream_nb.formats.files.folders import files_of, partitions_of, with_partitions
from stream_nb.formats.files.frames import read_frame, read_parquet
from stream_nb.formats.files.jsonl import read_jsonl
from stream_nb.formats.files.non_events import without_non_events
from stream_nb.formats.files.numbers import as_floats, with_plain_numbers
from stream_nb.formats.files.opening import STANDARD_INPUT, Opened, open_input
from stream_nb.formats.files.options import Format, ReadOptions

Input = str | os.PathLike[str] | pl.DataFrame
SPREADSHEETS = ("csv", "tsv", "excel")


class Reader:
    """The rows of files and folders, in chunks of a few megabytes. "-" is standard input.

    Text formats give String columns, so "007" stays as written. With `floats`, a chunk's column
    is Float64 where that means the same and is faster. Bad rows are left out and counted in
    `remarks`; a file that cannot be understood at all raises UserError.

    >>> [chunk] = Reader(pl.DataFrame({"Size": [3, 4]}), fields=Fields(known=("size",)))
    >>> chunk.frame.columns, chunk.lines.tolist()
    (['size'], [1, 2])
    """

    def __init__(
        self,
        inputs: Input | Sequence[Input],
        options: ReadOptions | None = None,
        fields: Fields | None = None,
        *,
        floats: bool = False,
    ) -> None:
        self.inputs: list[Input] = []
        for item in [inputs] if isinstance(inputs, str | os.PathLike | pl.DataFrame) else inputs:
            self.inputs += [item] if isinstance(item, pl.DataFrame) else files_of(os.fspath(item))
        self._peeked: Iterator[Chunk] | None = None
        self._sizes = [_size(item) for item in self.inputs]
        self.options = options or ReadOptions()
        self.fields = replace(fields or Fields(), declared=Declarations())
        self.floats = floats
        self.remarks = Remarks()
        self.spelling: dict[str, str] = {}
        """Each column's name as it was first written."""
        self.numbers: set[str] = set()
        """By those names, the columns of text that have held nothing but numbers."""
        self.fraction: float | None = None
        """The share of the input that has been read, if that is known."""

    def __iter__(self) -> Iterator[Chunk]:
        chunks, self._peeked = self._peeked, None
        return chunks or self._chunks()

    def peek(self) -> None:
        """Read ahead to the first rows, by which the files have declared their columns."""
        chunks = iter(self)
        self._peeked = chain(list(islice(chunks, 1)), chunks)

    def _chunks(self) -> Iterator[Chunk]:
        self.remarks, sizes = Remarks(), self._sizes
        total, known, first = sum(sizes), all(sizes), True
        for item, done in zip(self.inputs, accumulate(sizes, initial=0), strict=False):
            for chunk, position in self._read(item):
                if known:
                    self.fraction = min((done + position) / total, 1.0)
                for line, message, *_ in chunk.malformed:
                    self.remarks.reject(chunk.source, line, message)
                numbers = set() if self.floats else {self.spelling[n] for n in _numbers(chunk)}
                self.numbers.update(numbers if first else ())
                self.numbers.intersection_update(numbers)
                first = False
                if len(chunk.lines) or chunk.malformed:
                    yield chunk

    def _read(self, item: Input) -> Iterator[tuple[Chunk, int]]:
        """One input's chunks, each with how much of the input it took to get there."""
        if isinstance(item, pl.DataFrame):
            context = self._context("the frame")
            for chunk in _with_codes(read_frame(item.lazy(), context), context):
                yield chunk, int(chunk.lines[-1])
            return
        path = os.fspath(item)
        context = self._context("standard input" if path == STANDARD_INPUT else path)
        try:
            with ExitStack() as stack:
                opened = open_input(path, self.options.format, stack)
                for chunk in _parse(opened, partitions_of(path), context):
                    known = not opened.raw.closed and opened.raw.seekable()
                    yield chunk, opened.raw.tell() if known else _size(item)
        except OSError as error:
            raise context.error(f"the file is damaged or cut short: {error}") from None

    def _context(self, source: str) -> Context:
        return Context(source, self.options, self.fields, self.remarks, self.floats, self.spelling)


def _parse(opened: Opened, partitions: dict[str, str | None], context: Context) -> Iterator[Chunk]:
    chunks = _parser(opened.format)(opened.stream, context)
    if opened.format in SPREADSHEETS:
        chunks = without_non_events(chunks, context)
    if partitions:
        chunks = (with_partitions(chunk, partitions, context) for chunk in chunks)
    chunks = _with_codes(chunks, context)
    if opened.format in SPREADSHEETS:
        chunks = with_plain_numbers(chunks, context)
    if opened.format in ("jsonl", "parquet", "avro"):
        return chunks
    return (_typed(chunk, context) for chunk in chunks)


def _parser(format: Format) -> Callable[[IO[bytes], Context], Iterator[Chunk]]:
    if format == "excel":
        from stream_nb.formats.files.excel import read_excel

        return read_excel
    parsers = {"jsonl": read_jsonl, "parquet": read_parquet, "arff": read_arff, "avro": read_avro}
    return parsers.get(format, read_delimited)


def _with_codes(chunks: Iterator[Chunk], context: Context) -> Iterator[Chunk]:
    for chunk in islice(chunks, 1):
        context.declared.find_codes(chunk.rows)
        yield chunk
    yield from chunks


def _typed(chunk: Chunk, context: Context) -> Chunk:
    typed = as_floats(chunk.frame if chunk.typed is None else chunk.typed, context.fields)
    return chunk._replace(rows=typed if context.floats else chunk.rows, typed=typed)


def _numbers(chunk: Chunk) -> list[str]:
    if chunk.typed is None or chunk.malformed:
        return []
    return chunk.typed.select(pl.col(pl.Float64)).columns


def _size(item: Input) -> int:
    """A frame's rows or a file's bytes; 0 for a pipe. A missing file is refused before any work."""
    if isinstance(item, pl.DataFrame):
        return item.height
    try:
        return 0 if os.fspath(item) == STANDARD_INPUT else Path(item).stat().st_size
    except OSError as error:
        raise UserError(f"cannot read {item}: {error.strerror}") from None
