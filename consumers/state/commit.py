"""The commit: outputs, state and offsets in one Kafka transaction."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from consumers.kafka import Claim, Headers, Interrupted, Member, Partition, Position
from consumers.state.follower import Follower
from consumers.state.forwarding import by_id, parcels, relayed
from consumers.state.log import Commit, Note
from consumers.state.owned import OwnedShard, Phase
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.stores.store import Change
from stream_nb.errors import UserError

PAGE_BYTES, LEAST_PAGE_BYTES = 4 << 20, 64 << 10
"""A larger checkpoint is written in pages, each in a transaction that stays within its timeout."""
CLAIM_SECONDS = 2.0


class Entry(NamedTuple):
    """What one shard writes in one transaction."""

    shard: OwnedShard
    whole: bool
    learned: bytes
    waiting: Iterator[Change]
    begun_at: int | None = None
    """The offset of the checkpoint whose last page this is."""


class Transactions:
    """One transaction after another. After any error, close it, drop the shards and restore."""

    def __init__(
        self, follower: Follower, member: Member, group: str, identity: str, share: float = 1
    ) -> None:
        """`share` makes the pages of checkpoints smaller."""
        self._page = max(int(PAGE_BYTES * share), LEAST_PAGE_BYTES)
        self._follower, self._layout, self._engine = follower, follower.layout, follower.engine
        self._member, self._group = member, group
        self._writer = follower.cluster.writer(identity, self._layout.limits.values())
        self._background = ThreadPoolExecutor(1, "commit")
        self._open = self.has_begun = False

    def publish(
        self,
        shard: int,
        values: Sequence[bytes],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None] | None,
    ) -> None:
        """Send predictions ahead of their commit: beside their input, or else by their keys."""
        self._begin()
        partition = shard if self._layout.outputs == self._layout.shards else None
        self._writer.send(self._layout.topics.output, values, keys, headers, partition)

    def commit(
        self,
        shards: Collection[OwnedShard],
        checkpoint_interval: float,
        meanwhile: Callable[[Future[None]], None] | None = None,
        pulse: Callable[[], None] = lambda: None,
    ) -> list[Entry]:
        """Commit the shards that have changed or are due a checkpoint.

        `meanwhile` runs while the broker is awaited. It must leave the engine alone. A large
        checkpoint is written only if there is no work to commit, with a `pulse` after each page.
        """
        entries = self._entries(shards, checkpoint_interval, pulse)
        if not entries:
            return []
        self._begin()
        # 1. The events that began or ended their wait for a label.
        self._send_waiting(entries)
        # 2. Outputs. Predictions were sent as they were made.
        for entry in entries:
            self._send_dead_letters(entry.shard)
        self._send_forward([entry.shard for entry in entries])
        # 3. What each shard has learned, with the offsets that it has learned up to.
        checkpoints = [(entry, self._append_state(entry)) for entry in entries]

        def conclude() -> None:
            # 4. Where the new checkpoints landed, for the next restore to seek to.
            if any(entry.whole for entry in entries):
                self._writer.flush()
                for entry, offset in checkpoints:
                    if entry.whole:
                        entry.shard.log.checkpoint_offset = (
                            offset() if entry.begun_at is None else entry.begun_at
                        )
            # 5. The offsets of every shard written. Only here can the group fence a former owner.
            self._writer.send_offsets(self._positions(entries), self._claim(entries))
            # 6. All of it takes effect, or none.
            self._writer.commit()

        if meanwhile:
            concluded = self._background.submit(conclude)
            meanwhile(concluded)
            concluded.result()
        else:
            conclude()
        self._open = False
        for shard, *_ in entries:
            shard.waiting.committed()
            if shard.phase is Phase.RESTORED:
                moves = (shard.joins, shard.visited) != self._layout.placement
                shard.phase = Phase.MOVING if moves else Phase.RUNNING
        return entries

    def close(self) -> None:
        self._background.shutdown()
        self._writer.close()

    def _begin(self) -> None:
        if not self._open:
            self._writer.begin()
            self._open = self.has_begun = True

    def _entries(
        self, shards: Collection[OwnedShard], interval: float, pulse: Callable[[], None]
    ) -> list[Entry]:
        entries, now = [], time.time()
        budget = 2 * self._page
        forced = sum(shard.changed and shard.needs_checkpoint for shard in shards)
        page = max(self._page // max(forced, 1), LEAST_PAGE_BYTES)
        has_work = self._open or any(s.changed and not s.needs_checkpoint for s in shards)
        for shard in shards:
            stores = self._engine.shard(shard.name)
            large = stores.model_bytes > page
            whole = shard.checkpoint_due(now, interval) and budget > 0 and not (large and has_work)
            if not (shard.changed or whole):
                continue
            whole |= shard.needs_checkpoint
            with self._follower.lock:
                if whole and large and not self._open:
                    stores.paginate(page)
                entry = Entry(shard, whole, *stores.changes(whole))
            budget -= whole * stores.model_bytes
            while stores.has_pages:
                entry = self._write_page(entry)
                pulse()
            entries.append(entry)
            shard.changed = shard.needs_checkpoint = False
        return entries

    def _write_page(self, entry: Entry) -> Entry:
        """Commit one page of a checkpoint, and return the next."""
        self._begin()
        offset = self._append_state(entry, more=True)
        self._writer.flush()
        self._commit_ahead(entry)
        with self._follower.lock:
            learned = self._engine.dump(entry.shard.name, whole=False)
        return entry._replace(
            learned=learned, begun_at=offset() if entry.begun_at is None else entry.begun_at
        )

    def _commit_ahead(self, entry: Entry) -> None:
        """Commit records that mean nothing yet. The offsets keep a former owner's out."""
        self._writer.send_offsets(self._positions([entry]), self._claim([entry]))
        self._writer.commit()
        self._open = False
        self._member.poll()

    def _send_dead_letters(self, shard: OwnedShard) -> None:
        if shard.dead_letters:
            values, keys, headers = zip(*shard.dead_letters, strict=True)
            self._writer.send(self._layout.topics.dead_letters, values, keys, headers)
            shard.dead_letters.clear()

    def _send_waiting(self, entries: list[Entry]) -> None:
        """New records, then deletions.

        What a restore has converted or imported may be too much for one transaction. Its records
        mean nothing until the state names them, so they are committed ahead of it, in parts.
        """
        room, deletions, size = self._layout.room(self._layout.topics.waiting), [], 0
        for entry in entries:
            for key, value in entry.waiting:
                if value is None:
                    deletions.append((entry.shard.waiting, key))
                    continue
                entry.shard.waiting.write(self._writer, key, value, room)
                size += len(value)
                if entry.shard.phase is Phase.RESTORED and size > self._page:
                    self._commit_ahead(entry)
                    self._begin()
                    size = 0
        for log, key in deletions:
            log.write(self._writer, key, None, room)

    def _send_forward(self, shards: list[OwnedShard]) -> None:
        topic = self._layout.topics.join
        for partition, arrivals in self._destinations([s for s in shards if s.forward]):
            for parcel in parcels(arrivals, room := self._layout.room(topic)):
                if len(parcel) > room:
                    raise UserError(
                        f"an event of {len(parcel):,} bytes is too large for the topic {topic}. "
                        "Run: kafka-configs.sh --bootstrap-server BROKER --alter "
                        f"--topic {topic} --add-config max.message.bytes={2 * len(parcel)}"
                    )
                self._writer.send(topic, [parcel], [None], partition=partition)
        for shard in shards:
            shard.forward.clear()

    def _destinations(self, shards: list[OwnedShard]) -> Iterator[tuple[int, Arrivals]]:
        """By id and in the order of time; or, where labels are relayed, to the next shard."""
        layout = self._layout
        if layout.relays:
            for shard in shards:
                labels = Arrivals.chain([part for part, _ in shard.forward])
                yield from relayed(labels, shard.number, layout.shards)
        elif shards:
            parts, ranks = zip(*(each for shard in shards for each in shard.forward), strict=True)
            order = np.argsort(np.concatenate(ranks), kind="stable")
            yield from by_id(Arrivals.chain(parts).select(order), layout.joins)

    def _append_state(self, entry: Entry, more: bool = False) -> Callable[[], int]:
        shard, state = entry.shard, self._layout.state(entry.shard.number)
        commit = Commit(
            group=self._group,
            time=time.time(),
            sources=list(shard.sources.items()),
            founders=self._follower.founders,
            joins=shard.joins,
            visited=shard.visited,
            waiting_from=shard.waiting.start,
            learned=entry.learned,
            more=more,
            topic_ids=dict(self._layout.ids),
        )
        begins = entry.whole and entry.begun_at is None
        records = shard.log.add(commit, begins, self._layout.room(state.topic))
        if entry.whole and not more:
            records, shard.to_erase = records + shard.log.blanks(shard.to_erase), set()
        first, *_ = (self._writer.append(state, key, value) for key, value in records)
        return first

    def _positions(self, entries: list[Entry]) -> dict[Partition, Position]:
        positions = {}
        for shard, *_ in entries:
            note = Note(shard.log.checkpoint_offset, shard.log.sequence).encode()
            for source, progress in shard.sources.items():
                positions[source] = Position(progress.offset, note)
        return positions

    def _claim(self, entries: list[Entry]) -> Claim:
        """The group's present generation, if every shard has been ours since it was restored."""
        deadline = time.monotonic() + CLAIM_SECONDS
        while not (claim := self._member.claim()) and time.monotonic() < deadline:
            time.sleep(0.005)
        if claim and all(claim.tenures.get(e.shard.number, -1) == e.shard.tenure for e in entries):
            return claim
        raise Interrupted("can't commit: the group has moved a partition to another worker")
