"""The shards that a worker owns, kept in step with the group, and its peers' shards."""

import logging
import time

from consumers.kafka import Claim, KafkaSettings, Partition
from consumers.metrics.monitor import Monitor
from consumers.state.follower import Follower, Pulse
from consumers.state.log import Progress
from consumers.state.owned import OwnedShard, Phase
from consumers.state.restore import Restore
from stream_nb.engine.task.deriver import Partitions

log = logging.getLogger(__name__)


class Assignment:
    """Every shard is either owned or followed."""

    def __init__(self, follower: Follower, settings: KafkaSettings, monitor: Monitor) -> None:
        self.owned: dict[int, OwnedShard] = {}
        self.by_source: dict[Partition, OwnedShard] = {}
        self._follower, self._settings, self._monitor = follower, settings, monitor
        self._tenures: dict[int, int] | None = None
        self._told: set[str] = set()
        self._reported: dict[int, int] = {}

    def match(self, claim: Claim) -> bool:
        return claim.tenures == self._tenures

    @property
    def is_running(self) -> bool:
        """Whether every owned shard is ready for records."""
        return all(shard.phase is Phase.RUNNING for shard in self.owned.values())

    def reassign(self, claim: Claim, pulse: Pulse) -> None:
        """Give up what is no longer ours, and restore what has become so. The rest stays."""
        started, follower = time.monotonic(), self._follower
        for number, shard in list(self.owned.items()):
            if claim.tenures.get(number) != shard.tenure:
                self._release(number)
        known = self.owned.keys() | follower.logs.keys()
        follower.follow([n for n in range(follower.layout.stored) if n not in known], pulse)
        if gained := sorted(claim.tenures.keys() - self.owned.keys()):
            restore = Restore(follower, self._settings, pulse)
            shards = restore.run(claim, gained)
            if restore.losses:
                raise restore.losses[0].stop()
            for shard in shards:
                self.owned[shard.number] = shard
                self._reported.pop(shard.number, None)
                with follower.lock:
                    follower.engine.shard(shard.name)  # A new partition had nothing to restore.
                self._monitor.assigned(shard.name)
        with follower.lock:
            follower.engine.deriver.serve(Partitions(follower.layout.shards, follower.founders))
        self.by_source = {source: s for s in self.owned.values() for source in s.sources}
        self._tenures = dict(claim.tenures)
        self._report_peers()
        topic, seconds = follower.layout.topics.input, time.monotonic() - started
        if owned := ", ".join(map(str, sorted(self.owned))):
            log.info("Partitions of %s owned: %s (ready in %.1f s)", topic, owned, seconds)
        else:
            log.info("Joined the group %s; no partition is assigned yet", self._settings.group)

    def follow_peers(self) -> None:
        self._follower.poll()
        self._report_peers()

    def progress(self) -> dict[Partition, Progress]:
        """How far every shard has read: a peer's as last seen."""
        progress: dict[Partition, Progress] = {}
        for reader in self._follower.logs.values():
            progress.update(reader.last.sources if reader.last else ())
        for shard in self.owned.values():
            progress.update(shard.sources)
        return progress

    def close(self) -> None:
        """Forget every shard, and with it whatever was not committed."""
        self._monitor.beat(False)
        self._follower.close()
        for number in list(self.owned):
            self._release(number)
        with self._follower.lock:
            for name in list(self._follower.engine.shards):
                self._follower.engine.drop(name)

    def _release(self, number: int) -> None:
        name = self.owned.pop(number).name
        with self._follower.lock:
            self._monitor.released(name)
            self._follower.engine.drop(name)

    def _report_peers(self) -> None:
        for change in sorted(self._follower.engine.changes - self._told):
            self._told.add(change)
            log.warning("The settings have changed: %s", change)
        for number, reader in self._follower.logs.items():
            if reader.last and self._reported.get(number) != reader.log.sequence:
                self._reported[number] = reader.log.sequence
                self._monitor.followed(str(number), reader.last.time)
