"""The join's queue as it is stored: in blocks of consecutive positions, each written once.

Block n is two records. `join/n` has its entries, and the changes made to earlier entries by then.
`join/n.rows` has their rows, and goes as soon as none of them waits. So a commit costs what the
batch changed, however many events are waiting.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

import msgspec
import numpy as np

from stream_nb.engine.join.queue import EARLY, ENTRY, WAITING, Queue, first_waiting
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.stores.cache import Cache
from stream_nb.engine.stores.store import Change, pack, unpack
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Indexes, distinct
from stream_nb.model.snapshot import unpack as unpack_array

PREFIX = "join/"
BLOCK_BYTES = 48_000
"""A label for an old event reads one block. Smaller ones are merged until they are this large."""
BLOCKS_AT_ONCE = 128
CHANGE = np.dtype([("position", "<i8"), ("label", "<i4"), ("state", "u1")])


class _Entries(msgspec.Struct):
    first: int
    stop: int
    entries: bytes  # the last ones before `stop`: those that had not left the queue
    changes: bytes


class Blocks:
    """A store. Memory holds only where each block begins; the rows are in the cache."""

    def __init__(self, queue: Queue, cache: Cache) -> None:
        self._queue, self._cache = queue, cache
        self._serials, self._firsts, self._sizes = array("q"), array("q"), array("q")
        self._stop = 0
        self.next_serial = self.row_bytes = 0
        self._small = self._small_bytes = 0
        """How many of the newest blocks are yet to be merged, and their size."""
        self._small_changes: list[Indexes] = []
        self._stored_serials = self._stored_stop = 0
        self._changed: list[Indexes] = []
        self._deleted: list[str] = []

    def add(self, rows: Rows) -> None:
        """Take a row for each of the queue's new entries."""
        self._small_bytes += len(rows.data) + rows.size * ENTRY.itemsize
        first, bounds = self._stop, [0, rows.size]
        if self._small_bytes < BLOCK_BYTES:
            self._small += 1
        else:
            if self._small:
                first = self._firsts[-self._small]
                rows = Rows.stack([self.read(np.arange(first, self._stop)), rows])
                self._remove(len(self._firsts) - self._small, len(self._firsts))
                self._changed += self._small_changes
            self._small, self._small_bytes, self._small_changes = 0, 0, []
            sizes = rows.starts + np.arange(rows.size + 1) * ENTRY.itemsize
            cuts = np.linspace(0, sizes[-1], max(sizes[-1] // BLOCK_BYTES, 1) + 1)
            bounds = [0, *distinct(sizes.searchsorted(cuts[1:])).tolist()]
        for start, stop in pairwise(bounds):
            serial, size = self._store(rows, start, stop)
            self._serials.append(serial)
            self._firsts.append(first + start)
            self._sizes.append(size)
        self._stop = first + rows.size

    def read(self, positions: Indexes) -> Rows:
        """The rows at these positions."""
        order = np.argsort(positions)
        blocks = self._blocks_of(positions := positions[order])
        rows = positions - np.frombuffer(self._firsts, np.int64)[blocks]
        wanted, parts = distinct(blocks), []
        for at in range(0, len(wanted), BLOCKS_AT_ONCE):
            some = wanted[at : at + BLOCKS_AT_ONCE]
            own = slice(blocks.searchsorted(some[0]), blocks.searchsorted(some[-1], "right"))
            values = list(map(self._rows_of, some.tolist()))
            parts.append(Rows.gather(values, some.searchsorted(blocks[own]), rows[own]))
        found = parts[0] if len(parts) == 1 else Rows.stack(parts)
        return found if (np.diff(order) > 0).all() else found.take(np.argsort(order))

    def release(self, changed: Indexes) -> None:
        """Note entries that have changed, and let go of what no entry needs any more."""
        queue = self._queue
        ended = bisect_right(self._firsts, queue.head) - (queue.head < self._stop)
        self._remove(0, max(ended, 0))
        self._small = min(self._small, len(self._firsts))
        changed = changed[changed >= queue.head]
        if len(stored := changed[changed < self._stored_stop]):
            self._changed.append(stored)
        for block in distinct(self._blocks_of(changed)).tolist():
            if self._sizes[block] and not self._is_needed(block):
                self._remove_rows(block)

    def rewrite(self, rows_at: Callable[[Indexes], Rows]) -> None:
        """Replace each block by one with other rows, and with its entries as they then are.

        The new ones have new serials, so they can be stored ahead of the summary that names them.
        """
        for block, first in enumerate(self._firsts):
            positions = np.arange(first, self._stop_of(block))
            present = positions[positions >= self._queue.head]
            rows = rows_at(present).take((positions - max(first, self._queue.head)).clip(-1))
            self._forget(block)
            self._serials[block], self._sizes[block] = self._store(rows, 0, rows.size)

    def fitting(self, most_bytes: int) -> int:
        """The first position from which on the blocks take no more than so many bytes."""
        sizes = np.frombuffer(self._sizes, np.int64) + ENTRY.itemsize * np.diff(
            self._firsts, append=self._stop
        )
        kept = int(sizes[::-1].cumsum().searchsorted(most_bytes, "right"))
        return self._firsts[-kept] if kept else self._stop

    def changes(self, whole: bool) -> Iterator[Change]:
        """New records, then deletions. A block is never written again, so `whole` adds nothing."""
        queue = self._queue
        if self._changed and self._stored_serials > max(self._serials[-1:], default=-1):
            self.add(Rows.of([]))
        positions = distinct(np.concatenate([np.empty(0, np.int64), *self._changed]))
        positions = positions[positions >= queue.head]
        changed, entries = np.empty(len(positions), CHANGE), queue.read(positions)
        changed["position"], changed["label"] = positions, entries["label"]
        changed["state"] = entries["state"]
        if self._small:
            self._small_changes.append(positions)
            self._small_bytes += changed.nbytes + 100
        new = range(bisect_left(self._serials, self._stored_serials), len(self._serials))
        deleted, self._deleted, self._changed = self._deleted, [], []
        self._stored_serials, self._stored_stop = self.next_serial, self._stop
        return self._records(new, changed.tobytes(), dict.fromkeys(deleted))

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Fill the queue, whose header is restored, from the cache. What else is there goes."""
        queue, cache, head, tail = self._queue, self._cache, self._queue.head, self._queue.tail
        queue.header["base"] = head
        queue.entries.resize(tail - head, refcheck=False)
        names = {key.removeprefix(PREFIX): key for key in records}
        serials = sorted(
            int(name) for name, key in names.items() if name.isdecimal() and name != key
        )
        self._stop = head
        for serial in serials[: bisect_left(serials, self.next_serial)]:
            block = unpack(records[names.pop(str(serial))], _Entries)
            self._restore_block(block)
            self._serials.append(serial)
            self._firsts.append(block.first)
            self._sizes.append(cache.size_of(names.pop(f"{serial}.rows", "")))
        self.row_bytes = sum(self._sizes)
        self._stored_serials, self._stored_stop = self.next_serial, self._stop
        found = int(np.count_nonzero(queue.entries["state"] >= WAITING))
        if (self._stop, found) != (tail, queue.waiting):
            raise DamagedError(f"{found:,} waiting events were found of {queue.waiting:,}")
        if any(not size and self._is_needed(block) for block, size in enumerate(self._sizes)):
            raise DamagedError("the features of some waiting events are missing")
        self.discard(list(names.values()))
        queue.reserve(0)

    def discard(self, keys: list[str]) -> None:
        """Delete records that are no part of any block."""
        for key in keys:
            del self._cache[key]
        self._deleted += keys

    def _restore_block(self, block: _Entries) -> None:
        queue, head = self._queue, self._queue.head
        entries, changes = (
            unpack_array(block.entries, ENTRY, -1),
            unpack_array(block.changes, CHANGE, -1),
        )
        entries = entries[max(len(entries) - (block.stop - head), 0) :]
        changes = changes[changes["position"] >= head]
        follows = block.stop - len(entries) == self._stop == max(block.first, head)
        states = np.concatenate([entries["state"], changes["state"]])
        if (
            not follows
            or block.stop > queue.tail
            or (changes["position"] >= block.stop).any()
            or (states > EARLY).any()
        ):
            raise DamagedError("some waiting events are missing")
        queue.entries[self._stop - head : block.stop - head] = entries
        for name in ("label", "state"):
            queue.entries[name][changes["position"] - head] = changes[name]
        self._stop = block.stop

    def _records(self, new: range, changed: bytes, deleted: dict[str, None]) -> Iterator[Change]:
        queue = self._queue
        for block in new:
            serial, first, stop = self._serials[block], self._firsts[block], self._stop_of(block)
            entries = queue.entries[
                max(first, queue.head) - queue.base : stop - queue.base
            ].tobytes()
            value = pack(_Entries(first, stop, entries, changed if block == new[-1] else b""))
            records = {f"{PREFIX}{serial}": value, _rows_key(serial): self._rows_of(block)}
            for key, value in records.items():
                if value:
                    deleted.pop(key, None)  # Left by a restore that failed midway.
                    yield key, value
        yield from deleted.items()

    def _blocks_of(self, positions: Indexes) -> Indexes:
        return np.frombuffer(self._firsts, np.int64).searchsorted(positions, "right") - 1

    def _stop_of(self, block: int) -> int:
        return self._firsts[block + 1] if block + 1 < len(self._firsts) else self._stop

    def _rows_of(self, block: int) -> bytes:
        return self._cache[_rows_key(self._serials[block])] if self._sizes[block] else b""

    def _is_needed(self, block: int) -> bool:
        stop = self._stop_of(block)
        return first_waiting(self._queue, self._firsts[block], stop) < stop

    def _remove_rows(self, block: int) -> None:
        del self._cache[key := _rows_key(self._serials[block])]
        self.row_bytes -= self._sizes[block]
        self._sizes[block] = 0
        if self._serials[block] < self._stored_serials:
            self._deleted.append(key)

    def _store(self, rows: Rows, start: int, stop: int) -> tuple[int, int]:
        """Cache some rows as a new block's, and return its serial and their size."""
        value = rows.encode(start, stop) if rows.starts[stop] > rows.starts[start] else b""
        if value:
            self._cache[_rows_key(self.next_serial)] = value
        self.next_serial, self.row_bytes = self.next_serial + 1, self.row_bytes + len(value)
        return self.next_serial - 1, len(value)

    def _forget(self, block: int) -> None:
        if self._sizes[block]:
            self._remove_rows(block)
        if self._serials[block] < self._stored_serials:
            self._deleted.append(f"{PREFIX}{self._serials[block]}")

    def _remove(self, start: int, stop: int) -> None:
        for block in range(start, stop):
            self._forget(block)
        del self._serials[start:stop], self._firsts[start:stop], self._sizes[start:stop]


def _rows_key(serial: int) -> str:
    return f"{PREFIX}{serial}.rows"
