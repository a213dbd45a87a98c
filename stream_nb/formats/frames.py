"""Polars and pandas columns as table columns, without a Python object for each value."""

from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.model.arrays import Floats
from stream_nb.table.columns import FEW_ROWS, Coded, Column, Columns, Strings
from stream_nb.values import LARGEST

if TYPE_CHECKING:
    import polars as pl

EXACT_INTEGERS = 2**53


class PolarsStrings(Strings):
    """A series of strings."""

    def __init__(self, series: "pl.Series") -> None:
        self._series = series

    def __getitem__(self, row: int) -> str | None:
        value: str | None = self._series[row]
        return value

    def tolist(self) -> list[Any]:
        return self._series.to_list()

    def coded(self) -> Coded:
        import polars as pl

        distinct = self._series.drop_nulls().unique(maintain_order=True)
        codes = self._series.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
        coded = codes.fill_null(len(distinct)).to_numpy(writable=True)
        return Coded([*distinct.to_list(), None], coded)

    def numbers_and_rest(self) -> tuple[Floats, Strings] | None:
        sample = self._series.gather_every(len(self._series) // 100 + 1)
        if sample.cast(float, strict=False).n_unique() < FEW_ROWS:
            return None
        numbers = self._series.cast(float, strict=False)
        spelled = (numbers.abs() <= LARGEST).fill_null(False)
        rest = self._series.set(spelled, None)
        return numbers.set(~spelled, None).to_numpy(), PolarsStrings(rest)


def polars_table(frame: "pl.DataFrame") -> Columns:
    """A frame's columns."""
    return Columns(frame.height, {series.name: polars_column(series) for series in frame})


def polars_column(series: "pl.Series") -> Column:
    """Numbers as an array, booleans coded, strings as they are, and anything else as a list."""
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
        return PolarsStrings(series.cast(pl.String))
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
