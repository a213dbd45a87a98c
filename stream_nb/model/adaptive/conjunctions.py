"""Two experts on what fields say only together.

A conjunction cuts some of the fields into bins, so that an event falls in one box of each. A hash
table keeps two things for each box and class: the class's share of the box's events, which one
expert averages, and a weight learned by AdaGrad, which the other adds up.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.adaptive.lanes import LANES, mix
from stream_nb.model.adaptive.layout import CONJUNCTIONS, DEPTHS, Layout
from stream_nb.model.adaptive.point import ABSENT, Point
from stream_nb.model.arrays import Codes, Flags, Floats, Singles, Structured
from stream_nb.model.compiled import inline, loop, prefetch

MOST_ROWS = 2**16
ROW = np.dtype(
    [
        ("weights", "<f4", LANES),
        ("shares", "<f4", LANES),
        ("tag", "<u4"),  # a hash of the box, whose top bits are the row's place
        ("salt", "<u4"),  # the layout's
        ("uses", "<f4"),
        ("squares", "<f4"),  # of its gradients
        ("version", "<i8"),  # how often the place was written: of two copies the later holds
    ]
)
"""Four classes of a box. More take several rows, so the table's size does not depend on them."""
STEPS = (0.11 * (DEPTHS / 6) ** 0.2).astype(np.float32)
MEMORY = 4096
"""In a box's own events."""


class Grid(NamedTuple):
    """The conjunctions' bins, by field and then conjunction. A category is in or out."""

    densities: Singles
    phases: Singles
    multipliers: Codes
    salt: int

    @classmethod
    def of(cls, layout: Layout) -> Self:
        """The layout's."""
        densities, phases = layout.grid()
        categories = slice(len(layout.numbers), None)
        densities[categories] = 2 * densities[categories] > phases[categories]
        multipliers = (phases[:, 0] * 2**32).astype(np.uint32) | np.uint32(1)
        return cls(densities.astype("f4"), phases.astype("f4"), multipliers, layout.salt)


class Table(NamedTuple):
    """The rows, of which there are a power of two, and which were written of late."""

    rows: Structured
    written: Flags

    @classmethod
    def empty(cls, size: int = 1024) -> Self:
        """No box has been seen."""
        return cls(np.zeros(size, ROW), np.zeros(size, np.bool_))


