"""The arena: one array of bytes, with a block of it for each tenant.

A block holds the arrays of a plain model's `State`, so the kernels that score and learn for one
model serve any tenant. A block that is too small is copied to a larger one at the arena's end.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import NO_CLASS, Bytes, Classes, Indexes, Structured
from stream_nb.model.compiled import inline, loop, prefetch
from stream_nb.model.outliers import RANGE
from stream_nb.model.state import (
    CATEGORY_GROUP,
    ENTRY,
    FEATURE,
    MOMENT,
    PRIOR_SLOT,
    TOKEN,
    UNKNOWN_SLOT,
    State,
)
from stream_nb.model.tenants.vocabulary import NO_KEY, PRIOR
from stream_nb.model.welford import fade

USAGE = np.dtype([("end", "i8"), ("live", "i8"), ("wanted", "i8")])
"""Where the last block ends, the bytes of the blocks in use, and those that a kernel lacked."""
_ROOM = ("room", "number_room", "width", "places")
_SIZES = ("slots", "numbers", "features", "words")
TENANT = np.dtype(
    [("start", "i8"), ("stop", "i8"), *((name, "i4") for name in _ROOM + _SIZES)],
)
"""Where a block is; how many slots, Gaussian features and classes it has room for; what it has."""
SLOT = np.dtype([("key", "i4"), ("tokens", "i4"), ("changed", "?")], align=True)
COLUMN = np.dtype([("lessons", "i8"), ("name", "i4"), ("changed", "?")], align=True)

_ENTRY, _MOMENT, _RANGE = ENTRY.itemsize, MOMENT.itemsize, RANGE.itemsize
_SLOT, _COLUMN = SLOT.itemsize, COLUMN.itemsize


class Arena(NamedTuple):
    """`tenants` and `heads` have a row for each tenant. `keys` and `classes` are a vocabulary's."""

    usage: Structured
    tenants: Structured
    heads: Structured
    data: Bytes
    keys: Structured
    classes: Structured


class Block(NamedTuple):
    """One tenant's model. `table` leads from a key to its slot. `order` sorts columns by name."""

    tenant: Structured
    state: State
    ranges: Structured
    columns: Structured
    slots: Structured
    table: Classes
    order: Classes


@inline
def block_of(arena: Arena, number: int) -> Block:
    """Views of a tenant's arrays. They are void once `reserve` has been called."""
    tenant, data = arena.tenants[number], arena.data
    room, numbers, width = tenant.room, tenant.number_room, tenant.width
    a = tenant.start
    b = a + room * _ENTRY
    c = b + room * width * 8
    d = c + numbers * width * _MOMENT
    e = d + numbers * _RANGE
    f = e + width * _COLUMN
    g = f + room * _SLOT
    h = g + tenant.places * 4
    weight = data[b:c].view(np.float64).reshape(room, width)
    moments = data[c:d].view(MOMENT).reshape(numbers, width)
    state = State(arena.heads[number : number + 1], data[a:b].view(ENTRY), weight, moments)
    order = data[h : h + 4 * width].view(np.int32)
    ranges, columns, slots = data[d:e].view(RANGE), data[e:f].view(COLUMN), data[f:g].view(SLOT)
    row = arena.tenants[number : number + 1]
    return Block(row, state, ranges, columns, slots, data[g:h].view(np.int32), order)


@inline
def fetch(arena: Arena, number: int) -> None:
    """Ask for a small block ahead of its use. Among many tenants, few are in the cache."""
    tenant = arena.tenants[number]
    prefetch(arena.heads.ctypes.data + np.uint64(number * arena.heads.itemsize))
    for at in range(tenant.start, tenant.stop if tenant.stop - tenant.start <= 8192 else 0, 64):
        prefetch(arena.data.ctypes.data + np.uint64(at))


@inline
def fetch_slot(block: Block, slot: int) -> None:
    """Ask for one slot of a block ahead of its use."""
    entries, weight = block.state.entries, block.state.weight
    prefetch(entries.ctypes.data + np.uint64(slot * entries.itemsize))
    prefetch(weight.ctypes.data + np.uint64(slot * weight.strides[0]))


@loop
def range_of(arena: Arena, number: int, slot: int, column: int) -> tuple[int, int]:
    """Where in the arena a Gaussian feature's range is, and how many lessons a class has had."""
    block = block_of(arena, number)
    before = block.state.entries.nbytes + block.state.weight.nbytes + block.state.moments.nbytes
    start = block.tenant[0].start + before + block.state.entries[slot].link * _RANGE
    return start, block.columns[column].lessons


@inline
def _size(room: int, numbers: int, width: int, places: int) -> int:
    of_slots, of_numbers = room * (_ENTRY + 8 * width + _SLOT), numbers * (width * _MOMENT + _RANGE)
    return (of_slots + of_numbers + width * (_COLUMN + 4) + places * 4 + 7) // 8 * 8


@inline
def _place_of(block: Block, key: int) -> int:
    mask = len(block.table) - 1
    place = np.int64(key) * 2654435761 >> 16 & mask
    while block.table[place] and block.slots[block.table[place]].key != key:
        place = place + 1 & mask
    return int(place)


@inline
def slot_of(block: Block, key: int) -> int:
    """A key's slot, or UNKNOWN_SLOT."""
    return int(block.table[_place_of(block, key)]) if len(block.table) else UNKNOWN_SLOT


@inline
def column_of(block: Block, name: int) -> int:
    """A class's column, or NO_CLASS."""
    for column in range(block.state.head[0].classes):
        if block.columns[column].name == name:
            return column
    return NO_CLASS


