"""Reading the features that a Python caller passes: dicts, lists, arrays, matrices and frames."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import UserError
from stream_nb.features.reader import Reader, Reading
from stream_nb.features.sparse import read_sparse
from stream_nb.formats.frames import pandas_column, polars_table
from stream_nb.model.batch import Batch
from stream_nb.model.threads import spread
from stream_nb.table.columns import Column, Table, tabulate
from stream_nb.table.rejection import RejectedError

CHUNK_ROWS = 2**15
CHUNK_CELLS = 2**21


class Features:
    """Reads for one model, and remembers which feature each column of an array is.

    `columns` are the names in the first frame that the model learned, or else positions.
    `counted` is whether its arrays hold counts, as they do once it has learned a sparse matrix.
    """

    def __init__(self, reader: Reader, columns: Sequence[str] = (), *, fixed: bool = False) -> None:
        self.reader, self.columns, self._fixed = reader, list(columns), fixed
        self.counted = False

    def read(self, X: Any, labels: int = 0) -> tuple[list[Batch], list[str]]:
        """X in consecutive batches, and what `columns` should be once it is learned.

        `labels` is how many came with it: none, when it is only to be predicted.
        """
        if _is_sparse(X):
            X = X.tocsr()
        elif isinstance(X, Mapping):
            X = [X]
        elif not hasattr(X, "__len__") and not hasattr(X, "shape") and isinstance(X, Iterable):
            X = list(X)
        if isinstance(X, Sequence) and (not X or isinstance(X[0], Mapping)):
            return _in_chunks(len(X), lambda rows: self._read_dicts(X[rows])), self.columns
        if is_frame(X):
            return self._read_frame(X)
        matrix = X if _is_sparse(X) else self._as_matrix(X, labels)
        names = self._names(matrix.shape[1], learning=labels > 0, any_width=_is_sparse(X))
        return self._read_matrix(names, matrix), names

    def as_event(self, x: Any) -> dict[Any, Any]:
        """One row to predict, however it is given, as a dict."""
        return self._as_event(x, learning=False)[0]

    def as_lesson(self, x: Any) -> tuple[dict[Any, Any], list[str]]:
        """One row to learn as a dict, and what `columns` should then be."""
        return self._as_event(x, learning=True)

    def _as_event(self, x: Any, *, learning: bool) -> tuple[dict[Any, Any], list[str]]:
        if hasattr(x, "keys"):
            return dict(x), self.columns
        if x is None:
            raise UserError("an event is a dict of features, not None")
        values = list(x) if isinstance(x, Iterable) and not isinstance(x, str) else [x]
        names = self._names(len(values), learning=learning)
        return dict(zip(names, values, strict=True)), names

    def _read_dicts(self, events: Sequence[Any]) -> Reading:
        if set(map(type, events)) != {dict}:
            events = list(map(self.as_event, events))
        return self.reader.read(tabulate(events))

    def _read_frame(self, frame: Any) -> tuple[list[Batch], list[str]]:
        import narwhals

        pandas = narwhals.dependencies.is_pandas_dataframe(frame)
        if not pandas:
            frame = narwhals.from_native(frame).lazy().collect().to_polars()
        names = list(map(str, frame.columns))
        if len(set(names)) < len(names):
            raise UserError(f"two columns are named {max(names, key=names.count)!r}")
        if self.columns[:1] == ["0"] and set(names).isdisjoint(self.columns):
            raise UserError("the model knows its features by position, so pass it an array")
        if pandas and self._reads_counts(sparse=False) and hasattr(frame, "sparse"):
            batches = self._read_matrix(names, frame.sparse.to_coo().tocsr())
        elif pandas and all(dtype == np.float64 for dtype in frame.dtypes):
            batches = self._read_matrix(names, frame.to_numpy())
        else:
            if pandas and not self.columns:
                self._warn_of_codes(frame)
            batches = _in_chunks(len(frame), partial(self._read_columns, names, frame, pandas))
        return batches, self.columns or names

    def _warn_of_codes(self, frame: Any) -> None:
        """Replay takes a frame's dtypes as settings, but a model's are fixed when it is made."""
        kind = self.reader.rules.treatment
        typed = frame.select_dtypes("category").dtypes.items()
        coded = [kind(str(name)) for name, dtype in typed if dtype.categories.dtype.kind in "fiu"]
        if names := [each.name for each in coded if each.wanted and each.kind == "auto"]:
            message = "numbers are measurements, also in a Categorical; for categories, pass"
            warnings.warn(f"{message} categorical={names}", stacklevel=2)

    def _read_columns(self, names: list[str], frame: Any, pandas: bool, rows: slice) -> Reading:
        if not pandas:
            return self.reader.read(polars_table(frame[rows]))
        part = frame.iloc[rows]
        columns = [pandas_column(series) for _, series in part.items()]
        return self.reader.read(Table(len(part), dict(zip(names, columns, strict=True))))

    def _read_matrix(self, names: list[str], matrix: Any) -> list[Batch]:
        if self.counted or (_is_sparse(matrix) and self._reads_counts(sparse=True)):
            return _usable([read_sparse(names, matrix)])
        rows = min(CHUNK_ROWS, max(CHUNK_CELLS // max(len(names), 1), 1))
        return _in_chunks(matrix.shape[0], partial(self._read_rows, names, matrix), rows)

    def _read_rows(self, names: list[str], matrix: Any, rows: slice) -> Reading:
        part = matrix[rows].toarray() if _is_sparse(matrix) else matrix[rows]
        if part.dtype.kind in "fiu":
            return self.reader.read_matrix(names, part)
        columns = map(Column.of, part.T.tolist())
        return self.reader.read(Table(len(part), dict(zip(names, columns, strict=True))))

    def _reads_counts(self, *, sparse: bool) -> bool:
        kind = self.reader.rules.model.default_kind
        return kind == "counts" or self.counted or (sparse and kind == "auto" and not self.columns)

    def _as_matrix(self, X: Any, labels: int) -> NDArray[Any]:
        """A flat list is one row, unless it has a label for each item or the model one feature."""
        if hasattr(X, "__array__"):
            matrix = np.ma.filled(X.astype(float), np.nan) if np.ma.isMA(X) else np.asarray(X)
        else:
            matrix = np.array(X, object)
            if set(map(type, matrix.flat)) <= {float}:
                matrix = matrix.astype(np.float64)
            elif matrix.ndim == 1 and all(isinstance(row, list | tuple | np.ndarray) for row in X):
                raise UserError("the rows differ in length; write a missing value as None")
        if matrix.ndim not in (1, 2):
            raise UserError(f"expected rows of features, not an array of shape {matrix.shape}")
        if matrix.ndim == 1:
            return matrix[:, None] if labels > 1 or len(self.columns) == 1 else matrix[None]
        return matrix

    def _names(self, width: int, *, learning: bool, any_width: bool = False) -> list[str]:
        """Positional features may be added at the end, when learning."""
        known = self.columns
        positional = not self._fixed and known[:1] in ([], ["0"])
        if len(known) == width:
            return known
        if positional and (any_width or not known or (learning and width > len(known))):
            return known + list(map(str, range(len(known), width)))
        raise UserError(f"the model has {len(known):,} features, but each row has {width:,}")


def _in_chunks(size: int, read: Callable[[slice], Reading], rows: int = CHUNK_ROWS) -> list[Batch]:
    """Read on all cores."""
    return _usable(spread(read, [slice(start, start + rows) for start in range(0, size, rows)]))


def _usable(readings: list[Reading]) -> list[Batch]:
    """The first row that can't be used refuses the whole call."""
    start = 0
    for batch, faults in readings:
        if faults:
            fault = faults[min(faults)]
            raise RejectedError(f"row {start + min(faults)}: {fault}", fault.reason)
        start += len(batch)
    return [reading.batch for reading in readings]


def column_of(X: Any, path: str) -> Column:
    """The values at a dotted path, of a frame or a list of dicts."""
    import narwhals

    if narwhals.dependencies.is_pandas_dataframe(X):
        columns = {str(n): pandas_column(c) for n, c in X.items() if path.startswith(str(n))}
        table = Table(len(X), columns)
    elif is_frame(X):
        table = polars_table(narwhals.from_native(X).lazy().collect().to_polars())
    elif isinstance(X, Sequence) and all(hasattr(row, "keys") for row in X):
        table = tabulate(list(map(dict, X)))
    else:
        raise UserError(f"the rows must name their {path!r}, so pass dicts or a frame")
    return table.lookup(path) or Column.of([None] * table.size)


def is_frame(X: Any) -> bool:
    """Whether this has named columns."""
    return hasattr(type(X), "columns")


def _is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(X))
