"""Tickets: an event that waits for its label, or a label that waits for its event."""

import msgspec

from stream_nb.errors import DamagedError


class Published(msgspec.Struct, array_like=True, gc=False):
    """What one model said of an event. `classes` is a JSON array, and `predicted` a place in it."""

    model: str
    classes: bytes
    probabilities: bytes
    predicted: int
    learned: int


class EventTicket(msgspec.Struct, array_like=True, tag=0, gc=False):
    """`payload` is the event as JSON. `published` starts with the champion's prediction.

    It has a `label` only while waiting for a later one to overrule it.
    """

    id: str
    time: int
    payload: bytes
    label: str | None
    published: list[Published]


class LabelTicket(msgspec.Struct, array_like=True, tag=1, gc=False):
    """`payload` is the record as it was sent, for the dead letter that it may become.

    `origin` is its topic, partition and offset.
    """

    id: str
    time: int
    payload: bytes
    label: str
    origin: tuple[str, int, int]


Ticket = EventTicket | LabelTicket

pack = msgspec.msgpack.Encoder().encode
_DECODER: msgspec.msgpack.Decoder[Ticket] = msgspec.msgpack.Decoder(Ticket)


def unpack(data: bytes) -> Ticket:
    """The ticket that `pack` made these bytes from."""
    try:
        return _DECODER.decode(data)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"a waiting event is damaged: {error}") from None
