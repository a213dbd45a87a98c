"""ARFF, the format of Weka and MOA, dense or sparse. A bare `?` is a missing value."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.header import MOST_COLUMNS, Context
from stream_nb.formats.files.lines import Dialect, LineParser, Row
from stream_nb.formats.files.text import Blocks

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.strip()
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
VALUE = re.compile(rf"""\s*+({QUOTED}|(?!['"])[^,]*+)\s*+,""")
SPARSE_VALUE = re.compile(rf"\s*+([0-9]{{1,9}})\s{VALUE.pattern}")
HEAD_LINES = (1_000, 2 * MOST_COLUMNS)
"""How far to look for the end of the header, at first and at most."""
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_arff(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """The rows below `@data`."""
    blocks = Blocks(stream, context)
    for count in HEAD_LINES:
        head = [line.strip() for line in blocks.peek(count)]
        if start := next((i for i, line in enumerate(head, 1) if line[:5].lower() == "@data"), 0):
            break
    attributes = [match for line in head[:start] if (match := ATTRIBUTE.match(line))]
    if not attributes:
        raise context.error("an ARFF file needs @attribute lines and then @data")
    names = context.name_columns([_unquote(match[1]) for match in attributes])
    zeros, coded = [], []
    for name, match in zip(names, attributes, strict=True):
        if match[2].lower().startswith("relational"):
            raise context.error(f"{name!r} is a relational attribute, which cannot be read")
        nominal = VALUE.match(match[2].strip("{}") + ",") if match[2].startswith("{") else None
        zeros.append(_unquote(nominal[1]) if nominal else "0")
        if nominal and zeros[-1].lstrip("-").isdigit() and not context.fields.keeps(name):
            coded.append(name)
    if coded:
        context.note(
            "nominal attributes coded as numbers are read as numbers; for categories, give "
            f"--categorical {','.join(coded)}"
        )
    blocks.skip(start)
    first = next((line for line in head[start:] if line and not line.startswith("%")), "")
    padding = int(first.endswith(","))
    dialect = Dialect(names, ",", "'", padding, partial(_row, zeros), '"\\%{', ("?", " ?"))
    return LineParser(dialect, context).chunks(blocks, start + 1)


def _row(zeros: list[str], lines: list[str], index: int, more: bool) -> Row:
    line = lines[index].strip()
    if not line or line.startswith("%"):
        return Row([])
    sparse = line.startswith("{") and line.endswith("}")
    cells = zeros.copy() if sparse else []
    text = (line[1:-1].strip() if sparse else line) + ","
    position = int(sparse and text == ",")
    while position < len(text):
        match = (SPARSE_VALUE if sparse else VALUE).match(text, position)
        if match is None:
            return Row(f"no ARFF value at character {position + 1}")
        if not sparse:
            cells.append(_unquote(match[1]))
        elif int(match[1]) < len(cells):
            cells[int(match[1])] = _unquote(match[2])
        else:
            return Row(f"there is no attribute number {match[1]}")
        position = match.end()
    return Row(cells)


def _unquote(value: str) -> str:
    value = value.strip()
    if value.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), value[1:-1])
    return "" if value == "?" else value
