"""Taking over what only a shard's owner keeps: its waiting events and its windows."""

from collections.abc import Callable, Sequence
from functools import partial

from stream_nb.engine.engine import Engine
from stream_nb.engine.join.join import Join
from stream_nb.engine.records.input import Input
from stream_nb.engine.shards import format_1
from stream_nb.engine.shards.rekeying import rekey
from stream_nb.engine.windows.windows import Windows
from stream_nb.table.times import NO_TIME


def restore_owned(engine: Engine, name: str, pulse: Callable[[], None] = lambda: None) -> None:
    """Take over a shard's waiting events, once its cache holds the waiting topic's records."""
    shard = engine.shard(name)
    old, shard.join.format_1 = shard.join.format_1, None
    if old:
        stale = list(shard.cache)
        shard.join.blocks.discard([key for key in stale if "/" in key])
        for arrivals in format_1.open_waiting(shard.cache, old, partial(read_json, engine)):
            engine.join(name, arrivals, until=NO_TIME)
            pulse()
        shard.join.blocks.discard([key for key in stale if "/" not in key])
    else:
        for store in shard.owned:
            store.restore(shard.cache)
        rekey(shard.join, pulse)


def forget_waiting(engine: Engine, name: str) -> None:
    """Empty a shard's join and windows, whose stored events can't be read."""
    shard = engine.shard(name)
    shard.join = Join(engine.settings, shard.cache)
    shard.windows = Windows(shard.cache)
    shard.join.blocks.discard(list(shard.cache))


def read_json(engine: Engine, events: Sequence[bytes]) -> Input:
    """Events that format 1 stored as JSON, as each model reads them."""
    return engine.read(engine.decoder.decode_json(events))
