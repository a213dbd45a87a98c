"""A shard that this process may write."""

from dataclasses import dataclass, field
from enum import Enum, auto

from consumers.kafka import Headers, Partition
from consumers.state.log import Log, Progress
from consumers.state.waiting import WaitingLog
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.model.arrays import Indexes

CHANGE_BYTES = 1 << 19
"""A restore never has more changes to apply than this, or than four times the checkpoint's size."""
SPARE_BYTES = 32 << 20
"""Nor are they larger than the checkpoint by more than this."""
LARGE_BYTES = 1 << 20
"""Every worker pauses to apply a checkpoint, so larger ones than this are written less often."""


class Phase(Enum):
    """A shard is followed until it is assigned, and then goes through these in order.

    It leaves in any of them. After a commit that is clean; otherwise it is dropped with its work.
    """

    RESTORED = auto()
    """Read to its end. Its first commit is a checkpoint, with whatever the restore converted."""
    MOVING = auto()
    """What waits here will no longer be met here, and is being sent on."""
    RUNNING = auto()
    """It reads its partitions."""


@dataclass
class OwnedShard:
    """Where the shard stands, and what its next commit carries. The engine holds the rest."""

    number: int
    tenure: int
    sources: dict[Partition, Progress]
    log: Log
    waiting: WaitingLog
    joins: int
    """The partitions over which its waiting events were hashed, or 0 if they came on its input."""
    visited: int
    """The shards on which its early labels have looked for their events, or 0."""
    phase: Phase = Phase.RESTORED
    changed: bool = False
    needs_checkpoint: bool = True
    dead_letters: list[tuple[bytes | None, bytes | None, Headers]] = field(default_factory=list)
    forward: list[tuple[Arrivals, Indexes]] = field(default_factory=list)
    """What goes to the join topic, with the ranks that order it."""
    to_erase: set[bytes] = field(default_factory=set)
    """Keys of the state topic that the next checkpoint blanks, unless it needs them."""

    @property
    def name(self) -> str:
        """The engine's name for it."""
        return str(self.number)

    def checkpoint_due(self, now: float, interval: float) -> bool:
        log = self.log
        stretch = min(max(log.checkpoint_bytes / LARGE_BYTES, 1), 10)
        spare = min(3 * log.checkpoint_bytes, SPARE_BYTES)
        return (
            self.needs_checkpoint
            or now - log.checkpoint_time >= interval * stretch
            or log.change_bytes > max(CHANGE_BYTES, log.checkpoint_bytes + spare)
        )
