"""Finding a batch's keys among a model's, without a Python string for each.

A batch of texts has thousands of distinct words. Making their strings and looking them up in a
dict would cost more than all the arithmetic.

>>> KeyIndex().find(["", "a", "b"], JoinedKeys.of(["b", "new", "a"])).tolist()
[2, 0, 1]
"""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from stream_nb.model.arrays import Bytes, Codes, Indexes
from stream_nb.model.compiled import loop
from stream_nb.model.strings import END, are_same, digest, join_strings, split_strings

_MULTIPLIER = np.random.default_rng().integers(2**63, dtype=np.uint64) | np.uint64(2**63 + 1)
"""Random, so that no input can aim at it."""
_GROWING = threading.Lock()


class JoinedKeys(Sequence[str]):
    """Keys as `join_strings` has them. One becomes a string only when it is asked for."""

    def __init__(self, data: Bytes) -> None:
        self.data = data
        self.ends = np.flatnonzero(data == END)

    @classmethod
    def of(cls, *parts: Sequence[str]) -> Self:
        """The keys of each part in turn."""
        return cls(
            np.concatenate([p.data if isinstance(p, cls) else join_strings(p) for p in parts])
        )

    @cached_property
    def hashes(self) -> Codes:
        """Each key's hash."""
        hashes = np.empty(len(self), np.uint32)
        _hash(self.data, self.ends, _MULTIPLIER, hashes)
        return hashes

    @cached_property
    def _strings(self) -> list[str]:
        return split_strings(self.data)

    def __len__(self) -> int:
        return len(self.ends)

    def __iter__(self) -> Iterator[str]:
        return iter(self._strings)

    def __getitem__(self, at: Any) -> Any:
        if "_strings" in vars(self) or isinstance(at, slice) or at <= 0:
            return self._strings[at]
        return self.data[self.ends[at - 1] + 1 : self.ends[at]].tobytes().decode()


class KeyIndex:
    """A hash table over a list of keys that only grows. It catches up whenever it is asked."""

    def __init__(self) -> None:
        self._count = self._used = 0
        self._data = np.empty(0, np.uint8)
        self._table = np.empty((0, 2), np.uint32)

    def find(self, known: list[str], keys: JoinedKeys) -> Codes:
        """Each key's position among the `known`, or else 0."""
        with _GROWING:
            if len(known) > self._count:
                self._catch_up(known)
        found = np.empty(len(keys), np.uint32)
        _look_up(self._table, self._data, keys.data, keys.ends, keys.hashes, found)
        return found

    def _catch_up(self, known: list[str]) -> None:
        if 2 * len(known) > len(self._table):
            self._table = np.zeros((4 << len(known).bit_length() - 1, 2), np.uint32)
            self._count = self._used = 0
        new = JoinedKeys.of(known[self._count :])
        if (end := self._used + len(new.data)) > len(self._data):
            self._data = np.resize(self._data[: self._used], end + end // 2)
        self._data[self._used : end] = new.data
        _insert(self._table, new.ends, new.hashes, self._used, self._count)
        self._count, self._used = len(known), end


@loop
def _hash(data: Bytes, ends: Indexes, multiplier: np.uint64, hashes: Codes) -> None:
    start = 0
    for index, end in enumerate(ends):
        hashes[index] = digest(data, start, end - start, multiplier) >> np.uint64(32)
        start = end + 1


@loop
def _insert(table: Codes, ends: Indexes, hashes: Codes, used: int, count: int) -> None:
    """A row has where its key ends, plus one so that zero is free; and its position."""
    for index, end in enumerate(ends):
        row = hashes[index] & (len(table) - 1)
        while table[row, 0]:
            row = (row + 1) & (len(table) - 1)
        table[row, 0], table[row, 1] = used + end + 1, count + index


@loop
def _look_up(
    table: Codes, data: Bytes, keys: Bytes, ends: Indexes, hashes: Codes, found: Codes
) -> None:
    mask, start = np.uint32(len(table) - 1), 0
    for index in range(len(ends)):  # With no branch, many reads from memory are under way at once.
        found[index] = data[table[hashes[index] & mask, 0] - 1]
    for index, end in enumerate(ends):
        row, size = hashes[index] & mask, end - start
        while table[row, 0]:
            its = table[row, 0] - 1 - size
            is_whole = its == 0 or (its > 0 and data[its - 1] == END)
            if is_whole and are_same(keys, start, data, its, size):
                break
            row = (row + np.uint32(1)) & mask
        found[index], start = table[row, 1], end + 1
