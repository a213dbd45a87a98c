"""Refuse a worksheet that is mostly a void, since its whole rectangle would be held in memory."""

import re
import zipfile
from functools import reduce
from typing import IO
from xml.etree import ElementTree

import polars as pl

from stream_nb.formats.files.context import Context

ANY_SHEET = 1 << 22
"""So many cells, at about 35 bytes each, may be empty in any sheet."""
SPARSEST = 50
FILLED_CELL = r"""\sr=["'][A-Z]{1,3}[0-9]{1,9}["'][^>/]*>"""


def check_extent(stream: IO[bytes], sheet: str, context: Context) -> None:
    """Look through a sheet of an .xlsx file for its last row and column."""
    count, height, column = 0, 0, "A"
    try:
        with zipfile.ZipFile(stream) as archive, archive.open(_part(archive, sheet)) as xml:
            while text := (xml.read(1 << 22) + xml.readline(1 << 10)).decode("latin-1"):
                cells = pl.Series([text]).str.extract_all(FILLED_CELL)[0].str.slice(4, 13)
                places = cells.str.extract_groups(r"^([A-Z]+)([0-9]+)").struct.unnest()
                count += len(places)
                height = max(height, places["2"].cast(int).to_numpy().max(initial=0))
                column = max([column, *places["1"].unique()], key=lambda name: (len(name), name))
    except Exception:  # Another kind of workbook, or damage that its reader will describe.
        return
    width = reduce(lambda total, letter: 26 * total + ord(letter) - 64, column, 0)
    if width * height > max(ANY_SHEET, SPARSEST * count):
        raise context.error(
            f"the sheet {sheet!r} reaches column {column} and row {height:,} but has only "
            f"{count:,} values; delete the stray cells, or save the table as CSV"
        )


def _part(archive: zipfile.ZipFile, sheet: str) -> str:
    """The name of the archive's member that holds a sheet."""
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind(".//{*}sheet")
    keys = next(each.attrib for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in keys.items() if key.endswith("}id"))
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    return re.sub(
        "^/?(xl/)?", "xl/", next(e.attrib["Target"] for e in links if e.get("Id") == link)
    )
