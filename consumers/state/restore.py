"""Taking shards over: their state to its very end, checked against the group and the input."""

from contextlib import closing
from datetime import datetime
from typing import Literal

from consumers.hanging import REMEDY
from consumers.kafka import EARLIEST, LATEST, Claim, Interrupted, KafkaSettings, Partition, Position
from consumers.state.follower import RECORDS_AT_ONCE, Follower, Pulse, read_to
from consumers.state.log import Commit, LogReader, Note, Progress
from consumers.state.owned import OwnedShard
from consumers.state.pieces import Damaged
from consumers.state.stops import Loss
from consumers.state.waiting import WaitingLog
from stream_nb.engine.restoring import forget_waiting, restore_owned
from stream_nb.engine.shards.shard import Shard
from stream_nb.engine.stores.cache import Cache
from stream_nb.errors import DamagedError, UserError

Offsets = Literal["state", "group"]


def log_loss(state: Partition, reader: LogReader, note: Note | None) -> Loss | None:
    """What a log lacks that was read to its end, given the note that the group had before."""
    repair = "go on with what can be read" if reader.last else "go on without what it had learned"
    if reader.damage:
        return Loss(f"the state in {state} is damaged: {reader.damage}", repair)
    if note and note.sequence > reader.log.sequence:
        found = f"{reader.log.sequence:,} of the group's {note.sequence:,} commits"
        return Loss(f"the state in {state} is missing: it holds {found}", repair)
    return None


