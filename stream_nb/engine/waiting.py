"""The waiting room: a shard's tickets, found by id and expired oldest first.

Tickets are stored in groups. A group is written once. When tickets leave it or are relabelled,
only a small record of marks is written, until so few remain that the group is written anew or
deleted. So a commit costs what the batch changed, however many are waiting.
"""

from array import array
from bisect import bisect
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import NamedTuple

import msgspec

from stream_nb.engine.tickets import Ticket, pack, unpack
from stream_nb.errors import DamagedError

GROUP_SIZE = 256
GROUP_BYTES = 256 * 2**10
TICKET_OVERHEAD = 220
"""About what Python needs, beyond its packed bytes, to hold and find one ticket."""


class Register(NamedTuple):
    """What the shard's state says of its room, against which a restore is checked."""

    tickets: int = 0
    checksum: int = 0
    next_group: int = 0
    latest: int = 0


@dataclass(slots=True)
class _Group:
    ids: list[str] = field(default_factory=list)
    times: "array[int]" = field(default_factory=lambda: array("q"))
    tickets: list[bytes | None] = field(default_factory=list)
    labels: dict[int, str] = field(default_factory=dict)
    first: int = 0
    live: int = 0
    written: int = 0
    nbytes: int = 0


_StoredGroup = tuple[list[str], list[int], list[bytes | None]]
_StoredMarks = tuple[bytes, dict[int, str]]


