"""A shortcut for columns of text: the words of plain ASCII sentences, found by a kernel.

It makes no Python string for any word.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.features.words import LONGEST_WORD, words
from stream_nb.model.arrays import Bytes, Flags, Indexes
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.compiled import kernel
from stream_nb.model.key_index import JoinedKeys
from stream_nb.model.strings import END, intern

SPACE, BREAK, SIGN, LETTER, FOREIGN = range(5)


def _role(letter: str) -> int:
    """What `words` makes of a character."""
    if not letter.isascii():
        return FOREIGN
    return SPACE if letter.isspace() else {1: LETTER, 2: BREAK, 3: SIGN}[len(words(f"a{letter}a"))]


_ROLES = np.array([_role(chr(byte)) for byte in range(256)], np.uint8)


def read_prose(texts: Sequence[str], prefix: str, fewest: int) -> tuple[Batch, Flags]:
    """The words of each text that is ASCII and has at least `fewest` parts between spaces.

    The flags mark those texts. The others get no cells.
    """
    # Each character becomes one byte, and is foreign if it was not ASCII.
    joined = "".join(texts)
    if joined.isascii():
        data = joined.encode()
    else:
        wide = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        data = np.minimum(wide, 255).astype(np.uint8).tobytes()
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    letters = np.frombuffer(data.lower(), np.uint8)
    taken, starts, spans = _split(letters, ends, _ROLES, fewest)
    codes, distinct = intern(letters, spans)
    end, head = bytes([END]), prefix.encode()
    prefixed = (end + distinct.tobytes()).replace(end, end + head)[1 : -len(head)]
    keys = JoinedKeys(np.frombuffer(bytearray(prefixed), np.uint8))
    return Batch(keys, Cells(starts, codes, np.ones(len(codes)))), taken


@kernel
def _split(letters: Bytes, ends: Indexes, roles: Bytes, fewest: int) -> tuple[Flags, Indexes, Any]:
    """Which texts were taken, where each one's words begin, and each word's start and length."""
    taken, starts = np.empty(len(ends), np.bool_), np.empty(len(ends) + 1, np.int64)
    spans = np.empty((len(letters) + 1, 2), np.uint32)  # The first takes what is in no word.
    starts[0] = count = at = 0
    for row, end in enumerate(ends):
        parts, foreign, before, start = 0, False, SPACE, at
        while at < end:  # It has no branch, since nobody can guess where words end.
            role = roles[letters[np.uint64(at)]]
            parts += (before == SPACE) & (role != SPACE)
            foreign |= role == FOREIGN
            is_kept = (role == LETTER) | (role == SIGN)
            goes_on = (role == LETTER) & (before == LETTER)
            count += is_kept & (not goes_on)
            start = start if goes_on else at
            last = np.uint64(count * is_kept)
            spans[last, 0], spans[last, 1] = start, min(at + 1 - start, LONGEST_WORD)
            before, at = role, at + 1
        taken[row] = parts >= fewest and not foreign
        starts[row + 1] = count = count if taken[row] else starts[row]
    return taken, starts, spans[1 : count + 1]
