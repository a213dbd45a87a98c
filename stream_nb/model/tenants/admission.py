"""Making room in a tenant's model for one lesson, within the limits that each tenant has."""

import math
from typing import NamedTuple, Self

from stream_nb.model.arrays import NO_CLASS, Bytes, Classes, Floats
from stream_nb.model.compiled import inline, loop
from stream_nb.model.state import CATEGORY_GROUP, FEATURE, TOKEN
from stream_nb.model.statistics import bytes_for
from stream_nb.model.tenants.arena import (
    Arena,
    Block,
    add_class,
    add_key,
    block_of,
    column_of,
    reserve,
    slot_of,
)
from stream_nb.model.tenants.vocabulary import NO_KEY
from stream_nb.settings.model import Limits

NO_ROOM = -2
# Why a cell is not learned.
PAST_VOCABULARY, PAST_SIZE, WILD = 1, 2, 3


class Bounds(NamedTuple):
    """The limits, as a kernel takes them."""

    classes: int
    features: int
    model_bytes: int
    categories: int
    words: int

    @classmethod
    def of(cls, limits: Limits) -> Self:
        """Those of the settings."""
        return cls._make(min(getattr(limits, name), 2**62) for name in cls._fields)


class Taught(NamedTuple):
    """For each cell: its key and value, or NO_KEY and NaN if it teaches nothing; and why not."""

    keys: Classes
    values: Floats
    fates: Bytes


@inline
def leave_out(taught: Taught, cell: int, why: int) -> None:
    """Keep a cell out of its lesson."""
    taught.keys[cell], taught.values[cell], taught.fates[cell] = NO_KEY, math.nan, why


@loop
def admit(
    arena: Arena, number: int, taught: Taught, cells: tuple[int, int], label: Classes, most: Bounds
) -> int:
    """Add a lesson's class, the one item of `label`, and its keys as far as they fit.

    Returns the class's column, NO_CLASS if it is past a limit, or NO_ROOM in the arena.
    """
    block, tenant = block_of(arena, number), arena.tenants[number]
    if column_of(block, label[0]) == NO_CLASS:
        classes = arena.heads[number].classes + 1
        size = bytes_for(max(tenant.slots, 2), tenant.numbers, classes)
        if classes > most.classes or size > most.model_bytes:
            return NO_CLASS
    if not reserve(arena, number, taught.keys[cells[0] : cells[1]], label):
        return NO_ROOM
    block = block_of(arena, number)
    column = add_class(arena, block, label[0])
    for cell in range(*cells):
        key = taught.keys[cell]
        if key != NO_KEY and not slot_of(block, key):
            why = _objection(arena, block, key, most)
            if why:
                leave_out(taught, cell, why)
            else:
                add_key(arena, block, key)
    return column


@inline
def _objection(arena: Arena, block: Block, key: int, most: Bounds) -> int:
    name, tenant = arena.keys[key], block.tenant[0]
    group = slot_of(block, name.group)
    if name.role == TOKEN:
        if arena.keys[name.group].role == CATEGORY_GROUP:
            if block.slots[group].tokens >= most.categories:
                return PAST_VOCABULARY
        elif tenant.words >= most.words:
            return PAST_VOCABULARY
    slots = tenant.slots + 1 + (name.role == TOKEN and not group)
    size = bytes_for(slots, tenant.numbers + (name.role == FEATURE), block.state.head[0].classes)
    is_crowded = not group and tenant.features >= most.features
    return PAST_SIZE if is_crowded or size > most.model_bytes else 0
