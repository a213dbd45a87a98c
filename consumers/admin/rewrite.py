"""Changing a stopped service's state: repair it, reset it, edit it, or import a model into it.

Each joins the group as a worker would, so that one starting meanwhile fences it, and each
changes all shards in one transaction, after any earlier pages of their checkpoints.
"""

import math
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

import msgspec

from consumers.admin.handover import hand_over
from consumers.admin.workers import current_workers
from consumers.hanging import end_hanging
from consumers.kafka import Claim, Cluster, Interrupted, Member, Partition, connect
from consumers.state.commit import Transactions
from consumers.state.follower import Follower, Pulse
from consumers.state.owned import OwnedShard, Phase
from consumers.state.restore import Offsets, Restore
from consumers.state.stops import Loss
from consumers.topics import Layout, prepare_topics
from stream_nb.engine import Engine
from stream_nb.engine.shards.format_1 import open_shard
from stream_nb.engine.shards.rekeying import rekey
from stream_nb.engine.shards.shard import MODEL, Shard
from stream_nb.errors import UserError
from stream_nb.model.saved import SavedModels
from stream_nb.settings.service import Settings

JOIN_SECONDS = 60


class Rewrite(NamedTuple):
    """Every shard, restored. `pulse` keeps the seat in the group during long work."""

    follower: Follower
    restore: Restore
    shards: list[OwnedShard]
    transactions: Transactions
    pulse: Pulse

    def commit(self, shards: list[OwnedShard]) -> None:
        """Store what has changed in these shards."""
        for shard in shards:
            shard.changed = True
        self.transactions.commit(shards, math.inf)


def end_hanging_transactions(settings: Settings) -> list[str]:
    """Commit or abort each as was decided, and say which."""
    with closing(connect(settings.kafka)) as cluster:
        return end_hanging(cluster, _stopped_service(cluster, settings), settings.kafka)


def repair(settings: Settings, prefer: Offsets) -> list[Loss]:
    """Accept each loss that stops a worker, and keep all else."""
    with rewriting(settings, prefer) as state:
        return state.restore.losses


def replace_models(settings: Settings, saved: SavedModels | None) -> list[str]:
    """Put saved models, or nothing, in place of their statistics and scores. Returns notes.

    Challengers that the file lacks stay as they are.

    A group's position, its counts of events and the events that wait for a label all stay. A new
    group takes those that the file hands over.
    """
    if saved:
        Engine(settings.engine).install("whether it fits", saved)
    with rewriting(settings, "group", partial(_emptying, Shard(settings.engine), saved)) as state:
        follower, restore, shards, *_ = state
        notes = [f"Accepted that {loss.cause}" for loss in restore.losses]
        if saved:
            # Statistics merge, so it doesn't matter which shard holds them.
            follower.engine.install("0", saved)
        if saved and saved.handover:
            where = follower.engine, shards, follower.layout
            notes += hand_over(saved.handover, *where, is_new=restore.is_new)
            # The champion here may be one of the file's challengers.
            for shard in follower.engine.shards.values() if restore.is_new else ():
                shard.join.keyed_per_tenant = bool(saved.choose().settings.per)
                rekey(shard.join, state.pulse)
        return notes


@contextmanager
def rewriting(
    settings: Settings, prefer: Offsets, edit: Callable[[bytes], bytes] = bytes
) -> Iterator[Rewrite]:
    """Restore every shard, and commit what the block makes of them."""
    kafka, engine = settings.kafka, Engine(settings.engine)
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(connect(kafka)))
        layout = _stopped_service(cluster, settings)
        member = stack.enter_context(closing(cluster.member(settings.topics.input)))
        claim = _claim_all(member, layout.shards)
        follower = stack.enter_context(closing(Follower(cluster, layout, engine, edit=edit)))
        follower.follow(range(layout.stored), member.poll)
        restore = Restore(follower, kafka, member.poll, prefer)
        shards = restore.run(claim, list(range(layout.stored)))
        identity = f"{kafka.group}-{uuid.uuid4().hex}"
        with closing(Transactions(follower, member, kafka.group, identity)) as transactions:
            yield (state := Rewrite(follower, restore, shards, transactions, member.poll))
            for shard in shards:  # Whatever the block has committed, this is like a first commit.
                shard.phase, shard.needs_checkpoint = Phase.RESTORED, True
            state.commit(shards)


def _stopped_service(cluster: Cluster, settings: Settings) -> Layout:
    kafka = settings.kafka
    layout = prepare_topics(cluster, settings.topics)
    _await_coordinator(cluster, layout.input(0))
    if members := len(current_workers(cluster, kafka)):
        raise UserError(
            f"the group {kafka.group} has {members} running worker{'s' * (members > 1)}; stop "
            f"all first. One that was killed counts for {kafka.session_timeout:g} s more"
        )
    return layout


def _await_coordinator(cluster: Cluster, partition: Partition) -> None:
    """A new cluster makes its offsets topic only when it is first asked about a group."""
    deadline = time.monotonic() + JOIN_SECONDS
    while True:
        try:
            cluster.group_positions([partition], stable=False)
            return
        except Interrupted:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _claim_all(member: Member, shards: int) -> Claim:
    deadline = time.monotonic() + JOIN_SECONDS
    while time.monotonic() < deadline:
        member.poll()
        if (claim := member.claim()) and len(claim.tenures) == shards:
            return claim
        time.sleep(0.02)
    raise UserError("a worker has joined the group meanwhile; stop all workers, and try again")


def _emptying(empty: Shard, saved: SavedModels | None, dump: bytes) -> bytes:
    """A dump without the models that are about to be replaced: with no file, all of them."""
    stored = open_shard(dump)
    if saved is None:
        stored.stores = {n: each for n, each in stored.stores.items() if not n.startswith(MODEL)}
    for place, (name, part) in enumerate(empty.parts.items()):
        if place == 0 or (saved and name in saved.models):
            stored.stores[MODEL + name] = {key: data for key, data in part.changes(True) if data}
    return msgspec.msgpack.encode(stored)
