"""ARFF, the format of Weka and MOA, dense or sparse. A bare `?` is a missing value."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import polars as pl

from stream_nb.formats.files.chunk import Chunk, Malformed
from stream_nb.formats.files.context import MOST_COLUMNS, Context
from stream_nb.formats.files.lines import Dialect, LineParser, Row
from stream_nb.formats.files.text import Blocks

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.strip()
ATTRIBUTE = re.compile(rf"(?is)@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)")
COMMENT = re.compile(rf"((?:(?<![^\s,{{])(?:{QUOTED})|[^%])*+)%.*")
WEIGHT = re.compile(r"(?<=[,\s}])\{\s?[0-9.eE+-]+\s?\}$")
BY_COMMAS = re.compile(rf"""\s*+({QUOTED}|(?!['"])[^,]*+)\s*+(?:,|$)""")
BY_SPACES = re.compile(rf"""\s*+({QUOTED}|(?!['"])[^,\s]++)(?:\s*+,|\s++|$)""")
SPARSE = re.compile(rf"\s*+([0-9]{{1,9}})\s{BY_COMMAS.pattern}")
HEAD_LINES = (1_000, 2 * MOST_COLUMNS)
"""How far to look for the end of the header, at first and at most."""
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
DATE_FIELDS |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M"}
DATE_FIELDS |= {"ss": "%S", "SSS": "%3f", "a": "%p", "EEE": "%a"}
"""Java's patterns, which declare a date's format."""


class Attribute(NamedTuple):
    """A column. `values` are a nominal one's, and `date` a date's format in `strptime`'s terms."""

    name: str
    values: list[str] | None = None
    date: str | None = None


def read_arff(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """The rows below `@data`."""
    blocks = Blocks(stream, context)
    for count in HEAD_LINES:
        head = list(map(_without_comment, blocks.peek(count)))
        if start := next((i for i, line in enumerate(head, 1) if line[:5].lower() == "@data"), 0):
            break
    attributes = _attributes(head[:start], context)
    blocks.skip(start)
    padding = int(next(filter(None, head[start:]), "").endswith(","))
    names, rows = [attribute.name for attribute in attributes], IrregularRows(attributes, context)
    dialect = Dialect(names, ",", "'", padding, rows, '"\\%{', ("?", " ?"))
    for chunk in LineParser(dialect, context).chunks(blocks, start + 1):
        yield _as_declared(chunk, attributes)


def _attributes(head: list[str], context: Context) -> list[Attribute]:
    declarations = re.split(r"\n(?=@)", "\n".join(head))
    matches = [match for text in declarations if (match := ATTRIBUTE.match(text.strip()))]
    if not matches:
        raise context.error("an ARFF file needs @attribute lines and then @data")
    names, attributes = context.name_columns([_unquote(match[1]) for match in matches]), []
    for name, kind in zip(names, (match[2] for match in matches), strict=True):
        values = date = None
        if kind.lower().startswith("relational"):
            raise context.error(f"{name!r} is a relational attribute, which cannot be read")
        if kind.startswith("{"):
            listed = kind[1:].rpartition("}")[0]
            values = _split(listed, BY_COMMAS if "," in listed else BY_SPACES)
            context.declared.add_categories(name, values or [])
        elif kind.lower().startswith("date") and (pattern := _unquote(kind[4:])):
            date = re.sub(r"'([^']*)'|([a-zA-Z])\2*", _date_field, pattern)
        attributes.append(Attribute(name, values, date))
    return attributes


class IrregularRows:
    """Parses the lines that are more than values between commas."""

    def __init__(self, attributes: list[Attribute], context: Context) -> None:
        self._zeros = [attribute.values[0] if attribute.values else "0" for attribute in attributes]
        self._context = context

    def __call__(self, lines: list[str], index: int, more: bool) -> Row:
        line = _without_comment(lines[index])
        if (weight := WEIGHT.search(line)) and weight.start():
            self._context.note("the weights of its rows are not used; each row counts once")
            line = line[: weight.start()].rstrip().removesuffix(",")
        if not line:
            return Row([])
        if line.startswith("{") and line.endswith("}"):
            return Row(self._sparse(line[1:-1].strip()))
        cells = _split(line, BY_COMMAS)
        if cells is None or len(cells) < len(self._zeros):
            spaced = _split(line, BY_SPACES)
            cells = spaced if cells is None or len(spaced or ()) == len(self._zeros) else cells
        return Row("a quote is not closed, or is out of place" if cells is None else cells)

    def _sparse(self, text: str) -> list[str] | str:
        cells, position = self._zeros.copy(), 0
        while position < len(text):
            if (match := SPARSE.match(text, position)) is None:
                return f"no ARFF value at character {position + 1}"
            if int(match[1]) >= len(cells):
                return f"there is no attribute number {match[1]}"
            cells[int(match[1])], position = _unquote(match[2]), match.end()
        return cells


def _as_declared(chunk: Chunk, attributes: list[Attribute]) -> Chunk:
    """With dates in ISO 8601, and without the rows that have an undeclared nominal value."""
    frame, problems = chunk.frame, {}
    for name, values, date in attributes:
        if not (values or date) or (column := frame[name]).dtype != pl.String:
            continue
        if date:
            with suppress(pl.exceptions.PolarsError):  # A pattern that has no counterpart.
                times = column.str.strip_chars().str.to_datetime(date, strict=False)
                written = times.dt.to_string("%FT%T%.f" if re.search("%[HI]", date) else "%F")
                frame = frame.with_columns(written.fill_null(column))
        elif values and len(odd := (~column.is_in(values)).arg_true()):
            allowed = {"", "?", *map(str.strip, values)}
            for row, value in zip(odd, column.gather(odd), strict=True):
                if value.strip() not in allowed:
                    problems[row] = f"{value[:40]!r} is not among the declared values of {name!r}"
            stripped = column.str.strip_chars().replace("?", None)
            frame = frame.with_columns(stripped)
    bad = [Malformed(chunk.lines[row], text, frame.row(row)) for row, text in problems.items()]
    return chunk._replace(rows=frame).without(list(problems), bad)


def _split(text: str, value: re.Pattern[str]) -> list[str] | None:
    """The values that make up a text, or None if something else is among them."""
    cells, position, text = [], 0, text.strip()
    while position < len(text):
        if (match := value.match(text, position)) is None:
            return None
        cells.append(_unquote(match[1]))
        position = match.end()
    return cells + [""] * (value is BY_COMMAS and text.endswith(","))


def _without_comment(line: str) -> str:
    return (match[1] if "%" in line and (match := COMMENT.match(line)) else line).strip()


def _date_field(match: re.Match[str]) -> str:
    return match[1] if match[1] is not None else DATE_FIELDS.get(match[0], match[0])


def _unquote(value: str) -> str:
    value = value.strip()
    if value.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), value[1:-1])
    return "" if value == "?" else value
