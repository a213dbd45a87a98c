"""Many strings as one array of bytes, so that kernels can work on them.

>>> data = join_strings(["a", "b", "a"])
>>> codes, distinct = intern(data, np.uint32([[0, 1], [2, 1], [4, 1]]))
>>> codes.tolist(), split_strings(distinct)
([0, 1, 0], ['a', 'b'])
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_nb.model.arrays import Bytes, Codes
from stream_nb.model.compiled import inline, kernel

END = 0xFF
"""The byte that follows each string. UTF-8 never has it."""
_END_LETTER = bytes([END]).decode(errors="surrogateescape")


def join_strings(strings: Iterable[str]) -> Bytes:
    """Valid Unicode strings in UTF-8, each followed by END."""
    joined = _END_LETTER.join([*strings, ""]).encode(errors="surrogateescape")
    return np.frombuffer(joined, np.uint8).copy()


def split_strings(data: Bytes) -> list[str]:
    """The strings that were joined."""
    return data.tobytes().decode(errors="surrogateescape").split(_END_LETTER)[:-1]


@inline
def _eight(data: Bytes, start: int, size: int) -> Any:
    """The first eight of `size` bytes as one number, which the processor reads in one go."""
    number = np.uint64(0)
    if start + 8 <= len(data):
        for at in range(8):
            number |= np.uint64(data[np.uint64(start + at)]) << np.uint64(8 * at)
        return number & ~np.uint64(0) >> np.uint64(64 - 8 * min(size, 8))
    for at in range(min(size, 8)):
        number |= np.uint64(data[start + at]) << np.uint64(8 * at)
    return number


@inline
def digest(data: Bytes, start: int, size: int, multiplier: np.uint64) -> Any:
    """A hash of some bytes, whose best bits are the highest. The multiplier must be odd."""
    mixed = np.uint64(size) * multiplier
    for at in range(0, size, 8):
        mixed = (mixed ^ _eight(data, start + at, size - at)) * multiplier
        mixed = (mixed ^ (mixed >> np.uint64(32))) * multiplier
    return mixed


@inline
def are_same(data: Bytes, start: int, other: Bytes, its_start: int, size: int) -> bool:
    """Whether two runs of `size` bytes are equal."""
    differences = np.uint64(0)
    for at in range(0, size, 8):
        differences |= _eight(data, start + at, size - at) ^ _eight(
            other, its_start + at, size - at
        )
    return bool(differences == 0)


@kernel
def intern(data: Bytes, spans: Codes) -> tuple[Codes, Bytes]:
    """A code for each span, which is a start and a length; and the distinct strings, joined."""
    bits = int(np.log2(len(spans) + 1)) + 2
    table = np.zeros(1 << bits, np.uint32)  # Open addressing: a code plus one, or zero if free.
    multiplier = np.uint64(np.random.randint(1 << 60, 1 << 62) * 2 + 1)  # No input can aim at it.
    codes, places = np.empty(len(spans), np.uint32), np.empty(len(spans) + 1, np.int64)
    distinct = np.empty(len(data) + len(spans), np.uint8)
    count = places[0] = 0
    for index in range(len(spans)):
        start, size = spans[index, 0] + 0, spans[index, 1] + 0  # As signed numbers.
        slot = digest(data, start, size, multiplier) >> np.uint64(64 - bits)
        while table[slot]:
            place = places[table[slot] - 1]
            fits = places[table[slot]] - place == size + 1
            if fits and are_same(distinct, place, data, start, size):
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        if not table[slot]:
            used = places[count]
            for at in range(size):
                distinct[np.uint64(used + at)] = data[np.uint64(start + at)]
            distinct[used + size], count = END, count + 1
            table[slot], places[count] = count, used + size + 1
        codes[index] = table[slot] - 1
    return codes, distinct[: places[count]]
