"""The join topic: it brings events and late labels to the shard that owns their id."""

import zlib
from collections.abc import Iterable, Iterator

import msgspec

from consumers.state import pieces
from stream_nb.engine.tickets import Ticket, pack

PARCEL_TICKETS = 1000

_DECODER = msgspec.msgpack.Decoder(list[Ticket])


def parcels(tickets: Iterable[Ticket], joins: int, room: int) -> Iterator[tuple[int, bytes]]:
    """Records of many tickets each, with their partitions. The hash is part of the format."""
    destined: list[list[Ticket]] = [[] for _ in range(joins)]
    for ticket in tickets:
        destined[zlib.crc32(ticket.id.encode()) % joins].append(ticket)
    for partition, its_tickets in enumerate(destined):
        for start in range(0, len(its_tickets), PARCEL_TICKETS):
            for parcel in _fitting(its_tickets[start : start + PARCEL_TICKETS], room):
                yield partition, parcel


def _fitting(tickets: list[Ticket], room: int) -> list[bytes]:
    parcel = pieces.seal(pieces.Piece(0, 0, 1, pack(tickets)))
    if len(parcel) <= room or len(tickets) == 1:
        return [parcel]
    half = len(tickets) // 2
    return _fitting(tickets[:half], room) + _fitting(tickets[half:], room)


def unwrap(parcel: bytes | None) -> list[Ticket]:
    """A record's tickets. Raises `pieces.Damaged`."""
    data = pieces.parse(parcel).data
    try:
        return _DECODER.decode(data)
    except (ValueError, RecursionError) as error:
        raise pieces.Damaged(f"its tickets can't be read: {error}") from None
