"""Derived features: the numbers that they sum, and the cells that they give."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from stream_nb.features.reader import Reader, Reading
from stream_nb.features.rules import Rules
from stream_nb.model.arrays import Floats
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.table.columns import Column, Table


class Numbers:
    """Reads a column as numbers, with `events.missing` and `events.ranges`, even if it is ignored.

    >>> numbers = Numbers(EventSettings(missing=[-1], ignore=["x"]), Limits())
    >>> numbers.read("x", Column.of([2, "3.5", -1, "none"])).tolist()
    [2.0, 3.5, nan, nan]
    """

    def __init__(self, events: EventSettings, limits: Limits) -> None:
        plain = EventSettings("", "", missing=events.missing, ranges=events.ranges)
        self._reader = Reader(plain, ModelSettings(default_kind="gaussian"), limits)

    def read(self, name: str, column: Column) -> Floats:
        """Each row's number, or NaN."""
        size = len(column.values if column.numbers is None else column.numbers)
        batch, faults = self._reader.read(Table(size, {name: column}))
        starts, codes, values = batch.cells
        own = np.array([key == Kind.GAUSSIAN + name for key in batch.keys], bool).take(codes)
        own &= ~np.isnan(values)
        numbers = np.full(size, np.nan)
        numbers[np.repeat(np.arange(size), np.diff(starts))[own]] = values[own]
        numbers[list(faults)] = np.nan
        return numbers


class DerivedReader:
    """Gives derived values the meaning that one model's settings ask for."""

    def __init__(self, rules: Rules) -> None:
        events = EventSettings("", "", ignore=rules.events.ignore, derived=rules.events.derived)
        self._reader = Reader(events, rules.model, rules.limits)

    def beside(self, reading: Reading, columns: Mapping[str, Column]) -> Reading:
        """Events' own features, followed by these."""
        size = len(reading.batch)
        derived = self._reader.read(Table(size, dict(columns))).batch
        return reading._replace(batch=Batch.beside([reading.batch, derived], size))


def without(batch: Batch, fields: Collection[str]) -> Batch:
    """The same rows, with no value in these fields."""
    if not fields:
        return batch
    gone = np.array([field_of(key) in fields for key in batch.keys], bool).take(batch.cells.codes)
    values = np.where(gone, np.nan, batch.cells.values)
    return replace(batch, cells=batch.cells._replace(values=values))
