"""Reading a sparse matrix of counts, without a Python object for each cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.events.reader import Reading
from stream_nb.events.rejection import Faults, RejectedError
from stream_nb.events.values import LARGEST, storable
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.keys import COUNT_PREFIX


def read_sparse(names: Sequence[str], counts: Any) -> Reading:
    """Read any matrix that SciPy takes. Only the columns that occur in it get keys."""
    from scipy.sparse import csr_array

    matrix = csr_array(counts, dtype=np.float64)
    values = np.require(matrix.data, requirements=["C", "W"])
    faults: Faults = {}
    if len(values) and not (values.min() >= 0 and values.max() <= LARGEST):
        for cell in np.flatnonzero((values < 0) | (values > LARGEST))[:1].tolist():
            what = "a negative count" if values[cell] < 0 else "a number beyond 1e100"
            row = int(matrix.indptr.searchsorted(cell, "right")) - 1
            faults[row] = RejectedError(f"the field {names[matrix.indices[cell]]!r} holds {what}")
    occurs = np.zeros(matrix.shape[1], np.bool_)
    occurs[matrix.indices] = True
    columns = np.flatnonzero(occurs)
    codes = np.zeros(len(occurs), np.uint32)
    codes[columns] = np.arange(len(columns))
    keys = [COUNT_PREFIX + storable(names[column]) for column in columns.tolist()]
    cells = Cells(matrix.indptr.astype(np.int64), codes.take(matrix.indices), values)
    return Reading(Batch(keys, cells, width=len(occurs)), faults)
