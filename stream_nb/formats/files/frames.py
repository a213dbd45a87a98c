"""Typed columns: Parquet files, and frames that are already in memory."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl
import polars.selectors as cs

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.header import Context

CELLS = 1 << 20


def read_parquet(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """The file's rows, a part at a time. The stream's position tells how far reading has come."""
    try:
        size = stream.seek(0, 2)
        stream.seek(0)
        table = pl.scan_parquet(stream, low_memory=True)
        total = table.select(pl.len()).collect().item()
        for chunk in read_frame(table, context):
            stream.seek(size * int(chunk.lines[-1]) // total)
            yield chunk
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise context.error(f"this Parquet file cannot be read: {reason}") from None


def read_frame(table: pl.LazyFrame, context: Context) -> Iterator[Chunk]:
    """A table's rows, in the types that JSON has, so that an event made of a row equals it."""
    written = table.collect_schema().names()
    if not written:
        raise context.error("there are no columns")
    table = table.rename(dict(zip(written, context.name_columns(written), strict=True)))
    table = table.with_columns(
        (cs.date() | cs.datetime() | cs.time() | cs.decimal()).cast(pl.String),
        (cs.categorical() | cs.enum()).cast(pl.String),
        cs.duration().dt.total_seconds(fractional=True),
        cs.binary().bin.encode("hex"),
        cs.float().cast(pl.Float64),
    )
    line = 1
    for frame in table.collect_batches(chunk_size=CELLS // len(written) + 1):
        if frame.height:
            yield Chunk(context.source, np.arange(line, line + frame.height), frame)
        line += frame.height
