"""A shard's state log: a checkpoint, then what each commit changed, then the next checkpoint.

A record's key is its place since the last checkpoint began: "0", "1", and so on. So each
checkpoint and its changes overwrite the ones before, and compaction needs no tombstones.
"""

from typing import NamedTuple, Self

import msgspec

from consumers.kafka import Partition, Position, Records
from consumers.state import pieces
from consumers.state.pieces import Damaged

CHECKPOINT_KEY = b"0"


class Progress(NamedTuple):
    """How far a partition has been read: the next offset, and the latest record time in ms."""

    offset: int
    time: int = 0


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    """One transaction's entry in one shard's log."""

    group: str
    time: float
    sources: list[tuple[Partition, Progress]]
    """The partitions that the shard reads, its input first."""
    founders: int
    """The input's partitions when the group began. Later ones are read from their beginning."""
    joins: int
    """The partitions over which waiting events are hashed, or 0 if they stay with their input."""
    visited: int = 0
    """The shards that its early labels have been relayed to, since the input has grown."""
    waiting_from: int
    """No waiting event is stored before this offset of the waiting topic."""
    learned: bytes
    """The engine's dump: all of the shard in a checkpoint, or else what has changed."""


class Note(msgspec.Struct, frozen=True):
    """The metadata of a shard's input offset. It shows that state exists, and where."""

    checkpoint: int
    sequence: int

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def of(cls, position: Position | None) -> Self | None:
        """None for an offset that something else committed."""
        try:
            return msgspec.json.decode(position.metadata, type=cls) if position else None
        except msgspec.DecodeError:
            return None


class Log(msgspec.Struct):
    """Where a log stands. Reading one to its end leaves it ready to be written on."""

    sequence: int = 0
    records: int = 0
    """Since the last checkpoint began; so also the next record's key."""
    checkpoint_offset: int = 0
    checkpoint_time: float = 0.0
    checkpoint_bytes: int = 0
    change_bytes: int = 0

    def add(self, commit: Commit, whole: bool, room: int) -> list[tuple[bytes, bytes]]:
        """The keys and values that append this commit."""
        values = pieces.split(msgspec.msgpack.encode(commit), self.sequence + 1, room - 20)
        self.advance(commit, whole, self.sequence + 1, len(values))
        return [
            (b"%d" % key, value) for key, value in enumerate(values, self.records - len(values))
        ]

    def advance(self, commit: Commit, whole: bool, sequence: int, records: int) -> None:
        self.sequence = sequence
        if whole:
            self.records, self.change_bytes = records, 0
            self.checkpoint_time, self.checkpoint_bytes = commit.time, len(commit.learned)
        else:
            self.records += records
            self.change_bytes += len(commit.learned)


class LogReader:
    """Turns a log's records into whole commits, each following from the one before.

    What comes before the first checkpoint is passed over: compaction leaves it full of holes.
    After a hole or damage it passes over everything until the next checkpoint, and `damage` says
    why. Compaction can overtake a reader, so a hole is harmless if a checkpoint does follow.
    """

    def __init__(self, offset: int = 0) -> None:
        self.offset = offset
        self.log = Log()
        self.last: Commit | None = None
        self.damage: str | None = None
        self._unapplied: list[bytes] = []
        self._in_step = False
        self._parts: list[pieces.Piece] = []
        self._checkpoint_offset: int | None = None

    def read(self, records: Records) -> None:
        """Take in the log's next records."""
        for offset, key, value in zip(records.offsets, records.keys, records.values, strict=True):
            if key == CHECKPOINT_KEY:
                self._in_step, self._parts, self._checkpoint_offset = True, [], int(offset)
            if not self._in_step:
                self.damage = self.damage or "its checkpoint is missing"
                continue
            try:
                self._take(pieces.parse(value))
            except Damaged as damage:
                self._in_step, self.damage = False, f"{damage} (offset {offset})"

    def dumps(self) -> list[bytes]:
        """The engine's dumps read since the last call, less those that a checkpoint replaced."""
        dumps, self._unapplied = self._unapplied, []
        return dumps

    def distrust(self, damage: str) -> None:
        """The engine refused a dump, so nothing counts until the next checkpoint."""
        self._in_step, self.damage, self.last = False, damage, None

    def _take(self, piece: pieces.Piece) -> None:
        whole = self._checkpoint_offset is not None
        first = self._parts[0] if self._parts else piece
        expected = first.serial if whole else self.log.sequence + 1
        if (piece.serial, piece.place, piece.total) != (expected, len(self._parts), first.total):
            raise Damaged(f"records of commit {expected} are missing")
        self._parts.append(piece)
        if len(self._parts) < piece.total:
            self.damage = f"commit {expected} is incomplete"
            return
        try:
            commit = msgspec.msgpack.decode(b"".join(p.data for p in self._parts), type=Commit)
        except (ValueError, RecursionError) as error:
            raise Damaged(f"commit {expected} can't be read: {error}") from None
        self.log.advance(commit, whole, piece.serial, piece.total)
        if self._checkpoint_offset is not None:
            self.log.checkpoint_offset, self._unapplied = self._checkpoint_offset, []
        self._unapplied.append(commit.learned)
        self.last, self.damage = commit, None
        self._parts, self._checkpoint_offset = [], None
