"""Polars and pandas columns as table columns, without a Python object for each value."""

import sys
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.formats.logical import plain
from stream_nb.formats.parsed import to_json
from stream_nb.table.coded import SAMPLE, Coded
from stream_nb.table.columns import FEW_ROWS, Column, Table
from stream_nb.values import LARGEST

if TYPE_CHECKING:
    import polars as pl


def polars_table(frame: pl.DataFrame) -> Table:
    """A frame's columns."""
    return Table(frame.height, {series.name: polars_column(series) for series in frame})


def polars_column(series: pl.Series) -> Column:
    """One column, in the form that its type allows."""
    import polars as pl

    dtype = series.dtype
    if dtype.is_decimal():
        return Column(lambda: plain(series.to_list()), series.cast(pl.Float64).to_numpy())
    if dtype.is_float():
        return Column.of(series.cast(pl.Float64).to_numpy())
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        numbers = series.to_numpy()
        return Column(series.to_list if series.has_nulls() else numbers, numbers)
    if dtype == pl.Boolean:
        codes = series.cast(pl.UInt32).fill_null(2).to_numpy(writable=True)
        return Column.of(Coded([False, True, None], codes))
    if dtype == pl.Datetime:
        return Column(series.to_list, times=series.dt.epoch("us").to_numpy() / 1e3)
    if dtype == pl.Struct and not _has_bytes(dtype):
        return Column(series.to_list, members=polars_table(series.struct.unnest()))
    if dtype in (pl.String, pl.Categorical, pl.Enum) and len(series) > SAMPLE:
        return _strings(series.cast(pl.String))
    return Column.of(
        plain(series.to_list()) if dtype.is_nested() and _has_bytes(dtype) else series.to_list()
    )


def _has_bytes(dtype: object) -> bool:
    return "Binary" in str(dtype)


def _strings(series: pl.Series) -> Column:
    """A sample shows whether they are mostly numbers, as beside an `NA`, or never repeat."""
    sample = series.gather_every(len(series) // SAMPLE)
    if sample.cast(float, strict=False).n_unique() >= FEW_ROWS:
        numbers = series.cast(float, strict=False)
        spelled = (numbers.abs() <= LARGEST).fill_null(False)
        others = _coded(series.set(spelled, None))
        return Column(series.to_list, numbers.set(~spelled, None).to_numpy(), others)
    repeats = sample.n_unique() < len(sample)
    return Column(series.to_list, others=_coded(series) if repeats else None)


def _coded(series: pl.Series) -> Coded:
    import polars as pl

    distinct = series.drop_nulls().unique(maintain_order=True)
    codes = series.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    return Coded(
        [*distinct.to_list(), None], codes.fill_null(len(distinct)).to_numpy(writable=True)
    )


def pandas_column(series: Any) -> Column:
    """One column, in the form that its type allows."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return Column.of(series.to_numpy())
    if dtype == np.dtype(object):
        return Column.of(series.tolist())
    codes, distinct = series.factorize()
    return Column.of(Coded([None, *distinct.tolist()], (codes + 1).astype(np.uint32)))


def frame_as_json(frame: pl.DataFrame) -> list[bytes]:
    """Each row as JSON that means the same.

    JSON has no infinity: the largest number stands in for it, and is rejected likewise.
    """
    import polars as pl

    largest = sys.float_info.max
    exact = frame.with_columns(pl.selectors.float().cast(pl.Float64).clip(-largest, largest))
    if _has_bytes(frame.schema):  # Polars panics on them.
        return [to_json(plain(row)) for row in exact.iter_rows(named=True)]
    exact.write_ndjson(lines := BytesIO())
    lines.seek(0)
    return list(map(bytes.rstrip, lines))
