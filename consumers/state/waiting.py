"""A shard's waiting events on their compacted topic: written in groups, then tombstoned."""

from collections.abc import Callable, Iterable

from consumers.kafka import Partition, Records, Writer
from consumers.state import pieces
from consumers.state.pieces import Damaged


class WaitingLog:
    """Knows which groups are stored, and where, so that a restore skips all that has ended."""

    def __init__(self, partition: Partition, end: int = 0) -> None:
        self.partition = partition
        self._end = end
        self._stored: dict[str, tuple[int, int]] = {}  # first offset and pieces, oldest first
        self._receipts: list[Callable[[], int]] = []
        self._read: dict[str, list[pieces.Piece]] = {}

    @property
    def start(self) -> int:
        """No stored group begins before this offset."""
        return next(iter(self._stored.values()), (self._end,))[0]

    def write(self, writer: Writer, changes: Iterable[tuple[str, bytes | None]], room: int) -> None:
        """Store or replace each group, or with None remove it. Call it once in a transaction."""
        if self._receipts:
            self._end = self._receipts.pop()() + 1
        for name, group in changes:
            _, before = self._stored.pop(name, (0, 0))
            values = [] if group is None else pieces.split(group, 0, room - len(name) - 20)
            if values:
                self._stored[name] = self._end, len(values)
            for place, value in enumerate([*values, *[None] * (before - len(values))]):
                self._receipts = [writer.append(self.partition, f"{name}#{place}".encode(), value)]

    def read(self, records: Records) -> None:
        """Take in the topic's records, in order. Then call `groups`."""
        for offset, key, value in zip(records.offsets, records.keys, records.values, strict=True):
            name, _, place = (key or b"").decode(errors="replace").rpartition("#")
            if place == "0":
                self._stored.pop(name, None)
                self._read.pop(name, None)
            if value is None:
                continue
            piece = pieces.parse(value)
            if piece.place == 0:
                self._stored[name] = int(offset), piece.total
                self._read[name] = []
            if name in self._read:  # Else compaction has removed the start of an older version.
                self._read[name].append(piece)

    def groups(self) -> dict[str, bytes]:
        """The groups that were read."""
        groups = {}
        for name, (_, total) in self._stored.items():
            parts = self._read.pop(name)
            if [part.place for part in parts] != list(range(total)):
                raise Damaged(f"pieces of the waiting group {name} are missing")
            groups[name] = b"".join(part.data for part in parts)
        return groups
