"""Rows of a text table that are no events. Only those that surely are none are left out."""

import re
import shlex
from collections.abc import Iterator

import polars as pl
import polars.selectors as cs

from stream_nb.formats.files.chunk import Chunk, Malformed
from stream_nb.formats.files.context import Context, loosely
from stream_nb.formats.files.declarations import FIRST_ROWS
from stream_nb.formats.files.header import SAMPLE_ROWS
from stream_nb.formats.files.numbers import PLAIN, as_floats
from stream_nb.values import NOT_AVAILABLE

MISSING_MARKS = ["NA", "#N/A", "<NA>", "NULL", "null", "NaT", "\\N"]
TOTALS = ("total", "totals", "grand total", "sum")


def without_non_events(chunks: Iterator[Chunk], context: Context) -> Iterator[Chunk]:
    """Leave out empty rows and repeats of the header, and point to a row of units or totals."""
    last = None
    for chunk in chunks:
        frame, lines = chunk.frame, chunk.lines
        empty, repeats = _empty_rows(frame), _header_rows(frame)
        context.remarks.empty += len(empty)
        bad = [Malformed(lines[at], "the header is repeated", frame.row(at)) for at in repeats]
        chunk = chunk.without([*empty, *repeats], bad)
        if len(chunk.lines):
            if last is None:
                _note_missing_marks(chunk.frame, context)
            if last is None and _begins_with_units(chunk.frame, context):
                context.note(
                    f"line {chunk.lines[0]} was read as an event; if it is a row of units, delete "
                    f"it, or if it is the header give --skip-lines {chunk.lines[0] - 1}"
                )
            last = chunk
        yield chunk
    if last and str(last.frame[-1, 0]).strip(" :").lower() in TOTALS:
        line = last.lines[-1]
        context.note(f"line {line} was read as an event; if it is a row of totals, delete it")


def _note_missing_marks(frame: pl.DataFrame, context: Context) -> None:
    """Where one tool leaves a gap another writes a word, which might also be a real category."""
    texts = frame.head(FIRST_ROWS).select(cs.string())
    if not texts.width or not pl.concat(texts.get_columns()).is_in(MISSING_MARKS).any():
        return
    for column in texts:
        marked = column.is_in(MISSING_MARKS)
        is_category = context.fields.keeps(column.name) or not column.str.contains(PLAIN).any()
        if marked.any() and is_category and column.filter(marked)[0] not in context.fields.missing:
            mark = column.filter(marked)[0]
            context.note(
                f"{mark!r} in {column.name!r} is read as a value like any other; if it means "
                f"that there is none, give --missing {shlex.quote(mark)}"
            )
            return


def _empty_rows(frame: pl.DataFrame) -> list[int]:
    rows = None
    for column in frame:
        cells = column if rows is None else column.gather(rows)
        if cells.dtype == pl.String and (cells < "!").any():  # Some may be only spaces.
            cells = cells.str.strip_chars().replace("", None)
        blank = cells.is_null().arg_true()
        rows = blank if rows is None else rows.gather(blank)
        if rows.is_empty():
            break
    return [] if rows is None else rows.to_list()


def _header_rows(frame: pl.DataFrame) -> list[int]:
    if frame.width < 2 or any(dtype != pl.String for dtype in frame.dtypes):
        return []
    last = frame[:, -1]
    spellings = last.unique().drop_nulls()
    spellings = spellings.filter(
        spellings.str.strip_chars().str.to_lowercase() == last.name.lower()
    )
    if spellings.is_empty():
        return []
    rows = last.is_in(spellings.to_list()).arg_true()
    return [index for index in rows if all(map(_is_name, frame.row(index), frame.columns))]


def _is_name(cell: str | None, name: str) -> bool:
    """Where files were joined, a header may follow a byte-order mark."""
    text = (cell or "").lstrip("\ufeff").strip('"')
    return loosely(text) == loosely(name) if text else bool(re.fullmatch(r"column_\d+", name))


def _begins_with_units(frame: pl.DataFrame, context: Context) -> bool:
    """Whether the first row has only words above the numbers, and no value that comes again."""
    first, below = frame.row(0, named=True), as_floats(frame[1:SAMPLE_ROWS], context.fields)
    words = {
        str(first[c.name]).strip().lower() for c in below if c.dtype == pl.Float64 and c.count()
    }
    if any(first[c.name] and first[c.name] in c for c in below if c.dtype == pl.String):
        return False
    units = words - NOT_AVAILABLE - {"", "nan", "none", "-"}
    return bool(units) and not any(letter.isdigit() for word in units for letter in word)
