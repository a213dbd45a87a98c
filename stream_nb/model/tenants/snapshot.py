"""Tenants' statistics as plain data: all of them, or what changed. A stored format."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Classes, Floats, Indexes, Structured
from stream_nb.model.compiled import loop
from stream_nb.model.outliers import RANGE, Suspicion, are_possible
from stream_nb.model.snapshot import LARGEST, LATEST, are_keys, unpack
from stream_nb.model.state import FEATURE, PRIOR_SLOT
from stream_nb.model.tenants.arena import Arena, add_class, add_key, block_of, mark_all, reserve
from stream_nb.model.tenants.vocabulary import Vocabulary, used_names
from stream_nb.model.welford import mark_known

_COUNTS = ("columns", "changed", "slots", "numbers")
HEADING = np.dtype(
    [("learned", "<i8"), ("clock", "<i8"), ("decay", "<f8"), *((name, "<u4") for name in _COUNTS)]
)
"""How many classes a tenant has, and how many of its classes, slots and numbers are held."""
COLUMN = np.dtype([("name", "<i4"), ("lessons", "<i8"), ("changed", "?")])


class PoolSnapshot(msgspec.Struct, frozen=True):
    """The bytes of `Tables`, whose numbers are positions in these lists of names."""

    tenants: list[str]
    keys: list[str]
    classes: list[str]
    tables: list[bytes]
    suspicions: list[tuple[str, str, str, Suspicion]] = []


class Tables(NamedTuple):
    """Each tenant's rows in turn. A slot has a weight, and a number a mean and a variance, for
    each class that changed."""

    headings: Structured
    columns: Structured
    keys: Classes
    stamps: Indexes
    weights: Floats
    moments: Floats
    ranges: Structured


_TYPES: tuple[Any, ...] = HEADING, COLUMN, "<i4", "<i8", "<f8", "<f8", RANGE


def _sizes(headings: Structured) -> list[int]:
    columns, changed, slots, numbers = (headings[name].astype(np.int64) for name in _COUNTS)
    sizes = columns, slots, slots, slots * changed, 2 * numbers * changed, numbers
    return [len(headings), *(int(size.sum()) for size in sizes)]


def take(arena: Arena, tenants: Classes, whole: bool) -> Tables:
    """What is marked as changed in these tenants, or all of them. The marks are cleared."""
    headings = np.zeros(len(tenants), HEADING)
    _count(arena, tenants, whole, headings)
    tables = Tables._make([headings, *map(np.empty, _sizes(headings)[1:], _TYPES[1:])])
    _take(arena, tenants, tables)
    return tables


def encode(tables: Tables, tenants: Classes, vocabulary: Vocabulary) -> PoolSnapshot:
    """Tables with the names that they use, and no others."""
    keys, tables.keys[:] = used_names(vocabulary.keys.texts, tables.keys)
    classes, tables.columns["name"] = used_names(vocabulary.classes.texts, tables.columns["name"])
    names = vocabulary.tenants.name(tenants)
    return PoolSnapshot(names, keys, classes, [table.tobytes() for table in tables])


def parse(stored: PoolSnapshot) -> Tables:
    """A snapshot's tables, checked, since the kernels trust every number."""
    if len(stored.tables) != len(_TYPES):
        raise DamagedError("its tenants' tables are incomplete")
    sizes = _sizes(unpack(stored.tables[0], HEADING, len(stored.tenants)))
    tables = Tables._make(map(unpack, stored.tables, _TYPES, sizes))
    headings, columns, keys, stamps, weights, moments, ranges = tables
    is_named = (keys.view(np.uint32) < len(stored.keys)).all() and are_keys(stored.keys)
    if not (is_named and (columns["name"].astype(np.uint32) < len(stored.classes)).all()):
        raise DamagedError("its tenants' names are malformed")

    def by_tenant(flags: Any, size: str) -> Any:
        totals = np.concatenate([[0], flags.cumsum()])
        return np.diff(totals[headings[size].cumsum(dtype=np.int64)], prepend=0)

    is_number = np.array([key[0] == "g" for key in stored.keys], np.bool_).take(keys)
    counters = np.concatenate([headings["learned"], headings["clock"], columns["lessons"]])
    checks = (
        by_tenant(is_number, "slots") == headings["numbers"],
        by_tenant(columns["changed"].view(np.uint8) > 0, "columns") == headings["changed"],
        (counters >= 0) & (counters < LATEST),
        (stamps >= 0) & (stamps <= headings["clock"].repeat(headings["slots"])),
        headings["decay"] >= 0,
        (weights >= 0) & (weights <= LARGEST),
        (np.abs(moments) <= LARGEST).all() and (moments[1::2] >= 0).all(),
        are_possible(ranges, (each[3] for each in stored.suspicions)),
    )
    if not all(map(np.all, checks)):
        raise DamagedError("one of its tenants' tables holds an impossible number")
    return tables


