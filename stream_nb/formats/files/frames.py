"""Typed columns: Parquet files, and frames that are already in memory."""

from collections.abc import Iterator
from typing import IO, Any

import msgspec
import numpy as np
import polars as pl
import polars.selectors as cs

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.context import Context

CELLS = 1 << 20


class PandasMetadata(msgspec.Struct):
    """What pandas notes in a Parquet file about the frame that it saved."""

    index_columns: list[Any] = []
    columns: list[dict[str, Any]] = []


def read_parquet(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """The file's rows, a part at a time. The stream's position tells how far reading has come."""
    try:
        size = stream.seek(0, 2)
        stream.seek(0)
        table = pl.scan_parquet(stream, low_memory=True)
        total = table.select(pl.len()).collect().item()
        for chunk in read_frame(table, context, _pandas_metadata(stream)):
            stream.seek(size * int(chunk.lines[-1]) // total)
            yield chunk
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise context.error(f"this Parquet file cannot be read: {reason}") from None


def _pandas_metadata(stream: IO[bytes]) -> PandasMetadata | None:
    stream.seek(0)
    try:
        return msgspec.json.decode(pl.read_parquet_metadata(stream)["pandas"], type=PandasMetadata)
    except KeyError, msgspec.DecodeError:
        return None


def read_frame(
    table: pl.LazyFrame, context: Context, pandas: PandasMetadata | None = None
) -> Iterator[Chunk]:
    """A table's rows, in the types that JSON has, so that an event made of a row equals it."""
    written = table.collect_schema().names()
    if not written:
        raise context.error("there are no columns")
    names = dict(zip(written, context.name_columns(written), strict=True))
    table = table.rename(names)
    categorical = list(cs.expand_selector(table, cs.categorical() | cs.enum()))
    if pandas:
        context.declared.index += [names[n] for n in written if n in pandas.index_columns]
        typed = [
            c.get("field_name") for c in pandas.columns if c.get("pandas_type") == "categorical"
        ]
        categorical += [names[name] for name in written if name in typed]
    # A single-precision 0.1 that is a label or a category is named "0.1", as in a text file.
    short = filter(context.fields.keeps, cs.expand_selector(table, cs.by_dtype(pl.Float32)))
    table = table.with_columns(cs.by_name(*short).cast(pl.String))
    table = table.with_columns(
        (cs.date() | cs.datetime() | cs.time() | cs.decimal()).cast(pl.String),
        (cs.categorical() | cs.enum()).cast(pl.String),
        cs.duration().dt.total_seconds(fractional=True),
        cs.binary().bin.encode("hex"),
        cs.float().cast(pl.Float64),
    )
    line = 1
    for frame in table.collect_batches(chunk_size=CELLS // len(written) + 1):
        for name in categorical if line == 1 else ():
            context.declared.add_categories(name, frame[name].unique().cast(pl.String))
        if frame.height:
            yield Chunk(context.source, np.arange(line, line + frame.height), frame)
        line += frame.height
