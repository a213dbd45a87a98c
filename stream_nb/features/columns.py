"""Reading a table into a Batch, by whole columns where they are regular."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from stream_nb.features.field import Field
from stream_nb.features.prose import read_prose
from stream_nb.features.ragged import read_ragged
from stream_nb.model.arrays import Floats, Indexes
from stream_nb.model.batch import Batch, Cells, Selection
from stream_nb.model.compiled import kernel
from stream_nb.table.coded import Coded, factorize
from stream_nb.table.columns import Column, Table
from stream_nb.table.rejection import Faults, RejectedError
from stream_nb.values import LARGEST

FEW_TEXTS = 40
"""Fewer distinct values than this are read faster one by one."""


class _Numbers(NamedTuple):
    field: Field
    values: Floats


Piece = _Numbers | Batch | Selection


def read_table(field: Field, table: Table, faults: Faults) -> Batch:
    """The cells of each row of a table of the members of `field`."""
    parts: list[Batch | Selection] = []
    for kind, run in groupby(_read_members(field, table, faults), type):
        if kind is _Numbers:
            fields, columns = zip(*run, strict=True)
            parts.append(read_matrix(fields, np.stack(columns, axis=1), faults))
        else:
            parts += run  # type: ignore[arg-type]
    return Batch.beside(parts, table.size)


def read_matrix(fields: Sequence[Field], matrix: Floats, faults: Faults) -> Batch:
    """Numbers, for fields that have a `number_key` and are in order. The matrix is not changed."""
    keys = [field.number_key or "" for field in fields]
    return Batch.dense(keys, _screen(fields, matrix, faults))


def _read_members(field: Field, table: Table, faults: Faults) -> Iterator[Piece]:
    if table.dicts is not None:
        yield read_ragged(field, table.dicts) or _read_each(field, table.dicts, faults)
        return
    try:
        members = field.members(table.columns)
    except RejectedError:  # Too wide or deep for some rows, but perhaps not for all.
        yield _read_each(field, table.rows(), faults)
        return
    if any(_is_nested(table.columns[name]) for member in members for name in member.beside):
        yield _read_each(field, table.rows(), faults)  # Two values may have one path.
        return
    for member in members:
        if member.treatment.leads_to_wanted:
            yield from _read_column(member, table.columns[member.key], faults)


def _is_nested(column: Column) -> bool:
    if column.numbers is not None:
        return False
    return not {dict, list}.isdisjoint(map(type, column.coded().distinct))


def _read_column(field: Field, column: Column, faults: Faults) -> Iterator[Piece]:
    if column.members:
        yield from _read_members(field, column.members, faults)
    elif column.numbers is not None and (field.number_key or field.bin_keys):
        numbers = column.numbers.astype(np.float64, copy=False)
        yield _Numbers(field, numbers) if field.number_key else _bin(field, numbers, faults)
        if column.others:
            yield _read_coded(field, column.others, faults)
    else:
        yield _read_coded(field, column.coded(), faults)


def _read_coded(field: Field, coded: Coded, faults: Faults) -> Batch | Selection:
    distinct, codes = coded
    faulty: Faults = {}
    batch = _read_distinct(field, distinct, faulty)
    if faulty:
        for row in np.flatnonzero(np.isin(codes, list(faulty))).tolist():
            faults.setdefault(row, faulty[int(codes[row])])
    one_each = len(distinct) == len(codes) and (codes == np.arange(len(codes))).all()
    return batch if one_each else Selection(batch, codes)


def _read_distinct(field: Field, items: list[Any], faults: Faults) -> Batch:
    """`_read_each`, with the shortcut for text if a sample of the values has any."""
    if len(items) < FEW_TEXTS or not field.prose_parts:
        return _read_each(field, items, faults)
    if not any(type(item) is str and " " in item for item in items[:: len(items) // FEW_TEXTS]):
        return _read_each(field, items, faults)
    texts = (
        items if set(map(type, items)) == {str} else [i if type(i) is str else "" for i in items]
    )
    prose, taken = read_prose(texts, field.word_prefix, field.prose_parts)
    if taken.all():
        return prose
    rest = [None if done else item for done, item in zip(taken.tolist(), items, strict=True)]
    return Batch.beside([prose, _read_each(field, rest, faults)], len(items))


def _read_each(field: Field, items: Sequence[Any], faults: Faults) -> Batch:
    """One row for each value of a field."""
    keys: list[str] = []
    values: list[float] = []
    starts, read = [0], field.read
    for item in items:
        try:
            read(item, keys, values)
        except RejectedError as fault:
            faults.setdefault(len(starts) - 1, fault.with_traceback(None))
        starts.append(len(keys))
    distinct, codes = factorize(keys)
    return Batch(distinct, Cells(np.array(starts), codes, np.array(values, np.float64)))


def _bin(field: Field, numbers: Floats, faults: Faults) -> Batch:
    numbers = _screen([field], numbers[:, None], faults)[:, 0]
    codes = np.searchsorted(field.treatment.edges, numbers, side="right").astype(np.uint32)
    counts = np.where(np.isnan(numbers), np.nan, 1.0)
    return Batch(field.bin_keys, Cells(np.arange(len(numbers) + 1), codes, counts))


def _screen(fields: Sequence[Field], matrix: Floats, faults: Faults) -> Floats:
    """The numbers with NaN for the missing ones. Rows with impossible ones are noted as faults."""
    screened = [column for column, field in enumerate(fields) if field.screens]
    matrix = np.array(matrix, order="C") if screened else np.require(matrix, np.float64, ["C", "W"])
    for column in screened:
        matrix[fields[column].is_missing(matrix[:, column]), column] = np.nan
    least = np.array([field.least for field in fields])
    for cell in out_of_range(matrix, least).tolist():
        row, column = divmod(cell, len(fields))
        try:
            fields[column].read(float(matrix[row, column]), [], [])
        except RejectedError as fault:
            faults.setdefault(row, fault.with_traceback(None))
    return matrix


@kernel
def out_of_range(matrix: Floats, least: Floats) -> Indexes:
    """The flat position of the first impossible number of each row that has one."""
    rows, columns = matrix.shape
    found, count = np.empty(rows, np.int64), 0
    for row in range(rows):
        suspect = False
        for column in range(columns):  # With no way out, this loop is vectorised.
            suspect |= (matrix[row, column] < least[column]) | (matrix[row, column] > LARGEST)
        for column in range(columns * suspect):
            if matrix[row, column] < least[column] or matrix[row, column] > LARGEST:
                found[count] = row * columns + column
                count += 1
                break
    return found[:count]
