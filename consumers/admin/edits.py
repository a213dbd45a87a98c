"""Editing a stopped service: all of its state changes in one transaction, or none does."""

from contextlib import closing

import numpy as np

from consumers.admin.rewrite import Rewrite, rewriting
from consumers.kafka import EARLIEST, LATEST, Partition, Records, connect
from consumers.state.follower import RECORDS_AT_ONCE, read_to
from consumers.state.forwarding import unwrap_all
from consumers.state.owned import OwnedShard
from consumers.topics import find_topics
from consumers.worker.outputs import dead_letter
from stream_nb.engine.edits.shards import edit_shards
from stream_nb.errors import UserError
from stream_nb.model.edits import Edit
from stream_nb.settings.service import Settings
from stream_nb.table.rejection import Origin
from stream_nb.table.times import NO_TIME

PARCELS_AT_ONCE = 8


def edit_service(settings: Settings, edit: Edit) -> list[str]:
    """Returns what has changed, in words. A state that would stop a worker stops this too."""
    if edit.new and len(edit.new.encode()) > (most := settings.limits.id_bytes):
        raise UserError(f"the new name is longer than limits.id_bytes ({most:,})")
    with closing(connect(settings.kafka)) as cluster:
        find_topics(cluster, settings.topics)  # A misspelt group must not become a new service.
    with rewriting(settings, "state") as state:
        for loss in state.restore.losses:
            raise loss.stop()
        _join_forwarded(state)
        lines = edit_shards(state.follower.engine, edit, state.pulse).lines()
        _find_stored_keys(state)
    return lines


def _find_stored_keys(state: Rewrite) -> None:
    """A checkpoint overwrites only as many keys as it needs. The others would keep old data."""
    cluster, layout = state.follower.cluster, state.follower.layout
    shards = {layout.state(shard.number): shard for shard in state.shards}
    with closing(cluster.reader(cluster.offsets(shards, EARLIEST))) as reader:

        def take(timeout: float) -> dict[Partition, int]:
            for records in reader.poll(RECORDS_AT_ONCE, timeout):
                shards[records.partition].to_erase.update(filter(None, records.keys))
            return reader.positions()

        read_to(cluster.offsets(shards, LATEST), take, state.pulse)


def _join_forwarded(state: Rewrite) -> None:
    """Do what workers would with the join topic's unread records, so that none escapes the edit.

    This is committed as it goes. A relayed label may go round all shards before it rests.
    """
    cluster, topic = state.follower.cluster, state.follower.layout.topics.join
    shards = {p: shard for shard in state.shards for p in shard.sources if p.topic == topic}
    while shards and _join_up_to(cluster.offsets(shards, LATEST), shards, state):
        pass


def _join_up_to(
    ends: dict[Partition, int], shards: dict[Partition, OwnedShard], state: Rewrite
) -> bool:
    """True if there was any record."""
    starts, taken = {p: shard.sources[p].offset for p, shard in shards.items()}, []
    with closing(state.follower.cluster.reader(starts)) as reader:

        def take(timeout: float) -> dict[Partition, int]:
            for records in reader.poll(PARCELS_AT_ONCE, timeout):
                if (shard := shards[records.partition]).needs_checkpoint:
                    state.commit([shard])  # Its pages commit offsets, so those must not have moved.
                _join(records, shard, state)
                state.commit([shard])
                taken.append(shard)
            return reader.positions()

        read_to(ends, take, state.pulse)
    return bool(taken)


def _join(records: Records, shard: OwnedShard, state: Rewrite) -> None:
    """No wait ends here, since the labels up to any time may still be unread."""
    engine, layout = state.follower.engine, state.follower.layout
    arrivals, foreign = unwrap_all(records.values, engine)
    outcome = engine.join(shard.name, arrivals, NO_TIME, relays=layout.relays, unreadable=foreign)
    if outcome.forward:
        shard.forward.append((outcome.forward, np.arange(len(outcome.forward))))
    room, unknown = layout.room(layout.topics.dead_letters), Origin(*layout.input(shard.number), -1)
    shard.dead_letters += (dead_letter(each, records, unknown, room) for each in outcome.rejections)
    before = shard.sources[records.partition]
    shard.sources[records.partition] = before._replace(offset=int(records.offsets[-1]) + 1)
