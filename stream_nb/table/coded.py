"""Values as codes, so that the work for each distinct value is done once.

>>> factorize(["a", "b", "a"])
Coded(distinct=['a', 'b'], codes=array([0, 1, 0], dtype=uint32))
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import Codes

SAMPLE = 200
LONG_TEXT = 40


class Coded(NamedTuple):
    """Values, and the position of each row's among them. Some may repeat, or belong to no row."""

    distinct: list[Any]
    codes: Codes

    def tolist(self) -> list[Any]:
        """Each row's value."""
        return list(map(self.distinct.__getitem__, self.codes.tolist()))


def factorize(values: Sequence[Any]) -> Coded:
    """Code hashable values. Those that compare equal, such as 1 and True, become one."""
    codes: dict[Any, int] = defaultdict(count().__next__)
    found = itemgetter(*values)(codes) if len(values) > 1 else [codes[value] for value in values]
    if len(codes) <= 256:
        return Coded(list(codes), np.frombuffer(bytes(found), np.uint8).astype(np.uint32))
    return Coded(list(codes), np.fromiter(found, np.uint32, len(found)))


def code_objects(values: list[Any]) -> Coded:
    """Any values, as few as is safe. Long texts that don't seem to repeat are not searched."""
    sample = values[:SAMPLE]
    with suppress(TypeError):
        if len(set(sample)) < SAMPLE or len(str(sample[0])) < LONG_TEXT:
            coded = factorize(values)
            # Only numbers and booleans are equal across types.
            if set(map(type, coded.distinct)) <= {str, type(None)}:
                return coded
            kinds = set(map(type, values))
            if kinds <= {str, int, float, type(None)} or kinds <= {str, bool, type(None)}:
                return coded
    return Coded(values, np.arange(len(values), dtype=np.uint32))


def code_numbers(numbers: NDArray[Any]) -> Coded:
    """An array's numbers. Integers of a small range need no sorting."""
    if numbers.dtype.kind in "iu" and len(numbers):
        numbers = np.ascontiguousarray(numbers)
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < min(len(numbers), 256) and high < 2**63:
            codes = np.subtract(numbers, low, dtype=np.int64, casting="unsafe") if low else numbers
            return Coded(list(range(low, high + 1)), codes.astype(np.uint32))
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Coded(distinct.tolist(), codes.astype(np.uint32))
