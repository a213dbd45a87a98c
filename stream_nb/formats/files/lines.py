"""Lines of separated values to frames, with each row's line number.

Polars parses the regular lines: one whole row each, with well-formed quotes. What it would make
of any other line is undefined, so those go one by one to the format's own slower parser.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_nb.display import several
from stream_nb.formats.files.chunk import Chunk, Malformed
from stream_nb.formats.files.context import Context
from stream_nb.formats.files.declarations import FIRST_ROWS
from stream_nb.formats.files.numbers import as_floats, has_decimal_commas, in_range
from stream_nb.formats.files.text import Blocks

LONGEST_RECORD = 1 << 20
WIDEST_PATTERN = 2000


class Row(NamedTuple):
    """A slow parser's answer: a row's cells, or what is wrong, and the lines that it took."""

    cells: list[str] | str
    lines: int = 1


class Unfinished(Exception):
    """A quoted value goes on beyond the lines at hand."""


class Dialect(NamedTuple):
    """How rows are written. `padding` counts the empty fields that end every line.

    `parse(lines, index, more)` reads the irregular row that starts at `lines[index]`. It may raise
    Unfinished if `more` lines can be had. Lines with one of the `special` marks are irregular.
    """

    names: list[str]
    separator: str
    quote: str
    padding: int
    parse: Callable[[list[str], int, bool], Row]
    special: str = ""
    missing: tuple[str, ...] = ()


class LineParser:
    """Parses one file's blocks in order."""

    def __init__(self, dialect: Dialect, context: Context) -> None:
        self.dialect, self.context = dialect, context
        self.width = len(dialect.names) + dialect.padding
        self.pattern = _regular_line(dialect)
        self.numeric: list[str] | None = None

    def chunks(self, blocks: Blocks, line: int) -> Iterator[Chunk]:
        """The rows that remain in `blocks`, whose next line has this number."""
        blocks.size *= min(1 + self.width // 200, 4)  # Each column of a block has a fixed cost.
        while text := blocks.read():
            frame = self._unquoted(text)
            malformed: list[Malformed] = []
            if frame is not None:
                indexes, taken = np.arange(frame.height), frame.height
            else:
                frame, indexes, taken = self._line_by_line(text, line, blocks, malformed)
            yield Chunk(self.context.source, indexes + line, frame, malformed)
            line += taken

    def _unquoted(self, text: bytes) -> pl.DataFrame | None:
        """The whole block in one call, if it has no quotes and proves to be regular."""
        if any(mark in text for mark in (self.dialect.quote + self.dialect.special).encode()):
            return None
        try:
            frame = self._parse(text)
        except pl.exceptions.PolarsError:
            return None
        # Polars refuses a line that is too long, but fills up one that is too short.
        if frame[:, -1].has_nulls() and (
            text.count(self.dialect.separator.encode()) != frame.height * (self.width - 1)
        ):
            return None
        padding = frame.columns[len(self.dialect.names) :]
        if not padding:
            return frame
        return None if any(frame[name].count() for name in padding) else frame.drop(padding)

    def _line_by_line(
        self, text: bytes, first: int, blocks: Blocks, malformed: list[Malformed]
    ) -> tuple[pl.DataFrame, np.ndarray, int]:
        """A block's rows, the index of each one's line, and the number of lines consumed."""
        names = self.dialect.names
        series = pl.Series([text[:-1]]).cast(pl.String).str.split("\n")[0]
        regular = np.zeros(len(series), bool)
        if self.width <= WIDEST_PATTERN:
            regular = series.str.contains(self.pattern).to_numpy().copy()
            quote = self.dialect.quote  # In quotes, a mark for a missing value is just text.
            if marks := [quote + mark + quote for mark in self.dialect.missing]:
                regular &= ~series.str.contains_any(marks).to_numpy()
        taken, end = len(series), 0
        rows: dict[int, list[str]] = {}
        lines = [] if regular.all() else series.to_list()
        for index in np.flatnonzero(~regular).tolist():
            if index < end:
                continue
            try:
                cells, count = self.dialect.parse(lines, index, not blocks.ended)
            except Unfinished:
                blocks.put_back("\n".join([*lines[index:], ""]).encode())
                regular[index:], taken = False, index
                break
            end = index + count
            regular[index:end] = False
            if isinstance(cells, str):
                malformed.append(Malformed(first + index, cells, [lines[index]]))
            elif not "".join(cells).strip():
                self.context.remarks.empty += bool(cells)
            elif len(cells) < len(names) or "".join(cells[len(names) :]).strip():
                problem = f"{several(len(cells), 'field')} where the header has {len(names):,}"
                malformed.append(Malformed(first + index, problem, cells))
            else:
                rows[index] = cells[: len(names)]
        if lines:
            text = "\n".join([*compress(lines, regular.tolist()), ""]).encode()
        frame = self._parse(text, floats=not rows)[:, : len(names)]
        indexes = np.flatnonzero(regular)
        if rows:
            indexes = np.concatenate([indexes, list(rows)])
            order = np.argsort(indexes)
            frame = frame.vstack(text_frame(names, list(rows.values())))[order]
            indexes = indexes[order]
        return frame, indexes, taken

    def _parse(self, text: bytes, floats: bool = True) -> pl.DataFrame:
        """Regular lines, with Float64 for columns in which that changes no value's meaning."""
        if not (floats and self.context.floats):
            return self._read(text, [])
        if self.numeric is None:
            rest = text.split(b"\n", FIRST_ROWS)[-1]
            sample = self._read(text[: len(text) - len(rest)], [])
            self.context.declared.find_codes(sample)  # While they have their leading zeros.
            commas = self.context.options.decimal == "comma" or has_decimal_commas(sample)
            self.numeric = [] if commas else self._numeric(sample)
        if self.numeric:
            with suppress(pl.exceptions.ComputeError):
                frame = self._read(text, self.numeric)
                if all(map(in_range, map(frame.get_column, self.numeric))):
                    return frame
        frame = self._read(text, [])
        self.numeric = self._numeric(frame.select(self.numeric))
        return frame

    def _numeric(self, frame: pl.DataFrame) -> list[str]:
        schema = as_floats(frame, self.context.fields).schema
        return [name for name in self.dialect.names if schema.get(name) == pl.Float64]

    def _read(self, data: bytes, numeric: list[str]) -> pl.DataFrame:
        dialect = self.dialect
        names = dialect.names + [f"\n{number}" for number in range(dialect.padding)]
        # Polars would take some first bytes for a byte-order mark or for compression.
        guarded = int(not re.match(rb"[-0-9A-Za-w]", data))
        quoted = dialect.quote.encode() in data
        missing = [mark for mark in dialect.missing if mark[-1].encode() in data] + [""] * quoted
        return pl.read_csv(
            (dialect.separator * (self.width - 1) + "\n").encode() + data if guarded else data,
            has_header=False,
            schema=dict.fromkeys(names, pl.String) | dict.fromkeys(numeric, pl.Float64),
            separator=dialect.separator,
            quote_char=dialect.quote if quoted else None,
            null_values=missing or None,
        )[guarded:]


def text_frame(names: list[str], rows: list[list[str]]) -> pl.DataFrame:
    """Rows of cells as String columns, in which an empty cell is null."""
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame(
        {
            name: pl.Series([cell or None for cell in cells], dtype=pl.String)
            for name, cells in zip(names, columns, strict=True)
        }
    )


def _regular_line(dialect: Dialect) -> str:
    separator, quote, special = (
        "".join(f"\\x{ord(mark):02x}" for mark in marks)
        for marks in (dialect.separator, dialect.quote, dialect.special)
    )
    quoted = f"{quote}(?:[^{quote}{special}]|{quote}{quote})*{quote}"
    field = f"(?:{quoted}|[^{separator}{quote}{special}]*)"
    count = len(dialect.names) - 1
    return f"^{field}(?:{separator}{field}){{{count}}}{separator}{{{dialect.padding}}}$"
