"""Take out of a table the rows that are no events, and write its numbers plainly."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.header import SAMPLE_ROWS, Context, Fields, loosely
from stream_nb.formats.files.numbers import NumberStyles, as_floats
from stream_nb.values import NOT_AVAILABLE

TOTALS = ("total", "totals", "grand total", "sum")


def tidy(chunks: Iterator[Chunk], context: Context) -> Iterator[Chunk]:
    """A text table without empty rows, repeats of its header, or rows of units or totals."""
    styles = NumberStyles(context)
    chunks = (chunk for chunk in chunks if len(chunk.lines))
    following = first = next(chunks, None)
    while (chunk := following) is not None:
        following = next(chunks, None)
        frame = chunk.rows
        assert isinstance(frame, pl.DataFrame)
        empty = _empty_rows(frame)
        context.remarks.empty += len(empty)
        bad = dict.fromkeys(_header_rows(frame), "the header is repeated")
        if chunk is first:
            bad |= dict.fromkeys(_unit_rows(frame, context.fields), "this is a row of units")
            first = None
        if following is None:
            bad |= dict.fromkeys(_total_rows(frame, empty), "this is a row of totals")
        for index, message in bad.items():
            context.remarks.reject(context.source, chunk.lines[index], message)
        if empty or bad:
            kept = np.delete(np.arange(frame.height), [*empty, *bad])
            frame, chunk = frame[kept], chunk._replace(lines=chunk.lines[kept])
        yield chunk._replace(rows=styles.rewrite(chunk, frame))


def _empty_rows(frame: pl.DataFrame) -> list[int]:
    rows = None
    for column in frame:
        cells = column if rows is None else column.gather(rows)
        if cells.dtype == pl.String:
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
    alike = last.str.strip_chars().str.to_lowercase() == last.name.lower()
    names = [loosely(name) for name in frame.columns[1:]]
    return [
        index
        for index in alike.arg_true()
        if [loosely(cell or "") for cell in frame.row(index)[1:]] == names
    ]


def _unit_rows(frame: pl.DataFrame, fields: Fields) -> list[int]:
    """The first row, if it has only words above the numbers, and no label that comes again."""
    if frame.height < 3:
        return []
    first, below = frame.row(0, named=True), as_floats(frame[1:SAMPLE_ROWS], fields)
    words = [str(first[c.name]) for c in below if c.dtype == pl.Float64 and c.count()]
    if any(letter.isdigit() for word in words for letter in word):
        return []
    units = {word.strip().lower() for word in words} - NOT_AVAILABLE - {"", "nan", "none", "-"}
    recurs = any(first.get(name) and first[name] in frame[name][1:] for name in fields.verbatim)
    return [0] if units and not recurs else []


def _total_rows(frame: pl.DataFrame, empty: list[int]) -> list[int]:
    """The last row, if it alone begins with such a word and the rest of it is numbers."""
    first = frame[:, 0]
    if first.dtype != pl.String or frame.width < 2:
        return []
    rows = first.str.strip_chars(" :").str.to_lowercase().is_in(TOTALS).arg_true().to_list()
    if rows != np.delete(np.arange(frame.height), empty)[-1:].tolist():
        return []
    return [row for row in rows if not any(str(c or "").isalpha() for c in frame.row(row)[1:])]
