"""Dividing a batch among its tenants, for models that each run on their own."""

from collections.abc import Iterator

import numpy as np

from stream_nb.model.arrays import Classes, Indexes
from stream_nb.model.batch import Batch


def by_tenant(tenants: Classes) -> Iterator[tuple[int, Indexes]]:
    """Each numbered tenant, and the places that it has."""
    order = np.argsort(tenants, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(tenants[order])) + 1):
        if len(places) and tenants[places[0]] >= 0:
            yield int(tenants[places[0]]), places


def own_rows(batch: Batch, rows: Indexes) -> tuple[Batch, Indexes]:
    """Some rows with only their own keys, and where their cells were."""
    starts, codes, values = batch.take(rows.astype(np.uint32)).cells
    used, own = np.unique(codes, return_inverse=True)
    cells = batch.cells._replace(starts=starts, codes=own.astype(np.uint32), values=values)
    shifts = np.repeat(batch.cells.starts[rows] - starts[:-1], np.diff(starts))
    keys = [batch.keys[code] for code in used.tolist()]
    return Batch(keys, cells), np.arange(len(values)) + shifts