@inline
def _add(arena: Arena, block: Block, key: int, link: int) -> int:
    tenant, role = block.tenant[0], arena.keys[key].role
    slot, tenant.slots = tenant.slots, tenant.slots + 1
    block.table[_place_of(block, key)] = slot
    block.slots[slot].key, arena.keys[key].used = key, True
    block.state.entries[slot].role, block.state.entries[slot].link = role, link
    tenant.numbers += role == FEATURE
    tenant.features += role != TOKEN and key != PRIOR
    return int(slot)


@inline
def add_key(arena: Arena, block: Block, key: int) -> int:
    """A key's slot, made if need be in room that was reserved. A token's group is made with it."""
    slot = slot_of(block, key)
    if slot:
        return slot
    name = arena.keys[key]
    if name.role != TOKEN:
        return _add(arena, block, key, block.tenant[0].numbers if name.role == FEATURE else 0)
    group = slot_of(block, name.group) or _add(arena, block, name.group, 0)
    block.slots[group].tokens += 1
    block.tenant[0].words += arena.keys[name.group].role != CATEGORY_GROUP
    return _add(arena, block, key, group)


@inline
def add_class(arena: Arena, block: Block, name: int) -> int:
    """A class's column, made if need be in room that was reserved."""
    column = column_of(block, name)
    if column != NO_CLASS:
        return column
    head, classes = block.state.head[0], arena.classes
    column, at = head.classes, head.classes
    head.classes, block.columns[column].name, classes[name].used = column + 1, name, True
    order = block.order
    while at and classes[block.columns[order[at - 1]].name].rank > classes[name].rank:
        order[at], at = order[at - 1], at - 1
    order[at] = column
    for slot in range(block.tenant[0].slots):
        block.state.entries[slot].pending = 2
    return int(column)


@loop
def reserve(arena: Arena, number: int, keys: Classes, classes: Classes) -> bool:
    """Make room in a tenant's block for these keys and classes. False if the arena lacks it."""
    block, tenant, usage = block_of(arena, number), arena.tenants[number], arena.usage[0]
    slots, numbers, width = max(tenant.slots, 2), tenant.numbers, arena.heads[number].classes
    last_group = NO_KEY
    for key in keys:
        name = arena.keys[key]
        if key > PRIOR and not slot_of(block, key):
            slots, numbers = slots + 1, numbers + (name.role == FEATURE)
            if name.role == TOKEN and name.group != last_group:
                slots, last_group = slots + (not slot_of(block, name.group)), name.group
    for class_ in classes:
        width += column_of(block, class_) == NO_CLASS
    if slots <= tenant.room and numbers <= tenant.number_room and width <= tenant.width:
        return True
    slots, numbers = _enough(tenant.room, slots), _enough(tenant.number_room, numbers)
    width, places = _enough(tenant.width, max(width, 1)), 4
    while 2 * places < 3 * slots:
        places *= 2
    size = _size(slots, numbers, width, places)
    if usage.end + size > len(arena.data):
        usage.wanted = size
        return False
    arena.data[usage.end : usage.end + size] = 0
    usage.live += size - (tenant.stop - tenant.start)
    tenant.start, tenant.stop, usage.end = usage.end, usage.end + size, usage.end + size
    tenant.room, tenant.number_room, tenant.width, tenant.places = slots, numbers, width, places
    new = block_of(arena, number)
    _copy(block, new)
    if not tenant.slots:
        tenant.slots = PRIOR_SLOT
        _add(arena, new, PRIOR, 0)
        new.state.entries[PRIOR_SLOT].known = True
    return True


@inline
def _enough(has: int, needs: int) -> int:
    return has if has >= needs else max(needs, has + has // 3)


@inline
def _copy(old: Block, new: Block) -> None:
    tenant, classes = new.tenant[0], new.state.head[0].classes
    for slot in range(PRIOR_SLOT, tenant.slots):
        new.state.entries[slot], new.slots[slot] = old.state.entries[slot], old.slots[slot]
        new.table[_place_of(new, old.slots[slot].key)] = slot
        for column in range(classes):
            new.state.weight[slot, column] = old.state.weight[slot, column]
    for link in range(tenant.numbers):
        new.ranges[link] = old.ranges[link]
        for column in range(classes):
            new.state.moments[link, column] = old.state.moments[link, column]
    for column in range(classes):
        new.columns[column], new.order[column] = old.columns[column], old.order[column]


@loop
def compact(arena: Arena, in_order: Indexes) -> None:
    """Close the gaps between the blocks, given the tenants in the order of their starts."""
    words, end = arena.data.view(np.int64), 0
    for number in in_order:
        tenant = arena.tenants[number]
        size = tenant.stop - tenant.start
        for at in range(size // 8):
            words[end // 8 + at] = words[tenant.start // 8 + at]
        tenant.start, tenant.stop, end = end, end + size, end + size
    arena.usage[0].end = end


@inline
def mark_all(block: Block) -> None:
    """Have the next snapshot hold all of a tenant."""
    for slot in range(PRIOR_SLOT, block.tenant[0].slots):
        block.slots[slot].changed = True
    for column in range(block.state.head[0].classes):
        block.columns[column].changed = True


@inline
def settle(block: Block, decay: float) -> None:
    """Fade every weight to the present, so that another half-life can take over."""
    for slot in range(PRIOR_SLOT, block.tenant[0].slots):
        fade(block.state, slot, block.state.head[0].clock)
    block.state.head[0].decay = decay
    mark_all(block)
