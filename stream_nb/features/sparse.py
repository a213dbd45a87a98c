"""Reading a sparse matrix of counts, without a Python object for each cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.features.reader import Reading
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.keys import COUNT_PREFIX
from stream_nb.table.rejection import Faults, RejectedError
from stream_nb.values import LARGEST, storable


def read_sparse(names: Sequence[str], counts: Any) -> Reading:
    """Read any matrix that SciPy takes. Of a wide one, only the columns that occur get keys."""
    from scipy.sparse import csr_array

    matrix = csr_array(counts, dtype=np.float64)
    values = np.require(matrix.data, requirements=["C", "W"])
    faults: Faults = {}
    if len(values) and not (values.min() >= 0 and values.max() <= LARGEST):
        for cell in np.flatnonzero((values < 0) | (values > LARGEST))[:1].tolist():
            what = "a negative count" if values[cell] < 0 else "a number beyond 1e100"
            row = int(matrix.indptr.searchsorted(cell, "right")) - 1
            faults[row] = RejectedError(f"the field {names[matrix.indices[cell]]!r} holds {what}")
    codes = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    if len(values) < len(names):
        columns, places = np.unique(codes, return_inverse=True)
        names, codes = [names[column] for column in columns.tolist()], places.astype(np.uint32)
    keys = [COUNT_PREFIX + storable(name) for name in names]
    cells = Cells(matrix.indptr.astype(np.int64), np.require(codes, requirements="W"), values)
    return Reading(Batch(keys, cells, width=matrix.shape[1]), faults)
