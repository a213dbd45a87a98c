"""Histories as they are stored: in blocks of consecutive entries, each written once.

A commit writes the new entries, and sweeps a few times as many old ones. Blocks that are at least
half waste are then replaced by one with what is still needed. So a commit costs what its batch
added, however many keys there are, and an entry that outlives its neighbours holds none of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from stream_nb.engine.stores.cache import Cache
from stream_nb.engine.stores.store import Change, pack, unpack
from stream_nb.engine.windows.history import History, Part
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Indexes

PREFIX = "windows/"
BLOCK_ENTRIES = 4_096
OVERHEAD = 32
"""A record costs about as much as this many entries."""
SWEPT = 4
"""How many entries are swept for each new one."""


class _Value(msgspec.Struct):
    by: str
    order: int
    part: Part


class _Block(NamedTuple):
    serial: int
    order: int
    """The serial of the first block that held any of its place in the history."""
    size: int


class Blocks:
    """A store of the histories' entries. A history's `marks` say where each of its blocks ends."""

    def __init__(self, histories: dict[str, History], cache: Cache) -> None:
        self._histories, self._cache = histories, cache
        self._blocks: dict[str, list[_Block]] = defaultdict(list)
        self._cursors: dict[str, int] = defaultdict(int)
        self._credits: dict[str, int] = defaultdict(int)
        self._changes: dict[str, bytes | None] = {}
        self.next_serial = self.size = 0
        """`size` is the number of stored entries."""
        self.are_elsewhere = False
        """Whether entries are stored that were not restored here."""

    def discard(self, by: str) -> None:
        """Delete the blocks of a history that is gone."""
        self._delete(self._blocks.pop(by, ()))

    def purge(self) -> None:
        """Write all anew, so that no entry stays stored which its history no longer has."""
        for by, history in self._histories.items():
            self.discard(by)
            history.marks.clear()

    def changes(self, whole: bool) -> Iterable[Change]:
        """A block is never written again, so `whole` adds nothing."""
        for by, history in self._histories.items():
            if added := history.stop - _start(history, len(history.marks)):
                self._credits[by] += SWEPT * (added + OVERHEAD)
                self._sweep(by)
            new = history.needed(_start(history, len(history.marks)), history.stop)
            for at in range(0, len(new), BLOCK_ENTRIES):
                positions = new[at : at + BLOCK_ENTRIES]
                self._blocks[by].append(self._write(by, self.next_serial, positions))
                history.marks.append(int(positions[-1]) + 1)
            history.marks[-1:] = [history.stop] * bool(history.marks)
        changes, self._changes = self._changes, {}
        return changes.items()

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Fill the histories, whose outlines are restored. Their records leave the cache."""
        found = []
        for key in [key for key in records if key.startswith(PREFIX)]:
            name = key.removeprefix(PREFIX)
            if name.isdecimal() and int(name) < self.next_serial:
                value = unpack(records[key], _Value)
                found.append((value.by, value.order, int(name)))
            else:  # It was written ahead of a commit that never came.
                self._changes[key] = None
                del self._cache[key]
        for by, order, serial in sorted(found):
            if not (history := self._histories.get(by)):
                raise DamagedError(f"it holds windows by {by!r}, which the state does not name")
            part = unpack(self._cache.pop(f"{PREFIX}{serial}"), _Value).part
            events, values = part.arrays(history.needs.fields)
            history.extend(events, values)
            history.marks.append(history.stop)
            self._blocks[by].append(_Block(serial, order, len(events)))
        size = sum(block.size for blocks in self._blocks.values() for block in blocks)
        if size != self.size:
            raise DamagedError(f"{size:,} of the windows' {self.size:,} events were found")
        self.are_elsewhere = False

    def _sweep(self, by: str) -> None:
        """Go on round the blocks, at most once, taking small ones together."""
        history, blocks, unvisited = self._histories[by], self._blocks[by], len(self._blocks[by])
        while self._credits[by] > 0 and unvisited > 0:
            first = self._cursors[by] if self._cursors[by] < len(blocks) else 0
            stop, cost = first + 1, blocks[first].size + OVERHEAD
            while stop < len(blocks) and cost + blocks[stop].size <= BLOCK_ENTRIES:
                stop, cost = stop + 1, cost + blocks[stop].size + OVERHEAD
            needed = history.needed(_start(history, first), history.marks[stop - 1])
            unvisited, self._credits[by] = unvisited - (stop - first), self._credits[by] - cost
            if not len(needed) or cost >= 2 * (len(needed) + OVERHEAD):
                self._replace(by, first, stop, needed)
                stop = first + bool(len(needed))
            self._cursors[by] = stop
        self._credits[by] = min(self._credits[by], 0)

    def _replace(self, by: str, first: int, stop: int, positions: Indexes) -> None:
        blocks, marks = self._blocks[by], self._histories[by].marks
        self._delete(blocks[first:stop])
        if len(positions):
            blocks[first:stop] = [self._write(by, blocks[first].order, positions)]
            del marks[first : stop - 1]
        else:  # Their range, which holds nothing that is needed, joins a neighbour's.
            del blocks[first:stop]
            if first:
                del marks[first - 1 : stop - 1]
            else:
                del marks[:stop]

    def _write(self, by: str, order: int, positions: Indexes) -> _Block:
        block = _Block(self.next_serial, order, len(positions))
        value = _Value(by, order, self._histories[by].part(positions))
        self._changes[f"{PREFIX}{block.serial}"] = pack(value)
        self.next_serial, self.size = self.next_serial + 1, self.size + block.size
        return block

    def _delete(self, blocks: Iterable[_Block]) -> None:
        for block in blocks:
            self._changes[f"{PREFIX}{block.serial}"] = None
            self.size -= block.size


def _start(history: History, block: int) -> int:
    return history.marks[block - 1] if block else 1
