"""Merging some keys of some tenants anew from the shards."""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import Classes, Indexes, distinct
from stream_nb.model.compiled import loop
from stream_nb.model.state import FEATURE, PRIOR_SLOT
from stream_nb.model.tenants.arena import Arena, add_class, add_key, block_of, reserve, slot_of
from stream_nb.model.welford import merge_slot, remaining


class Places(NamedTuple):
    """Tenant `tenants[n]` has the keys from `starts[n]` to `starts[n + 1]`."""

    tenants: Classes
    starts: Indexes
    keys: Classes

    @classmethod
    def union(cls, parts: list[Self]) -> Self:
        """Each place that any part has, once."""
        pairs = [
            np.repeat(p.tenants.astype(np.int64), np.diff(p.starts)) << 32 | p.keys for p in parts
        ]
        whole = distinct(np.concatenate([np.empty(0, np.int64), *pairs]))
        tenants = (whole >> 32).astype(np.int32)
        firsts = np.flatnonzero(np.diff(tenants, prepend=-1))
        return cls(tenants[firsts], np.append(firsts, len(whole)), whole.astype(np.int32))


def all_places(arena: Arena) -> Places:
    """Every key of every tenant."""
    tenants = np.flatnonzero(arena.tenants["slots"]).astype(np.int32)
    starts = np.append(0, (arena.tenants["slots"][tenants] - PRIOR_SLOT).cumsum(dtype=np.int64))
    _list_keys(arena, places := Places(tenants, starts, np.empty(starts[-1], np.int32)))
    return places


@loop
def _list_keys(arena: Arena, places: Places) -> None:
    for at, number in enumerate(places.tenants):
        block = block_of(arena, number)
        for slot in range(PRIOR_SLOT, block.tenant[0].slots):
            places.keys[places.starts[at] + slot - PRIOR_SLOT] = block.slots[slot].key


@loop
def clear(model: Arena, places: Places) -> None:
    """Zero these places, and their tenants' counts of events."""
    for at, number in enumerate(places.tenants):
        block = block_of(model, number)
        state = block.state
        state.head[0].learned = 0
        for key in places.keys[places.starts[at] : places.starts[at + 1]]:
            slot = slot_of(block, key)
            for column in range(state.head[0].classes if slot else 0):
                state.weight[slot, column] = 0
                if state.entries[slot].role == FEATURE:
                    moment = state.moments[state.entries[slot].link, column]
                    moment.mean = moment.variance = 0


@loop
def merge(model: Arena, shard: Arena, places: Places, scratch: Classes, first: int) -> int:
    """Add a shard's places, from the `first` tenant until the arena is full. Returns the next."""
    for at in range(first, len(places.tenants)):
        number = places.tenants[at]
        own, keys = block_of(shard, number), places.keys[places.starts[at] : places.starts[at + 1]]
        its = own.state.head[0]
        columns = scratch[: its.classes]
        for column in range(its.classes):
            columns[column] = own.columns[column].name
        if not its.learned:
            continue
        if not reserve(model, number, keys, columns):
            return at
        block = block_of(model, number)
        head = block.state.head[0]
        head.learned += its.learned
        head.clock = max(head.clock, its.clock, head.learned)
        for column in range(its.classes):
            columns[column] = add_class(model, block, columns[column])
            mine = block.columns[columns[column]]
            mine.lessons = max(mine.lessons, own.columns[column].lessons)
        for key in keys:
            source = slot_of(own, key)
            entry = own.state.entries[source]
            if not entry.known:
                continue
            slot = add_key(model, block, key)
            # A shard of another half-life is faded by its own, up to its last lesson.
            stamp = entry.stamp if its.decay == head.decay else its.clock
            left = remaining(own.state, stamp - entry.stamp)
            merge_slot(block.state, slot, own.state, source, columns, stamp, left)
            link = block.state.entries[slot].link
            if entry.role == FEATURE and own.ranges[entry.link].values > block.ranges[link].values:
                block.ranges[link] = own.ranges[entry.link]
    return len(places.tenants)