class Workspace(NamedTuple):
    """The event's box in each conjunction, and what they say of each of the layout's classes."""

    boxes: Codes
    tags: Codes
    weights: Singles
    shares: Singles
    errors: Singles
    truths: Singles

    @classmethod
    def of(cls, classes: int) -> Self:
        """Room for one event."""
        sums = np.zeros((4, -(-classes // LANES) * LANES), np.float32)
        return cls(*np.empty((2, CONJUNCTIONS), np.uint32), *sums)


@inline
def locate(grid: Grid, point: Point, boxes: Codes) -> None:
    """Hash the point's box in each conjunction. A field at 0 or missing adds nothing."""
    for each in range(len(boxes)):
        boxes[each] = np.uint32(grid.salt) + np.uint32(each) * np.uint32(0x9E3779B1)
    for at in range(len(point.scaled)):
        value, multiplier = point.scaled[at], grid.multipliers[at]
        for each in range(len(boxes) if value else 0):
            bin_ = np.int32(np.floor(value * grid.densities[at, each] + grid.phases[at, each]))
            boxes[each] += np.uint32(bin_) * multiplier
    for at in range(len(point.scaled), len(point.tokens)):
        token = point.tokens[at]
        for each in range(len(boxes)):
            boxes[each] += token if grid.densities[at, each] else np.uint32(0)


@inline
def _set_tags(room: Workspace, first: int) -> None:
    """The tags of the rows that hold the classes from `first` on."""
    for each in range(len(room.tags)):
        mixed = np.uint32(room.boxes[each] + np.uint32(first) * np.uint32(0x7FEB352D))
        room.tags[each] = np.uint32(mixed ^ (mixed >> np.uint32(15))) * np.uint32(0x85EBCA6B)


@inline
def _place(rows: Structured, tag: int) -> int:
    return (np.uint64(tag) * np.uint64(len(rows))) >> np.uint64(32)  # type: ignore[return-value]


@inline
def fetch_ahead(rows: Structured, room: Workspace) -> None:
    """Have the first classes' rows come from memory while other experts score the event."""
    _set_tags(room, 0)
    for tag in room.tags:
        address = rows.ctypes.data + _place(rows, tag) * np.uint64(rows.itemsize)
        prefetch(address)
        prefetch(address + np.uint64(rows.itemsize - 1))


@inline
def look_up(rows: Structured, room: Workspace) -> None:
    """Add up the boxes' weights and shares."""
    for first in range(0, len(room.weights), LANES):
        _set_tags(room, first)
        w0 = w1 = w2 = w3 = s0 = s1 = s2 = s3 = np.float32(0)  # Named, to stay in registers.
        for tag in room.tags:
            row = rows[_place(rows, tag)]
            w, s, hit = row.weights, row.shares, np.float32(row.tag == tag)
            w0, w1, w2, w3 = w0 + hit * w[0], w1 + hit * w[1], w2 + hit * w[2], w3 + hit * w[3]
            s0, s1, s2, s3 = s0 + hit * s[0], s1 + hit * s[1], s2 + hit * s[2], s3 + hit * s[3]
        for lane, (weight, share) in enumerate(((w0, s0), (w1, s1), (w2, s2), (w3, s3))):
            room.weights[first + lane], room.shares[first + lane] = weight, share


@inline
def learn(table: Table, room: Workspace, salt: int, label: int, heed: float, luck: float) -> None:
    """Count a label in the event's boxes, and step their weights by `room.errors`.

    A box takes the row of another by `luck`, which is from 0 to 1: seldom, if that is much used.
    """
    rows, one, count = table.rows, np.float32(1), np.float32(heed)
    for first in range(0, len(room.errors), LANES):
        e, lane = room.errors[first:], label - first
        for at in range(LANES):  # Not quite 0: processors are slow on shares near underflow.
            room.truths[at] = 1.0 if at == lane else 1e-20
        squares = e[0] * e[0] + e[1] * e[1] + e[2] * e[2] + e[3] * e[3]
        matters = 0 <= lane < LANES or squares > 0.01
        if not matters and len(room.errors) > 2 * LANES:
            continue
        _set_tags(room, first)
        for each, tag in enumerate(room.tags):
            place = _place(rows, tag)
            row = rows[place]
            if row.tag != tag:
                if not matters or (row.salt == salt and luck * min(row.uses * row.uses, 256) > 1):
                    continue
                row.tag, row.salt, row.uses, row.squares = tag, salt, 0, 0
                for at in range(LANES):
                    row.weights[at] = row.shares[at] = 0
            row.uses = uses = min(row.uses + count, np.float32(MEMORY))
            row.squares = total = row.squares * np.float32(1 - 1 / MEMORY) + squares
            step, rate = STEPS[each] / np.sqrt(one + total * np.float32(0.5)), count / (uses + one)
            mix(row.weights, one, e, step)
            mix(row.shares, one - rate, room.truths, rate)
            row.version += 1
            table.written[place] = True


@inline
def explain(
    rows: Structured,
    grid: Grid,
    point: Point,
    room: Workspace,
    column: int,
    factors: tuple[float, float],
    parts: Floats,
) -> None:
    """Share out each box's weight and share of a class, times their factors, among its fields."""
    _set_tags(room, column // LANES * LANES)
    for each, tag in enumerate(room.tags):
        row, lane, total = rows[_place(rows, tag)], column % LANES, 0.0
        for at, cell in enumerate(point.cells):
            total += _claim(grid, point, at, each) if cell != ABSENT else 0.0
        if row.tag == tag and total > 0:
            said = factors[0] * row.weights[lane] + factors[1] * row.shares[lane]
            for at, cell in enumerate(point.cells):
                if cell != ABSENT:
                    parts[cell] += said * _claim(grid, point, at, each) / total


@inline
def _claim(grid: Grid, point: Point, at: int, each: int) -> float:
    return float(math.tanh(grid.densities[at, each]))


@loop
def absorb(table: Table, rows: Structured) -> None:
    """Take each row that is later than the one in its place."""
    for at in range(len(rows)):
        place = _place(table.rows, rows[at].tag)
        if rows[at].version > table.rows[place].version:
            table.rows[place], table.written[place] = rows[at], True
