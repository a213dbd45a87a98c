"""Many strings as one array of bytes, so that kernels can work on them.

>>> data = join_strings(["a", "b", "a"])
>>> codes, distinct = intern(data, np.uint32([[0, 1], [2, 1], [4, 1]]))
>>> codes.tolist(), split_strings(distinct)
([0, 1, 0], ['a', 'b'])
"""

from collections.abc import Iterable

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
def _spells(distinct: Bytes, place: int, data: Bytes, start: int, size: int) -> bool:
    at = 0
    while at < size and distinct[place + at] == data[start + at]:
        at += 1
    return bool(at == size and distinct[place + at] == END)


@kernel
def intern(data: Bytes, spans: Codes) -> tuple[Codes, Bytes]:
    """A code for each span, which is a start and a length; and the distinct strings, joined."""
    bits = int(np.log2(len(spans) + 1)) + 2
    table = np.zeros(1 << bits, np.uint32)  # Open addressing: a code plus one, or zero if free.
    multiplier = np.uint64(np.random.randint(1 << 60, 1 << 62) * 2 + 1)  # No input can aim at it.
    codes, places = np.empty(len(spans), np.uint32), np.empty(len(spans), np.int64)
    distinct = np.empty(len(data) + len(spans), np.uint8)
    count = used = 0
    for index in range(len(spans)):
        start, size = spans[index, 0], spans[index, 1]
        digest = np.uint64(0)
        for at in range(start, start + size):
            digest = (digest ^ np.uint64(data[at]) ^ (digest >> np.uint64(29))) * multiplier
        slot = np.int64(digest * multiplier >> np.uint64(64 - bits))
        while table[slot] and not _spells(distinct, places[table[slot] - 1], data, start, size):
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            places[count], table[slot] = used, count + 1
            for at in range(size):
                distinct[used + at] = data[start + at]
            distinct[used + size] = END
            count, used = count + 1, used + size + 1
        codes[index] = table[slot] - 1
    return codes, distinct[:used]
