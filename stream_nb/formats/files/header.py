"""Find a table's header among its first rows, or say that it has none."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, islice, pairwise, takewhile, zip_longest
from typing import NamedTuple

from stream_nb.formats.files.context import Context, Fields, loosely

SAMPLE_ROWS = 100
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
JUDGED_COLUMNS = 200

Cells = Sequence[str]


class Header(NamedTuple):
    """A table's column names, and the index of its first row of data."""

    names: list[str]
    start: int


def filled(row: Cells) -> int:
    """The number of cells that hold something."""
    return sum(map(bool, map(str.strip, row)))


def known_names(row: Cells, fields: Fields) -> int:
    """How many of the settings' names a row holds."""
    return len({loosely(cell) for cell in row} & {loosely(name) for name in fields.names})


def find_header(rows: Sequence[Cells], context: Context) -> Header:
    """The header among a table's first rows, which may begin with titles and empty rows."""
    options = context.options
    if options.columns:
        return Header(context.name_columns(options.columns.split(",")), 0)
    used = [index for index, row in enumerate(rows) if filled(row)]
    if not used:
        raise context.error("there are no rows")
    index = used[0] if options.skip_lines is not None else _below_titles(rows, used, context.fields)
    header, below = list(rows[index]), [rows[at] for at in used if at > index]
    line = (options.skip_lines or 0) + index + 1
    if index > used[0]:
        context.note(f"the header is on line {line}; what is above it was skipped")
    if _is_data(header, below, context.fields):
        problem = f"line {line} looks like data, not a header; name the columns with --columns"
        if options.skip_lines is None:
            raise context.error(f"{problem}, or if it is the header give --skip-lines {index}")
        context.note(problem)
    elif _recurring(header, below) or _is_uneven_numbers(header):
        context.note(f"if line {line} is data and not a header, name the columns with --columns")
    if _has_row_names(header, below):
        header.insert(0, "")
    alike = [row for row in below if len(row) == len(header)]
    while not header[-1].strip() and 2 * filled([r[len(header) - 1] for r in alike]) <= len(alike):
        header.pop()
    unnamed = sum(not cell.strip() for cell in dropwhile(lambda cell: not cell.strip(), header))
    if unnamed and options.skip_lines is None:
        problem = f"line {line} does not name every column; if it is a title, give --skip-lines"
        if unnamed > 1 and not (header[-1].strip() or known_names(header, context.fields)):
            raise context.error(
                f"{problem} and, if no header follows, --columns; if it is the header, "
                f"give --skip-lines {index}"
            )
        context.note(problem)
    return Header(context.name_columns(header), index + 1)


def _below_titles(rows: Sequence[Cells], used: list[int], fields: Fields) -> int:
    """Of the rows above the data, that with most of the settings' names, or else the fullest."""
    usual = sorted(filled(rows[index]) for index in used)[len(used) // 2]
    full = [i for i in used if filled(rows[i]) > usual / 2 and not rows[i][0].startswith("# ")]
    first = (full or used)[0]
    after = [index for index in used if index > first]
    below = [rows[index] for index in after]

    def has_only_names(at: int) -> bool:
        row, rest = below[at], below[at + 1 :]
        words = not any(NUMBER.fullmatch(cell.strip()) for cell in row[:JUDGED_COLUMNS])
        return bool(rest) and words and not _recurring(row, rest)

    def rank(index: int) -> tuple[int, bool, int, bool]:
        row = rows[index]
        # A title stands apart. A saved index has no name, and so its cell counts in any case.
        joined = index + 1 in used or index + 2 not in used or index + 3 not in used
        return known_names(row, fields), index >= first, filled(row[1:]), joined

    named = [after[at] for at in takewhile(has_only_names, range(min(len(after), 5)))]
    wider = [i for i in named if known_names(rows[i], fields) or _heads_numbers(i, rows, used)]
    return max([*used[: used.index(first) + 1], *wider], key=rank)


def _heads_numbers(index: int, rows: Sequence[Cells], used: list[int]) -> bool:
    """Whether a row has words where those below have numbers, or values that repeat."""
    below = [rows[at] for at in used if at > index]
    columns = [list(filter(None, column)) for _, column in _columns(rows[index], below)]
    return any(_are_numbers(cells) or 2 * len(set(cells)) < len(cells) for cells in columns)


def _is_data(row: Cells, below: list[Cells], fields: Fields) -> bool:
    """Whether a row has numbers where the others do, or mostly their values and sentences.

    A name that the settings use outweighs either, but not both together.
    """
    recurring, named = _recurring(row, below), known_names(row, fields)
    sentences = sum(len(cell.split()) > 4 and cell[-1:] not in "?:" for cell in row)
    if recurring and not named and 2 * (recurring + sentences) > min(len(row), JUDGED_COLUMNS) > 1:
        return True
    above = [cell for cell, column in _columns(row, below) if cell and _are_numbers(column)]
    if not above or not all(map(NUMBER.fullmatch, above)):
        return False
    # Years, positions and wavelengths name columns, in order.
    steps = _steps(above)
    in_order = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    series = in_order and (len(above) > 5 or all(map(str.isdigit, above)))
    return not (series and named) if recurring else not (series or named)


def _is_uneven_numbers(row: Cells) -> bool:
    """Whether a row is all numbers, other than a count of the columns."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return all(map(NUMBER.fullmatch, cells)) and set(_steps(cells)) != {1}


def _steps(numbers: Cells) -> list[float]:
    return [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in numbers)]


def _recurring(row: Cells, below: list[Cells]) -> int:
    """How many of a row's words come again in their columns, other than in a repeat of the row.

    A form's tick box gives a column that holds its own name or nothing, which does not count.
    """
    same = "".join(row).casefold()
    others = [other for other in below if "".join(other).lstrip("\ufeff").casefold() != same]
    words = (pair for pair in _columns(row, others) if pair[0] and not NUMBER.fullmatch(pair[0]))
    return sum(cell in column and set(column) != {cell, ""} for cell, column in words)


def _has_row_names(header: Cells, below: list[Cells]) -> bool:
    """R's `write.table` begins each row with a name of its own, and gives that column none."""
    names = {row[0] for row in below if len(row) == len(header) + 1}
    return (
        len(names) == len(below)
        and any(row[-1].strip() for row in below)
        and not any(re.fullmatch(r"-?\d*\.\d+", name) for name in names)
    )


def _columns(row: Cells, below: list[Cells]) -> list[tuple[str, list[str]]]:
    """A row's cells, each with those below it."""
    columns = islice(zip_longest(*below, fillvalue=""), JUDGED_COLUMNS)
    return [(a.strip(), [b.strip() for b in cells]) for a, cells in zip(row, columns, strict=False)]


def _are_numbers(cells: list[str]) -> bool:
    kinds = Counter(bool(NUMBER.fullmatch(cell)) for cell in cells if cell)
    return kinds[True] > kinds[False]
