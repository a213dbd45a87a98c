"""Polars and pandas columns as table columns, without a Python object for each value."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.events.table import FEW_ROWS, Coded, Column, Columns

if TYPE_CHECKING:
    import polars as pl

EXACT_INTEGERS = 2**53


def polars_table(frame: "pl.DataFrame") -> Columns:
    """A frame's columns."""
    return Columns(frame.height, {series.name: polars_column(series) for series in frame})


def polars_column(series: "pl.Series") -> Column:
    """Numbers as an array, strings and booleans coded, and anything else as a list."""
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or dtype.is_decimal():
        return series.cast(pl.Float64).to_numpy()
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        numbers = series.to_numpy()
        rounded = series.has_nulls() and bool((np.abs(numbers) >= EXACT_INTEGERS).any())
        return series.to_list() if rounded else numbers
    if dtype == pl.Boolean:
        return Coded(
            [False, True, None], series.cast(pl.UInt32).fill_null(2).to_numpy(writable=True)
        )
    if dtype in (pl.String, pl.Categorical, pl.Enum) and len(series) > 20 * FEW_ROWS:
        strings = series.cast(pl.String)
        distinct = strings.drop_nulls().unique(maintain_order=True)
        codes = strings.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
        coded = codes.fill_null(len(distinct)).to_numpy(writable=True)
        return Coded([*distinct.to_list(), None], coded)
    return series.to_list()


def pandas_column(series: Any) -> Column:
    """Numbers as an array, strings and categories coded, and anything else as a list."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        numbers: Column = series.to_numpy()
        return numbers
    if dtype == np.dtype(object):
        values: Column = series.tolist()
        return values
    codes, distinct = series.factorize()
    return Coded([None, *distinct.tolist()], (codes + 1).astype(np.uint32))
