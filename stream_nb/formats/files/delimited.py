"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.context import Context
from stream_nb.formats.files.header import NUMBER, SAMPLE_ROWS, find_header
from stream_nb.formats.files.lines import LONGEST_RECORD, Dialect, LineParser, Row, Unfinished
from stream_nb.formats.files.text import LONGEST_LINE, Blocks

SEPARATORS = "\t;,|"
LIBSVM = re.compile(r"[-+0-9.,]+(?:\s+(?:qid|[0-9]+):[-+0-9.eE]+)+\s*(?:#.*)?")

csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))


def read_delimited(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """The rows below the header."""
    options = context.options
    blocks = Blocks(stream, context)
    skipped = options.skip_lines or 0
    blocks.skip(skipped)
    sample = blocks.peek(SAMPLE_ROWS)
    if not options.columns and sum(map(bool, map(LIBSVM.fullmatch, sample))) > len(sample) / 2:
        raise context.error(
            "this is the LIBSVM format, which cannot be read; convert it to CSV or ARFF, for "
            "example with scikit-learn's load_svmlight_file"
        )
    separator = options.separator or ("\t" if options.format == "tsv" else _separator(sample))
    records = list(_records(sample, separator))
    by_line: list[list[str]] = [[] for _ in sample]
    for index, row in records:
        by_line[index] = row.cells if isinstance(row.cells, list) else []
    names, start = find_header(by_line, context)
    start = next((index for index, _ in records if index >= start), len(sample))
    blocks.skip(start)
    rows = by_line[start:]
    padding = max(_usual_width(rows)[0] - len(names), 0)
    missing = ("NA",) if start and not options.columns and _is_by_r(sample[start - 1 :]) else ()
    parse = QuotedRows(separator, len(names), missing)
    dialect = Dialect(names, separator, '"', padding, parse, missing=missing)
    return LineParser(dialect, context).chunks(blocks, skipped + start + 1)


def _is_by_r(lines: list[str]) -> bool:
    """R quotes its header and every string, so that a bare NA is surely a gap."""
    bare = re.sub(r'"[^"]*"?', "", "\n".join(lines).replace('\\"', ""))
    words = set(re.findall(r"\b[^\W\d]+\b", bare))
    return bool(re.fullmatch('".*"', lines[0])) and words <= {"NA", "NaN", "Inf", "TRUE", "FALSE"}


class QuotedRows:
    """Parses a row with the standard library. A stray quote never swallows the rows after it."""

    def __init__(self, separator: str, width: int = 0, missing: tuple[str, ...] = ()) -> None:
        self.separator, self.width, self.missing = separator, width, missing
        # Lines that a failed search for a closing quote has passed are not searched again.
        self.searched: tuple[list[str], int] = ([], 0)

    def __call__(self, lines: list[str], index: int, more: bool) -> Row:
        cells, count = row = self._parse(lines, index, more)
        if isinstance(cells, str) or not any(mark in cells for mark in self.missing):
            return row
        # The parser does not tell which cells had quotes, so read again with those ones changed.
        own = lines[index : index + count]
        for mark in self.missing:
            own = [line.replace(f'"{mark}"', '"-"') for line in own]
        pairs = zip(cells, self._parse(own, 0, False).cells, strict=False)
        return Row(["" if bare in self.missing else cell for cell, bare in pairs], count)

    def _parse(self, lines: list[str], index: int, more: bool) -> Row:
        line = lines[index]
        plain = line.split(self.separator)
        if '"' not in line:
            return Row(plain)
        stop = len(lines)
        # Tab-separated text often has no quoting at all: its quotes are part of the values.
        literal = self.separator == "\t" and len(plain) == self.width
        if (literal and self._next_is_row(lines, index)) or (
            self.searched[0] is lines and index < self.searched[1]
        ):
            stop, more = index + 1, False
        if '\\"' in line and (row := self._with_backslashes(lines, index, stop)):
            return row
        reader = csv.reader(
            _following(lines, index, stop, more),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        try:
            return Row(next(reader), reader.line_num)
        except csv.Error:
            if reader.line_num > 1:
                self.searched = (lines, index + reader.line_num - 1)
        if literal:
            return Row(plain)
        if line.count('"') % 2:
            return Row("a quote is not closed")
        return Row(next(csv.reader([line], delimiter=self.separator, skipinitialspace=True)))

    def _with_backslashes(self, lines: list[str], index: int, stop: int) -> Row | None:
        """A row whose quotes are escaped as Spark and R do it, unless it is also standard CSV."""
        for escape, end in ((None, index + 1), ("\\", stop)):
            text = _following(lines, index, end, False)
            reader = csv.reader(text, delimiter=self.separator, escapechar=escape, strict=True)
            with suppress(csv.Error):
                if len(cells := next(reader)) == self.width or not self.width:
                    return Row(cells, reader.line_num)
        return None

    def _next_is_row(self, lines: list[str], index: int) -> bool:
        return all(line.count("\t") == self.width - 1 for line in lines[index + 1 : index + 2])


def _following(lines: list[str], start: int, stop: int, more: bool) -> Iterator[str]:
    size = 0
    for index in range(start, stop):
        yield lines[index] + "\n"
        size += len(lines[index]) + 1
        if size > LONGEST_RECORD:
            return
    if more:
        raise Unfinished


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Each row of a sample, with the index of its first line."""
    parse, index = QuotedRows(separator), 0
    while index < len(lines):
        row = parse(lines, index, False)
        yield index, row
        if isinstance(row.cells, str) and index and len(lines) == SAMPLE_ROWS:
            return  # The sample may end inside a quoted value.
        index += row.lines


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of fields, and the share of the rows that have it."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(widths.total(), 1)


def _separator(sample: list[str]) -> str:
    """The separator that splits the most lines into the same number of fields."""
    if sample and re.fullmatch(r'"[^"]*"(?: "[^"]*")+', sample[0]):
        return " "  # As R's `write.table` has it.

    @cache
    def fit(separator: str) -> tuple[bool, float, int]:
        cells = (row.cells for _, row in _records(sample, separator))
        width, share = _usual_width([row for row in cells if isinstance(row, list)])
        return width > 1, share, width

    best = max((mark for mark in SEPARATORS if mark in "".join(sample)), key=fit, default=",")
    if fit(best)[0]:
        return best
    has_numbers = any(NUMBER.fullmatch(word) for line in sample for word in line.split())
    return " " if has_numbers and fit(" ")[:2] == (True, 1) else ","
