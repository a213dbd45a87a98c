"""One streaming reader for every format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from stream_nb.errors import UserError
from stream_nb.formats.files.arff import read_arff
from stream_nb.formats.files.chunk import Chunk, Remarks
from stream_nb.formats.files.delimited import read_delimited
from stream_nb.formats.files.frames import read_frame, read_parquet
from stream_nb.formats.files.header import Context, Fields
from stream_nb.formats.files.jsonl import read_jsonl
from stream_nb.formats.files.non_events import without_non_events
from stream_nb.formats.files.numbers import with_plain_numbers
from stream_nb.formats.files.opening import STANDARD_INPUT, Opened, open_input
from stream_nb.formats.files.options import ReadOptions

Input = str | os.PathLike[str] | pl.DataFrame


class Reader:
    """The rows of files, in order, in chunks of a few megabytes. "-" is standard input.

    Text formats give String columns, so "007" stays as written. With `floats`, a chunk's column
    is Float64 where that means the same and is faster. Bad rows are left out and counted in
    `remarks`; a file that cannot be understood at all raises UserError.
    """

    def __init__(
        self,
        inputs: Input | Sequence[Input],
        options: ReadOptions | None = None,
        fields: Fields | None = None,
        *,
        floats: bool = False,
    ) -> None:
        self.inputs = [inputs] if isinstance(inputs, str | os.PathLike | pl.DataFrame) else inputs
        self._sizes = [_size(item) for item in self.inputs]
        self.options, self.fields = options or ReadOptions(), fields or Fields()
        self.floats = floats
        self.remarks = Remarks()
        self.spelling: dict[str, str] = {}
        """Each column's name as it was first written."""
        self.fraction: float | None = None
        """The share of the input that has been read, if that is known."""

    def __iter__(self) -> Iterator[Chunk]:
        self.remarks, sizes = Remarks(), self._sizes
        for number, item in enumerate(self.inputs):
            for chunk, position in self._read(item):
                if all(sizes):
                    self.fraction = min((sum(sizes[:number]) + position) / sum(sizes), 1.0)
                for line, message, _ in chunk.malformed:
                    self.remarks.reject(chunk.source, line, message)
                if len(chunk.lines) or chunk.malformed:
                    yield chunk

    def _read(self, item: Input) -> Iterator[tuple[Chunk, int]]:
        """One input's chunks, each with how much of the input it took to get there."""
        if isinstance(item, pl.DataFrame):
            for chunk in read_frame(item.lazy(), self._context("the frame")):
                yield chunk, int(chunk.lines[-1])
            return
        path = os.fspath(item)
        context = self._context("standard input" if path == STANDARD_INPUT else path)
        try:
            with ExitStack() as stack:
                opened = open_input(path, self.options.format, stack)
                for chunk in _parse(opened, context):
                    known = not opened.raw.closed and opened.raw.seekable()
                    yield chunk, opened.raw.tell() if known else _size(item)
        except OSError as error:
            raise context.error(f"the file is damaged or cut short: {error}") from None

    def _context(self, source: str) -> Context:
        return Context(source, self.options, self.fields, self.remarks, self.floats, self.spelling)


def _parse(opened: Opened, context: Context) -> Iterator[Chunk]:
    match opened.format:
        case "jsonl":
            return read_jsonl(opened.stream, context)
        case "parquet":
            return read_parquet(opened.stream, context)
        case "arff":
            return read_arff(opened.stream, context)
        case "excel":
            from stream_nb.formats.files.excel import read_excel

            chunks = read_excel(opened.stream, context)
        case _:
            chunks = read_delimited(opened.stream, context)
    return with_plain_numbers(without_non_events(chunks, context), context)


def _size(item: Input) -> int:
    """A frame's rows or a file's bytes; 0 for a pipe. A missing file is refused before any work."""
    if isinstance(item, pl.DataFrame):
        return item.height
    try:
        return 0 if os.fspath(item) == STANDARD_INPUT else Path(item).stat().st_size
    except OSError as error:
        raise UserError(f"cannot read {item}: {error.strerror}") from None
