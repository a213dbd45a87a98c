"""A shard that this process may write."""

from dataclasses import dataclass, field

from consumers.kafka import Headers, Partition
from consumers.state.log import Log, Progress
from consumers.state.waiting import WaitingLog
from stream_nb.engine.tickets import Ticket

CHANGE_BYTES = 1 << 19
"""A restore never has more changes to apply than this, or than the checkpoint's own size."""
LARGE_BYTES = 1 << 20
"""Every worker pauses to apply a checkpoint, so larger ones than this are written less often."""


@dataclass
class OwnedShard:
    """Where the shard stands, and what its next commit carries. The engine holds the rest."""

    number: int
    tenure: int
    sources: dict[Partition, Progress]
    log: Log
    waiting: WaitingLog
    changed: bool = False
    needs_checkpoint: bool = True
    dead_letters: list[tuple[bytes | None, bytes | None, Headers]] = field(default_factory=list)
    tickets: list[Ticket] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The engine's name for it."""
        return str(self.number)

    def checkpoint_due(self, now: float, interval: float) -> bool:
        log = self.log
        stretch = min(max(log.checkpoint_bytes / LARGE_BYTES, 1), 10)
        return (
            self.needs_checkpoint
            or now - log.checkpoint_time >= interval * stretch
            or log.change_bytes > max(CHANGE_BYTES, log.checkpoint_bytes)
        )