class Restore:
    """Makes owned shards of followed ones.

    Whatever is wrong is mended in memory and listed in `losses`. A worker then stops, while
    `stream-nb model repair` commits. Where the state's offset and the group's differ, `prefer`
    says which stands.
    """

    def __init__(
        self, follower: Follower, settings: KafkaSettings, pulse: Pulse, prefer: Offsets = "state"
    ) -> None:
        self.losses: list[Loss] = []
        self.is_new = True
        """Whether the group had neither state nor offsets."""
        self._follower, self._settings, self._pulse = follower, settings, pulse
        self._cluster, self._layout = follower.cluster, follower.layout
        self._prefer = prefer

    def run(self, claim: Claim, shards: list[int]) -> list[OwnedShard]:
        cluster, layout = self._cluster, self._layout
        sources = [source for shard in shards for source in layout.sources(shard)]
        # In this order. Once the offsets are stable, the last owner can commit nothing more, and
        # all that it did commit is below the high watermark.
        self._group = self._stable_positions(sources)
        states = [layout.state(shard) for shard in shards]
        self._follower.catch_up(cluster.offsets(states, LATEST), self._pulse)
        stores = [*sources, *map(layout.waiting, shards)]
        self._firsts = cluster.offsets(stores, EARLIEST)
        self._ends = cluster.offsets(stores, LATEST)
        owned = [self._take(shard, claim.tenures.get(shard, -1)) for shard in shards]
        if self.losses and cluster.group_positions(sources, stable=True) != self._group:
            raise Interrupted("another worker took over during the restore")
        return owned

    def _stable_positions(self, sources: list[Partition]) -> dict[Partition, Position]:
        try:
            return self._cluster.group_positions(sources, stable=True)
        except Interrupted:
            self._cluster.group_positions(sources, stable=False)  # This fails in an outage.
        raise Interrupted(f"a transaction on the group's offsets is still open. {REMEDY}")

    def _take(self, number: int, tenure: int) -> OwnedShard:
        reader = self._follower.leave(number)
        intact = self._check_log(number, reader)
        last = reader.last
        sources = {s: self._progress(s, last, intact) for s in self._layout.sources(number)}
        waiting = WaitingLog(self._layout.waiting(number), self._ends[self._layout.waiting(number)])
        owned = OwnedShard(number, tenure, sources, reader.log, waiting, *self._layout.placement)
        with self._follower.lock:
            shard = self._follower.engine.shard(owned.name)
        if last:
            self._restore_waiting(owned, shard, last)
        self.is_new &= not (last or self._group.get(self._layout.input(number)))
        return owned

    def _check_log(self, number: int, reader: LogReader) -> bool:
        """Whether the log holds every commit that the group knows of."""
        state, last, group = self._layout.state(number), reader.last, self._settings.group
        if last and last.group != group:
            raise UserError(
                f"the topic {state.topic} holds the state of the group {last.group}, not {group}. "
                "Set kafka.group, or give this group a topic of its own in topics.state"
            )
        note = Note.of(self._group.get(self._layout.input(number)))
        if loss := log_loss(state, reader, note):
            self.losses.append(loss)
        intact = not note or note.sequence <= reader.log.sequence
        reader.log.sequence = max(reader.log.sequence, note.sequence if note else 0)
        if last and last.sources and last.sources[0][0].topic != self._layout.topics.input:
            cause = (
                f"the state in {state} was learned from {last.sources[0][0].topic}, "
                f"but topics.input is {self._layout.topics.input}"
            )
            self.losses.append(Loss(cause, "keep the model and read the new topic"))
        return intact

    def _progress(self, source: Partition, last: Commit | None, intact: bool) -> Progress:
        stored = dict(last.sources).get(source) if last else None
        offset, time, takeovers = stored or (None, 0, 0)
        ids = last.topic_ids.get(source.topic) if last else None, self._layout.ids.get(source.topic)
        if all(ids) and ids[0] != ids[1]:
            first = self._firsts[source]
            cause = f"{source} was made anew: the topic's id has changed"
            self.losses.append(Loss(cause, f"keep the model and read it from {first}"))
            return Progress(first, time)
        if (committed := self._group.get(source)) and committed.offset != offset:
            if offset is not None and intact:
                cause = (
                    f"the group's offset in {source} is {committed.offset}, "
                    f"but the model has read up to {offset}"
                )
                chosen = committed.offset if self._prefer == "group" else offset
                otherwise = f" (or, with --offsets group, from {committed.offset})"
                self.losses.append(Loss(cause, f"go on from {chosen}", otherwise))
            if offset is None or not intact or self._prefer == "group":
                offset = committed.offset
        if offset is None:
            return Progress(self._beginning(source, last))
        first, end = self._firsts[source], self._ends[source]
        if offset < first:
            cause = f"offsets {offset} to {first - 1} of {source} expired before they were read"
            self.losses.append(Loss(cause, f"skip them and go on from {first}"))
        elif offset > end:
            cause = f"{source} was made anew or cut: it ends at {end}, but was read up to {offset}"
            self.losses.append(Loss(cause, f"read it from {first}"))
        if not first <= offset <= end:
            return Progress(first, time)
        return Progress(offset, time, takeovers + 1 if offset < end else 0)

    def _beginning(self, source: Partition, last: Commit | None) -> int:
        """`kafka.start` is for a new group. A partition that came later is read whole."""
        topics, start = self._layout.topics, self._settings.start
        if source.topic == topics.input:
            added = source.number >= self._follower.founders
        else:
            added = source.topic == topics.join or bool(last and last.joins)
        if added or start == "earliest":
            return self._firsts[source]
        if isinstance(start, datetime):
            found = self._cluster.offsets([source], int(start.timestamp() * 1000))[source]
            if found >= 0:
                return found
        return self._cluster.offsets([source], LATEST, committed=True)[source]

    def _restore_waiting(self, owned: OwnedShard, shard: Shard, last: Commit) -> None:
        partition, count, engine = owned.waiting.partition, len(shard.join), self._follower.engine
        try:
            self._read_waiting(owned.waiting, last.waiting_from, shard.cache)
            with self._follower.lock:
                restore_owned(engine, owned.name, self._pulse)
        except (Damaged, DamagedError) as damage:
            repair = f"go on without these {count:,} waiting events"
            self.losses.append(Loss(f"{partition} is damaged: {damage}", repair))
            owned.waiting = WaitingLog(partition, self._ends[partition])
            with self._follower.lock:
                forget_waiting(engine, owned.name)
            return
        if self._layout.joins and not shard.join.is_empty:
            owned.joins = last.joins
        elif count and last.joins <= 1 and self._layout.relays:
            owned.visited = last.visited
        elif count and last.joins > 1:
            cause = f"{count:,} events in {partition} wait for topics.labels, which is now unset"
            self.losses.append(Loss(cause, "let their waits run out"))

    def _read_waiting(self, waiting: WaitingLog, start: int, cache: Cache) -> None:
        partition = waiting.partition
        end = self._ends[partition]
        if (start := max(start, self._firsts[partition])) >= end:
            return
        with closing(self._cluster.reader({partition: start})) as reader:

            def take(timeout: float) -> dict[Partition, int]:
                for records in reader.poll(RECORDS_AT_ONCE, timeout):
                    waiting.read(records, cache)
                return reader.positions()

            read_to({partition: end}, take, self._pulse)
        waiting.check()
