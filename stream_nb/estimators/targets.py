"""Reading the labels and weights that a Python caller passes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stream_nb.errors import UserError
from stream_nb.features.rules import Rules
from stream_nb.formats.frames import pandas_column, polars_column
from stream_nb.model.arrays import Floats
from stream_nb.table.columns import Column
from stream_nb.table.envelope import Labels, read_labels
from stream_nb.table.rejection import Faults, RejectedError
from stream_nb.values import LARGEST


def is_one_label(y: Any) -> bool:
    """Whether this is a label, rather than several."""
    return isinstance(y, str | bytes) or not isinstance(y, Iterable) or getattr(y, "ndim", 1) == 0


def read_targets(y: Any, rules: Rules) -> Labels:
    """The class of each label. One that can't be used refuses the whole call."""
    faults: Faults = {}
    labels = read_labels(_column(y), rules.events, rules.limits.id_bytes, faults)
    if faults:
        fault = faults[min(faults)]
        raise RejectedError(f"row {min(faults)}: {fault}", fault.reason)
    return labels


def read_weights(weights: Any, size: int) -> Floats:
    """A weight for each row, from one number or several."""
    given = np.asarray(1.0 if weights is None else weights, np.float64)
    if given.shape not in ((), (size,)):
        raise UserError(f"there are {size:,} rows, but the weights have the shape {given.shape}")
    if not ((given >= 0) & (given <= LARGEST)).all():
        raise UserError("a weight must be a number from 0 to 1e100")
    return np.full(size, given)


def sorted_positions(labels: Sequence[Any]) -> list[int]:
    """The order of labels: by value, or by name if they are of several types."""
    try:
        return sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        return sorted(range(len(labels)), key=lambda at: str(labels[at]))


def label_array(labels: Sequence[Any]) -> np.ndarray[Any, Any]:
    """Labels in the array type that changes none of them."""
    if len(set(map(type, labels))) == 1 and not isinstance(labels[0], tuple):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def _column(y: Any) -> Column:
    if hasattr(y, "factorize"):
        return pandas_column(y)
    if type(y).__module__.startswith("polars.series"):
        return polars_column(y)
    if not hasattr(y, "__array__"):
        return Column.of(list(y))
    array = np.asarray(y)
    if array.shape[1:] not in ((), (1,)):
        raise UserError(f"expected one label for each row, not an array of shape {array.shape}")
    return Column.of(array.ravel() if array.dtype.kind in "fiu" else array.ravel().tolist())
