"""The join's memory: a queue of small entries in order of arrival, and an index of them by id.

An entry's *position* is the number of entries before it, so it never changes. Features are not
here but in `blocks.py`, under the same positions.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from stream_nb.engine.clock import FOREVER, new_clock
from stream_nb.engine.join.hashes import mix
from stream_nb.model.arrays import Codes, Indexes, Structured
from stream_nb.model.compiled import inline, loop
from stream_nb.table.times import NO_TIME

# The states of an entry.
GONE = 0
SETTLED = 1  # the memory of an id that has had its label
WAITING = 2  # an event
IN_DOUBT = 3  # an event that a label may have been meant for, so it never gets the default
HELD = 4  # an event with its final label, to be learned when its wait ends
EARLY = 5  # a label that waits for its event

ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("since", "<i8"),  # when its wait began
        ("fingerprint", "<u4"),
        ("back", "<u4"),  # how far before it the previous entry of its id is, or 0
        ("label", "<i4"),
        ("state", "u1"),
    ]
)
"""A stored format."""

HEADER = np.dtype(
    [
        ("head", "<i8"),  # the position of the oldest entry
        ("tail", "<i8"),  # and of the next one
        ("waiting", "<i8"),  # entries that hold an event or a label
        ("balance", "<i8"),  # of late: events labelled as the default class, less unlabelled ones
        ("base", "<i8"),  # the position of entries[0]
        ("indexed", "<i8"),  # the position that a slot of 1 stands for
        ("scanned", "<i8"),  # no entry before this position has waited since before `earliest`
        ("earliest", "<i8"),
    ]
)
NOWHERE = -1
DEPTH = 32
"""How many of an id's latest entries a record is compared with."""
LARGEST_BALANCE = 100
FULLEST, EMPTIEST = 0.8, 0.6
"""The bounds on the share of the index's slots that is in use."""


class Queue(NamedTuple):
    """The arrays that the join's kernel works on. `slots` leads to the newest entry of an id."""

    header: Structured
    clock: Structured
    entries: Structured
    slots: Codes

    @classmethod
    def empty(cls) -> Self:
        """A queue that nothing has come to."""
        return cls(np.zeros(1, HEADER), new_clock(), np.zeros(0, ENTRY), np.zeros(1, np.uint32))

    def __getattr__(self, name: str) -> int:
        """A number of the header."""
        if name not in (HEADER.names or ()):
            raise AttributeError(name)
        return int(self.header[name][0])

    def read(self, positions: Indexes) -> Structured:
        """A copy of some entries."""
        return self.entries.take(positions - self.base)

    def reserve(self, more: int) -> None:
        """Make room for more entries. The arrays are resized in place, so none is held twice."""
        head, tail, size = self.head, self.tail, self.tail - self.head
        if tail + more > self.base + len(self.entries):
            _shift(self.entries, head - self.base, size)
            self.header["base"] = head
            self.entries.resize(size + size // 16 + more, refcheck=False)
        if tail + more - self.indexed > FULLEST * len(self.slots):
            self.slots.resize(int((size + more) / EMPTIEST) + 1, refcheck=False)
            self.slots[:] = 0
            self.header["indexed"] = head
            _index_all(self)


@inline
def has_room(queue: Queue, more: int) -> bool:
    """Whether so many entries can be appended before `reserve` is called."""
    header = queue.header[0]
    in_array = header.tail + more <= header.base + len(queue.entries)
    return bool(in_array and header.tail + more - header.indexed <= FULLEST * len(queue.slots))


@inline
def entry_at(queue: Queue, position: int) -> Structured:
    """The entry itself, to read or to change."""
    return queue.entries[np.uint64(position - queue.header[0].base)]


@inline
def _slot_of(queue: Queue, key: Any) -> int:
    """Linear probing. A slot whose entry has left the queue stays taken until the next rebuild."""
    header, size = queue.header[0], len(queue.slots)
    slot: Any = np.int64((mix(key) >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))
    while queue.slots[slot]:
        position = header.indexed + queue.slots[slot] - 1
        if position >= header.head and entry_at(queue, position).key == key:
            break
        slot = slot + 1 if slot + 1 < size else 0
    return int(slot)


@inline
def entries_of(queue: Queue, key: Any, positions: Indexes) -> int:
    """Write the positions of an id's latest entries, newest first, and return their number."""
    count, position = 0, _newest(queue, _slot_of(queue, key))
    while position != NOWHERE and count < DEPTH:
        positions[count] = position
        count, position = count + 1, _previous(queue, position)
    return count


@inline
def _newest(queue: Queue, slot: int) -> int:
    """The position that a slot leads to, or NOWHERE."""
    offset = queue.slots[slot]
    return int(queue.header[0].indexed + offset - 1) if offset else NOWHERE


@inline
def _previous(queue: Queue, position: int) -> int:
    """The position of the same id's entry before this one, or NOWHERE."""
    back = entry_at(queue, position).back
    return int(position - back) if back and position - back >= queue.header[0].head else NOWHERE


@inline
def append(queue: Queue, key: Any, since: int, fingerprint: int, label: int, state: int) -> int:
    """Add an entry, and return its position."""
    header, slot = queue.header[0], _slot_of(queue, key)
    position, before = header.tail, _newest(queue, slot)
    while before != NOWHERE and entry_at(queue, before).state == GONE:
        before = _previous(queue, before)
    entry = entry_at(queue, position)
    entry.key, entry.since, entry.fingerprint = key, since, fingerprint
    entry.label, entry.state = label, state
    entry.back = 0 if before == NOWHERE else position - before
    queue.slots[slot] = position - header.indexed + 1
    header.tail += 1
    header.waiting += state >= WAITING
    return int(position)


@inline
def first_overdue(queue: Queue, now: int, wait: int) -> int:
    """The first entry whose wait is over, or NOWHERE. Entries need not be in the order of time.

    Here time moves in sixteenths of the wait, so that few calls look at many entries.
    """
    if now == NO_TIME:
        return NOWHERE
    header, time = queue.header[0], now - now % max(wait // 16, 1) - wait
    if header.earliest <= time:
        header.scanned, header.earliest = 0, FOREVER
    header.scanned = max(header.scanned, header.head)
    while header.scanned < header.tail:
        entry = entry_at(queue, header.scanned)
        if entry.state != GONE and entry.since <= time:
            return int(header.scanned)
        header.earliest = min(header.earliest, FOREVER if entry.state == GONE else entry.since)
        header.scanned += 1
    return NOWHERE


@loop
def is_due(queue: Queue, now: int, wait: int) -> bool:
    """Whether the oldest entry can go, or holds up one that is overdue."""
    header = queue.header[0]
    if header.head == header.tail:
        return False
    oldest = entry_at(queue, header.head)
    if oldest.state == GONE or now >= oldest.since + wait:
        return True
    return first_overdue(queue, now, wait) != NOWHERE


@loop
def first_waiting(queue: Queue, start: int, stop: int) -> int:
    """The first of these positions that holds an event or a label, or `stop`."""
    position = max(start, queue.header[0].head)
    while position < stop and entry_at(queue, position).state < WAITING:
        position += 1
    return min(position, stop)


@loop
def _shift(entries: Structured, distance: int, size: int) -> None:
    for at in range(size if distance else 0):
        entries[at] = entries[at + distance]


@loop
def _index_all(queue: Queue) -> None:
    header = queue.header[0]
    for position in range(header.head, header.tail):
        queue.slots[_slot_of(queue, entry_at(queue, position).key)] = position - header.indexed + 1
