"""A shard's owned stores on the waiting topic, which is compacted: a value for each key."""

from collections.abc import Callable, MutableMapping

from consumers.kafka import Partition, Records, Writer
from consumers.state import pieces
from consumers.state.pieces import Damaged

PIECE_BITS = 16


class WaitingLog:
    """Knows which keys are stored, and where, so that a restore skips all that has ended."""

    def __init__(self, partition: Partition, end: int = 0) -> None:
        self.partition = partition
        self._end = end
        self._stored: dict[str, int] = {}
        """Oldest first, each key's first offset and its count of pieces, as one number."""
        self._receipt: Callable[[], int] | None = None
        self._unfinished: dict[str, list[pieces.Piece]] = {}

    @property
    def start(self) -> int:
        """No stored value begins before this offset."""
        return next(iter(self._stored.values()), self._end << PIECE_BITS) >> PIECE_BITS

    def committed(self) -> None:
        """All that was written has been delivered."""
        if self._receipt:
            self._end, self._receipt = self._receipt() + 1, None

    def write(self, writer: Writer, name: str, value: bytes | None, room: int) -> None:
        """Store or replace a key's value, or with None remove it."""
        before = self._stored.pop(name, 0) % (1 << PIECE_BITS)
        values = [] if value is None else pieces.split(value, 0, room - len(name) - 20)
        if values:
            self._stored[name] = self._end << PIECE_BITS | len(values)
        for place, piece in enumerate([*values, *[None] * (before - len(values))]):
            self._receipt = writer.append(self.partition, f"{name}#{place}".encode(), piece)

    def read(self, records: Records, into: MutableMapping[str, bytes]) -> None:
        """Take in the topic's records, in order. Then call `check`."""
        for offset, key, value in zip(records.offsets, records.keys, records.values, strict=True):
            name, _, place = (key or b"").decode(errors="replace").rpartition("#")
            if place == "0" and self._stored.pop(name, 0) and not self._unfinished.pop(name, None):
                del into[name]
            if value is None:
                continue
            piece = pieces.parse(value)
            if piece.place == 0:
                self._stored[name] = int(offset) << PIECE_BITS | piece.total % (1 << PIECE_BITS)
                self._unfinished[name] = []
            # Without its first piece, it is of an older version that compaction has begun on.
            if (parts := self._unfinished.get(name)) is not None and piece.place == len(parts):
                parts.append(piece)
                if len(parts) == parts[0].total:
                    into[name] = b"".join([part.data for part in self._unfinished.pop(name)])

    def check(self) -> None:
        """Raise Damaged if the latest value of a key was incomplete."""
        for name in self._unfinished:
            raise Damaged(f"pieces of the waiting events {name} are missing")
