"""Excel and OpenDocument workbooks. The library holds one sheet in memory."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stream_nb.formats.files.chunk import Chunk, Malformed
from stream_nb.formats.files.context import Context
from stream_nb.formats.files.extent import check_extent
from stream_nb.formats.files.header import SAMPLE_ROWS, find_header, known_names
from stream_nb.formats.files.lines import text_frame

CELLS = 1 << 18


def read_excel(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """One sheet's rows below its header, as text."""
    try:
        sample, rest = _choose_sheet(stream, context)
    except CalamineError as error:
        raise context.error(f"this workbook cannot be read: {error}") from None
    names, start = find_header(sample, context)
    if len(sample[0]) < len(names):
        raise context.error(f"--columns has {len(names)} names for {len(sample[0])} columns")
    rows = enumerate(chain(sample[start:], rest), (context.options.skip_lines or 0) + start + 1)
    while batch := list(islice(rows, CELLS // len(names) + 1)):
        kept, malformed = {}, []
        for line, row in batch:
            if any(row[len(names) :]):
                malformed.append(Malformed(line, "a value lies beyond the last column", row))
            else:
                kept[line] = row[: len(names)]
        lines = np.fromiter(kept, np.int64)
        yield Chunk(context.source, lines, text_frame(names, list(kept.values())), malformed)


def _choose_sheet(
    stream: IO[bytes], context: Context
) -> tuple[list[list[str]], Iterator[list[str]]]:
    """The first rows and the rest of the sheet that was asked for, or that fits the settings."""
    check_extent(stream, None, context)
    workbook, wanted = CalamineWorkbook.from_filelike(stream), context.options.sheet
    if wanted is not None and wanted not in workbook.sheet_names:
        raise context.error(f"no sheet {wanted!r}; there are: {', '.join(workbook.sheet_names)}")
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    best = None
    for name in names if wanted is None else [wanted]:
        check_extent(stream, name, context)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        cells = sheet.iter_rows() if sheet.height else iter(())
        below = islice(cells, context.options.skip_lines, None)
        rows = ([_text(cell) for cell in row] for row in below)
        sample = list(islice(rows, SAMPLE_ROWS))
        fit = max((known_names(row, context.fields) for row in sample), default=-1)
        rank = (fit, len(sample) > 1 and len(sample[0]) > 1)
        if sample and (best is None or rank > best[0]):
            best = rank, name, sample, rows
    if best is None:
        raise context.error("there are no rows")
    if wanted is None and len(names) > 1:
        context.note(f"read the sheet {best[1]!r} of {len(names)}; --sheet chooses another")
    return best[2:]


def _text(cell: object) -> str:
    """A cell as a CSV file would hold it. Workbooks store whole numbers as floats."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
