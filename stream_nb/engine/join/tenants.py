"""Ids are per tenant, and this finds the tenant of a label or a delete that names none.

An event's key has its tenant's hash in the upper half. When it begins to wait, it also leaves a
*pointer* under its id's own key: a SETTLED entry whose fingerprint is that upper half.
"""

from typing import Any

import numpy as np

from stream_nb.engine.join.context import NOBODY, Context, set_state
from stream_nb.engine.join.queue import (
    DEPTH,
    EARLY,
    IN_DOUBT,
    NOWHERE,
    SETTLED,
    WAITING,
    append,
    entries_of,
    entry_at,
)
from stream_nb.model.arrays import NO_CLASS
from stream_nb.model.compiled import inline

_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)


@inline
def with_tenant(key: Any, tenant: Any) -> Any:
    """An id's key for a tenant's hash; or for such a key, the id's own again."""
    return key ^ tenant << _HALF


@inline
def leave_pointer(join: Context, at: int, now: int) -> None:
    """Note under an event's id that its tenant has it waiting."""
    key = join.arrivals.keys[at]
    own = with_tenant(key, np.uint64(join.arrivals.tenants[at]))
    position = append(join.queue, own, now, key >> _HALF, NO_CLASS, SETTLED)
    join.out.sources[position - join.params.first] = NOBODY


@inline
def early_label(join: Context, at: int) -> int:
    """The position of a label that names no tenant and waits for this event's id, or NOWHERE."""
    own = with_tenant(join.arrivals.keys[at], np.uint64(join.arrivals.tenants[at]))
    for position in join.found[: entries_of(join.queue, own, join.found)]:
        if entry_at(join.queue, position).state == EARLY:
            return int(position)
    return NOWHERE


@inline
def find_tenant(join: Context, at: int) -> bool:
    """Give an arrival the key of the one tenant that has its id waiting, or else last had it.

    False if several may have. None of their events then gets the default.
    """
    queue, keys, halves = join.queue, join.arrivals.keys, join.found[DEPTH:]
    entries, tenants = entries_of(queue, keys[at], join.found), 0
    for position in join.found[:entries]:
        entry, place = entry_at(queue, position), 0
        while place < tenants and halves[place] != entry.fingerprint:
            place += 1
        if entry.state == SETTLED and place == tenants:
            halves[tenants], tenants = entry.fingerprint, tenants + 1
    waiting, chosen, low = 0, 0, keys[at] & _LOW
    for place in range(tenants):
        if _open_event(join, low | np.uint64(halves[place]) << _HALF) != NOWHERE:
            waiting, chosen = waiting + 1, place
    if waiting > 1 or (tenants > 1 and entries == DEPTH):
        for half in halves[:tenants]:
            position = _open_event(join, low | np.uint64(half) << _HALF)
            if position != NOWHERE:
                set_state(join, position, IN_DOUBT)
        return False
    if tenants:
        keys[at] = low | np.uint64(halves[chosen]) << _HALF
    return True


@inline
def _open_event(join: Context, key: Any) -> int:
    for position in join.found[: entries_of(join.queue, key, join.found)]:
        if entry_at(join.queue, position).state in (WAITING, IN_DOUBT):
            return int(position)
    return NOWHERE