@loop
def _count(arena: Arena, tenants: Classes, whole: bool, headings: Structured) -> None:
    for at, number in enumerate(tenants):
        block, heading, head = block_of(arena, number), headings[at], arena.heads[number]
        if whole:
            mark_all(block)
        heading.learned, heading.clock, heading.decay = head.learned, head.clock, head.decay
        heading.columns = head.classes
        for column in range(head.classes):
            heading.changed += block.columns[column].changed
        for slot in range(PRIOR_SLOT, block.tenant[0].slots):
            entry, mark = block.state.entries[slot], block.slots[slot]
            mark.changed &= entry.known
            heading.slots += mark.changed
            heading.numbers += mark.changed and entry.role == FEATURE


@loop
def _take(arena: Arena, tenants: Classes, out: Tables) -> None:
    columns = slots = weights = moments = numbers = 0
    for number in tenants:
        block = block_of(arena, number)
        state, classes = block.state, block.state.head[0].classes
        for slot in range(PRIOR_SLOT, block.tenant[0].slots):
            entry, mark = state.entries[slot], block.slots[slot]
            if not mark.changed:
                continue
            out.keys[slots], out.stamps[slots], mark.changed = mark.key, entry.stamp, False
            slots += 1
            for column in range(classes):
                if block.columns[column].changed:
                    out.weights[weights], weights = state.weight[slot, column], weights + 1
                    if entry.role == FEATURE:
                        moment = state.moments[entry.link, column]
                        out.moments[moments], out.moments[moments + 1] = (
                            moment.mean,
                            moment.variance,
                        )
                        moments += 2
            if entry.role == FEATURE:
                out.ranges[numbers], numbers = block.ranges[entry.link], numbers + 1
        for column in block.columns[:classes]:
            stored, columns = out.columns[columns], columns + 1
            stored.name, stored.lessons, stored.changed = (
                column.name,
                column.lessons,
                column.changed,
            )
            column.changed = False


@loop
def store(
    arena: Arena, tenants: Classes, tables: Tables, names: Classes, cursors: Indexes, first: int
) -> int:
    """Overwrite what the tables hold, from the `first` tenant until the arena is full.

    `names` has each column's class, and becomes its column. Returns the next tenant.
    """
    for at in range(first, len(tenants)):
        columns, slots, weights, moments, numbers = cursors
        number, heading = tenants[at], tables.headings[at]
        keys, own = tables.keys[slots : slots + heading.slots], names[columns:][: heading.columns]
        if not reserve(arena, number, keys, own):
            return at
        block = block_of(arena, number)
        state, head = block.state, block.state.head[0]
        head.learned, head.clock, head.decay = heading.learned, heading.clock, heading.decay
        for each in range(len(own)):
            own[each] = add_class(arena, block, own[each])
            block.columns[own[each]].lessons = tables.columns[columns + each].lessons
        for place, key in enumerate(keys):
            slot = add_key(arena, block, key)
            entry = state.entries[slot]
            mark_known(state, entry)
            entry.stamp, entry.pending = tables.stamps[slots + place], 2
            for each, column in enumerate(own):
                if tables.columns[columns + each].changed:
                    state.weight[slot, column], weights = tables.weights[weights], weights + 1
                    if entry.role == FEATURE:
                        moment = state.moments[entry.link, column]
                        moment.mean, moment.variance = tables.moments[moments : moments + 2]
                        moments += 2
            if entry.role == FEATURE:
                block.ranges[entry.link], numbers = tables.ranges[numbers], numbers + 1
        cursors[0], cursors[1] = columns + len(own), slots + len(keys)
        cursors[2], cursors[3], cursors[4] = weights, moments, numbers
    return len(tenants)
