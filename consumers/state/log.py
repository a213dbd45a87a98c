"""A shard's state log: a checkpoint, then what each commit changed, then the next checkpoint.

A record's key is its place since the last checkpoint began: "0", "1", and so on. So each
checkpoint and its changes overwrite the ones before, and compaction needs no tombstones.

A large checkpoint is several commits, and counts only once the last is there. So that it overwrites
nothing until then, its keys have the other prefix: "b0" follows "0", and "0" follows "b0".
"""

from typing import NamedTuple, Self

import msgspec

from consumers.kafka import Partition, Position, Records
from consumers.state import pieces
from consumers.state.pieces import Damaged

PREFIXES = {b"0": b"", b"b0": b"b"}
"""By the key with which a checkpoint begins."""
BLANK = pieces.seal(pieces.Piece(0, 0, 0, b""))
"""A value that is no part of the log. It is there for compaction to remove what its key held."""


class Progress(NamedTuple):
    """How far a partition has been read: the next offset, and the latest record time in ms."""

    offset: int
    time: int = 0
    takeovers: int = 0
    """How many restores in a row have begun at this offset, with records to read."""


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
    more: bool = False
    """Whether the checkpoint goes on in the next commit."""
    topic_ids: dict[str, str] = {}
    """Of the topics in `sources`, where the broker has any."""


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
    checkpoint_offset: int = -1
    checkpoint_time: float = 0.0
    checkpoint_bytes: int = 0
    change_bytes: int = 0
    prefix: bytes = b""
    """Of the keys of the last complete checkpoint, and of the changes since."""
    begun: tuple[bytes, int] | None = None
    """The prefix and the size so far of a checkpoint that is not complete."""

    def add(self, commit: Commit, whole: bool, room: int) -> list[tuple[bytes, bytes]]:
        """The keys and values that append this commit."""
        values = pieces.split(msgspec.msgpack.encode(commit), self.sequence + 1, room - 20)
        prefix = self.begun[0] if self.begun else self.prefix
        if whole:
            prefix = (b"" if self.prefix else b"b") if commit.more else self.prefix
        self.advance(commit, prefix if whole else None, self.sequence + 1, len(values))
        numbered = enumerate(values, self.records - len(values))
        return [(b"%s%d" % (prefix, key), value) for key, value in numbered]

    def blanks(self, keys: set[bytes]) -> list[tuple[bytes, bytes]]:
        """Records that overwrite those of the keys that no restore needs."""
        needed = {b"%s%d" % (self.prefix, key) for key in range(self.records)}
        return [(key, BLANK) for key in sorted(keys - needed)]

    def advance(self, commit: Commit, begins: bytes | None, sequence: int, records: int) -> None:
        """Count a commit, which `begins` a checkpoint if that is a prefix."""
        if begins is not None:
            self.records, self.begun = 0, (begins, 0)
        self.sequence, self.records = sequence, self.records + records
        if not self.begun:
            self.change_bytes += len(commit.learned)
            return
        self.begun = self.begun[0], self.begun[1] + len(commit.learned)
        if not commit.more:
            (self.prefix, self.checkpoint_bytes), self.begun = self.begun, None
            self.checkpoint_time, self.change_bytes = commit.time, 0


class LogReader:
    """Turns a log's records into whole commits, each following from the one before.

    What comes before the first checkpoint is passed over: compaction leaves it full of holes.
    After a hole or damage it passes over everything until the next checkpoint, and `damage` says
    why. Compaction can overtake a reader, so a hole is harmless if a checkpoint does follow.

    A checkpoint is held back until it is complete, unless the one at `offset` is known to be.
    """

    def __init__(self, offset: int = 0, complete: bool = False) -> None:
        self.offset = offset
        self.log = Log()
        self.last: Commit | None = None
        self.damage: str | None = None
        self._unapplied: list[bytes] = []
        self._in_step = False
        self._parts: list[pieces.Piece] = []
        self._complete_at = offset if complete else None
        self._begins: bytes | None = None
        self._checkpoint_offset = 0
        self._held: list[bytes] = []
        self._earlier_damage: str | None = None

    def read(self, records: Records) -> None:
        """Take in the log's next records."""
        for offset, key, value in zip(records.offsets, records.keys, records.values, strict=True):
            if value == BLANK:
                continue
            if key in PREFIXES:
                self._in_step, self._parts, self._held = True, [], []
                self._begins, self._checkpoint_offset = PREFIXES[key], int(offset)
                self._earlier_damage = self.damage
            if not self._in_step:
                self.damage = self.damage or "its checkpoint is missing"
                continue
            try:
                self._take(pieces.parse(value))
            except Damaged as damage:
                self._in_step, self.damage = False, f"{damage} (offset {offset})"

    @property
    def unapplied_bytes(self) -> int:
        return sum(map(len, self._unapplied))

    def dumps(self) -> list[bytes]:
        """The engine's dumps read since the last call, less those that a checkpoint replaced."""
        dumps, self._unapplied = self._unapplied, []
        return dumps

    def distrust(self, damage: str) -> None:
        """The engine refused a dump, so nothing counts until the next checkpoint."""
        self._in_step, self.damage, self.last = False, damage, None

    def _take(self, piece: pieces.Piece) -> None:
        whole = self._begins is not None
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
        in_checkpoint = whole or self.log.begun
        self.log.advance(commit, self._begins, piece.serial, piece.total)
        self._parts, self._begins = [], None
        if self._checkpoint_offset == self._complete_at or not in_checkpoint:
            self._unapplied.append(commit.learned)
            self.damage = "its checkpoint is incomplete"
        else:
            self._held.append(commit.learned)
            self.damage = self._earlier_damage
        if not commit.more:
            self._unapplied, self._held = self._held or self._unapplied, []
            self.log.checkpoint_offset = self._checkpoint_offset
            self.last, self.damage = commit, None
