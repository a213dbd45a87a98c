"""Reading a service's committed state, without joining its group or changing anything."""

from contextlib import closing

from consumers.kafka import LATEST, connect
from consumers.state.follower import Follower
from consumers.state.log import Note
from consumers.state.restore import log_loss
from consumers.topics import find_topics
from stream_nb.engine import Engine
from stream_nb.errors import UserError
from stream_nb.model.saved import SavedModels
from stream_nb.settings.service import Settings


def export_models(settings: Settings) -> SavedModels:
    """The merged models, with every commit made before the call. Workers may be running."""
    with closing(connect(settings.kafka)) as cluster:
        layout, engine = find_topics(cluster, settings.topics), Engine(settings.engine)
        positions = cluster.group_positions(list(map(layout.input, range(layout.shards))), False)
        with closing(Follower(cluster, layout, engine)) as follower:
            follower.follow(range(layout.stored))
            follower.catch_up(cluster.offsets(list(map(layout.state, follower.logs)), LATEST))
    for shard, reader in follower.logs.items():
        if loss := log_loss(
            layout.state(shard), reader, Note.of(positions.get(layout.input(shard)))
        ):
            raise loss.stop()
    if not engine.learned():
        raise UserError(f"the group {settings.kafka.group} has learned nothing to export")
    return engine.export()
