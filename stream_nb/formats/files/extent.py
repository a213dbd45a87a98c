"""Refuse a worksheet that is nearly empty, since its whole rectangle would be held in memory."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from typing import IO, NamedTuple
from xml.etree import ElementTree

import polars as pl

from stream_nb.formats.files.context import Context

ANY_SHEET = 1 << 22
"""So many cells, at about 35 bytes each, may be empty in any sheet."""
SPARSEST = 50
TABLE, OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{n}:1.0}}" for n in ("table", "office"))
FILLED_CELL = r"""\sr=["'][A-Z]{1,3}[0-9]{1,9}["'][^>/]*>"""


class Extent(NamedTuple):
    """How many cells of a sheet have values, and the last row and column with one."""

    values: int
    rows: int
    columns: int


def check_extent(stream: IO[bytes], sheet: str | None, context: Context) -> None:
    """Check a sheet of an .xlsx file; or with None all of an .ods file, which is loaded whole."""
    try:
        with zipfile.ZipFile(stream) as archive:
            extents = list(_in_ods(archive)) if sheet is None else [_in_xlsx(archive, sheet)]
    except Exception:  # Another kind of workbook, or damage that its reader will describe.
        extents = []
    stream.seek(0)
    for values, rows, columns in extents:
        if rows * columns > max(ANY_SHEET, SPARSEST * values):
            raise context.error(
                f"{f'the sheet {sheet!r}' if sheet else 'a sheet'} spans {rows:,} rows and "
                f"{columns:,} columns but has only {values:,} values; delete the stray cells, or "
                "save the table as CSV"
            )


def _in_xlsx(archive: zipfile.ZipFile, sheet: str) -> Extent:
    values, rows, column = 0, 0, "A"
    with archive.open(_part(archive, sheet)) as xml:
        while text := (xml.read(1 << 22) + xml.readline(1 << 10)).decode("latin-1"):
            cells = pl.Series([text]).str.extract_all(FILLED_CELL)[0].str.slice(4, 13)
            places = cells.str.extract_groups(r"^([A-Z]+)([0-9]+)").struct.unnest()
            values += len(places)
            rows = max(rows, places["2"].cast(int).to_numpy().max(initial=0))
            column = max([column, *places["1"].unique()], key=lambda name: (len(name), name))
    return Extent(
        values, rows, reduce(lambda sum_, letter: 26 * sum_ + ord(letter) - 64, column, 0)
    )


def _in_ods(archive: zipfile.ZipFile) -> Iterator[Extent]:
    """A run of equal rows or cells is written once, with its length, and counts as one value."""
    values = rows = columns = row = 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{TABLE}table-row":
            row += int(element.get(f"{TABLE}number-rows-repeated", 1))
            lengths = (int(cell.get(f"{TABLE}number-columns-repeated", 1)) for cell in element)
            for cell, column in zip(element, accumulate(lengths), strict=True):
                if cell.get(f"{OFFICE}value-type"):
                    values, rows, columns = values + 1, row, max(columns, column)
            element.clear()
        elif element.tag == f"{TABLE}table":
            yield Extent(values, rows, columns)
            values = rows = columns = row = 0


def _part(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the archive's member that holds a sheet."""
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet")
    keys = next(each.attrib for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in keys.items() if key.endswith("}id"))
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    return re.sub(
        "^/?(xl/)?", "xl/", next(e.attrib["Target"] for e in links if e.get("Id") == link)
    )
