"""The array types that the kernels exchange."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indexes = NDArray[np.int64]
Codes = NDArray[np.uint32]
Classes = NDArray[np.int32]
Flags = NDArray[np.bool_]
Structured = Any
"""A structured array. Kernels read its fields as attributes, which no static type describes."""

NO_CLASS = -1
"""In an array of classes: no label, or no prediction."""


def distinct(numbers: NDArray[Any]) -> NDArray[Any]:
    """`np.unique` of integers by sorting, which is several times faster than its hashing."""
    ordered = np.sort(numbers)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def integers(values: Sequence[int]) -> Indexes:
    """`np.array`, in half the time."""
    return np.frombuffer(bytearray(struct.pack(f"{len(values)}q", *values)), np.int64)