class WaitingRoom:
    """A ticket's place is its group's number times GROUP_SIZE plus its position there.

    A new ticket stays an object, which may still be filled in, until `seal` gives it a place.
    """

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self.nbytes = 0
        self._groups: OrderedDict[int, _Group] = OrderedDict()
        self._open: _Group | None = None
        self._changed: dict[int, _Group] = {}
        self._count, self._checksum, self._next_group, self._latest = Register()
        # Until `seal`, a new ticket's entry in `places` is the complement of its position here.
        self._new: list[Ticket | None] = []
        self._new_times: list[int] = []
        self._first_new = 0

    def __len__(self) -> int:
        return self._count

    @property
    def register(self) -> Register:
        """The room in brief. For a peer's shard, this is all that is kept."""
        return Register(self._count, self._checksum, self._next_group, self._latest)

    @register.setter
    def register(self, register: Register) -> None:
        self._count, self._checksum, self._next_group, self._latest = register

    def add(self, ticket: Ticket) -> None:
        """Queue a ticket whose id is not waiting."""
        if ticket.time > self._latest:  # One that is out of order waits behind those before it.
            self._latest = ticket.time
        self.places[ticket.id] = ~len(self._new)
        self._new.append(ticket)
        self._new_times.append(self._latest)

    def seal(self) -> None:
        """Pack the new tickets into groups. Only then do they count, and can they be stored."""
        tickets: list[Ticket] = list(filter(None, self._new))
        times = list(compress(self._new_times, self._new))
        self._new, self._new_times, self._first_new = [], [], 0
        packed = list(map(pack, tickets))
        sizes, start = list(accumulate(map(len, packed), initial=0)), 0
        while start < len(packed):
            group = self._open_group()
            stop = min(start + GROUP_SIZE - len(group.ids), len(packed))
            stop = bisect(sizes, sizes[start] + GROUP_BYTES - group.nbytes, start + 1, stop)
            ids, size = [ticket.id for ticket in tickets[start:stop]], sizes[stop] - sizes[start]
            first = (self._next_group - 1) * GROUP_SIZE + len(group.ids)
            self.places.update(zip(ids, places := range(first, first + len(ids)), strict=True))
            group.ids += ids
            group.times.extend(times[start:stop])
            group.tickets += packed[start:stop]
            group.live += len(ids)
            group.nbytes += size
            self._count += len(ids)
            self._checksum += sum(places)
            self.nbytes += size + len(ids) * TICKET_OVERHEAD
            start = stop

    def _open_group(self) -> _Group:
        group = self._open
        if group is None or len(group.ids) == GROUP_SIZE or group.nbytes > GROUP_BYTES:
            group = self._open = _Group()
            self._groups[self._next_group] = self._changed[self._next_group] = group
            self._next_group += 1
        return group

    def peek(self, id_: str) -> Ticket:
        """A waiting ticket, with its latest label."""
        if (place := self.places[id_]) < 0:
            return self._new[~place]  # type: ignore[return-value]
        group, position = self._groups[place // GROUP_SIZE], place % GROUP_SIZE
        ticket = unpack(group.tickets[position] or b"")
        if position in group.labels:
            ticket.label = group.labels[position]
        return ticket

    def remove(self, id_: str) -> None:
        """Let a ticket go."""
        if (place := self.places.pop(id_)) < 0:
            self._new[~place] = None
            return
        number, position = place // GROUP_SIZE, place % GROUP_SIZE
        group = self._changed[number] = self._groups[number]
        self.nbytes -= len(group.tickets[position] or b"") + TICKET_OVERHEAD
        group.tickets[position], group.ids[position] = None, ""
        if group.labels:
            group.labels.pop(position, None)
        group.live -= 1
        self._count -= 1
        self._checksum -= place
        if not group.live:
            del self._groups[number]
            if not group.written:
                del self._changed[number]
            if group is self._open:
                self._open = None

    def relabel(self, id_: str, label: str) -> None:
        """Give a ticket another label. It keeps its place in the queue."""
        if (place := self.places[id_]) < 0:
            self.peek(id_).label = label
            return
        group = self._changed[place // GROUP_SIZE] = self._groups[place // GROUP_SIZE]
        group.labels[place % GROUP_SIZE] = label

    def oldest(self) -> tuple[str, int] | None:
        """The id at the head of the queue, and the time from which it has waited."""
        for group in self._groups.values():
            while group.tickets[group.first] is None:
                group.first += 1
            return group.ids[group.first], group.times[group.first]
        while self._first_new < len(self._new):
            if ticket := self._new[self._first_new]:
                return ticket.id, self._new_times[self._first_new]
            self._first_new += 1
        return None

    def changes(self) -> list[tuple[str, bytes | None]]:
        """The records to store since the last call, by key. None deletes a record."""
        records: list[tuple[str, bytes | None]] = []
        for number, group in self._changed.items():
            if not group.live:
                records += [(f"{number}", None), (f"{number}.marks", None)]
                continue
            fresh = not group.written
            if fresh or group.live * 4 <= group.written:
                records.append((f"{number}", pack((group.ids, list(group.times), group.tickets))))
                group.written = group.live
            if group.labels or not fresh:
                present = bytes(map(bool, group.tickets))
                records.append((f"{number}.marks", pack((present, group.labels))))
        self._changed.clear()
        self._open = None
        return records

    def restore(self, records: Mapping[str, bytes]) -> None:
        """Take the latest value of each stored key. They must be what the register expects."""
        try:
            for number in sorted(int(key) for key in records if not key.endswith(".marks")):
                self._restore_group(number, records[f"{number}"], records.get(f"{number}.marks"))
        except (ValueError, OverflowError, RecursionError) as error:
            raise DamagedError(f"the waiting events are damaged: {error}") from None
        if (len(self.places), sum(self.places.values())) != (self._count, self._checksum):
            found = f"{len(self.places):,} were found where the state lists {self._count:,}"
            raise DamagedError(f"the waiting events do not match the state: {found}")

    def _restore_group(self, number: int, stored: bytes, marks: bytes | None) -> None:
        ids, times, tickets = msgspec.msgpack.decode(stored, type=_StoredGroup)
        present, labels = b"\1" * len(ids), dict[int, str]()
        if marks is not None:
            present, labels = msgspec.msgpack.decode(marks, type=_StoredMarks)
        group = _Group(times=array("q", times), labels=labels, written=sum(map(bool, tickets)))
        for id_, _, ticket, here in zip(ids, times, tickets, present, strict=True):
            if here and ticket:
                self.places[id_] = number * GROUP_SIZE + len(group.ids)
                self.nbytes += len(ticket) + TICKET_OVERHEAD
                group.live += 1
            group.ids.append(id_ if here and ticket else "")
            group.tickets.append(ticket if here and ticket else None)
        if len(ids) > GROUP_SIZE:
            raise ValueError("a group is too long")
        if group.live:
            self._groups[number] = group
