"""An event as a point: its value in each of the layout's fields."""

import math
from typing import NamedTuple, Self

import numpy as np

from stream_nb.model.arrays import Classes, Codes, Floats, Indexes, Singles
from stream_nb.model.batch import Cells
from stream_nb.model.compiled import inline
from stream_nb.model.state import FEATURE, TOKEN, State

FARTHEST = 1e4
ABSENT = -1


class Fields(NamedTuple):
    """A layout in a model's terms."""

    places: Classes  # by slot of a number or a group: its field's position, or ABSENT
    hashes: Codes  # by slot
    centres: Floats
    scales: Floats
    columns: Classes  # by the model's class: its position in the layout, or NO_CLASS


class Point(NamedTuple):
    """The numbers come first among the fields. A missing one is 0 in `scaled`."""

    cells: Indexes  # by field: a cell that gave it, or ABSENT
    values: Floats  # by number
    scaled: Singles  # by number
    tokens: Codes  # by field: the sum of its categories' hashes

    @classmethod
    def of(cls, numbers: int, size: int) -> Self:
        """Room for so many fields."""
        scaled, tokens = np.empty(numbers, np.float32), np.empty(size, np.uint32)
        return cls(np.empty(size, np.int64), np.empty(numbers), scaled, tokens)


@inline
def read(state: State, slots: Codes, cells: Cells, row: int, fields: Fields, point: Point) -> bool:
    """Fill in the point. False if the event has no field that varies."""
    for place in range(len(point.cells)):
        point.cells[place], point.tokens[place] = ABSENT, 0
    for place in range(len(point.scaled)):
        point.scaled[place] = 0
    found = False
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        slot, value = slots[cells.codes[cell]], cells.values[cell]
        entry = state.entries[slot]
        place = fields.places[entry.link if entry.role == TOKEN else slot]
        if place == ABSENT or math.isnan(value) or not entry.known:
            continue
        if entry.role == FEATURE:
            point.cells[place], found = cell, found or fields.scales[place] > 0
            scaled = (value - fields.centres[place]) * fields.scales[place]
            point.values[place], point.scaled[place] = value, min(max(scaled, -FARTHEST), FARTHEST)
        elif state.entries[entry.link].size > 1:
            point.cells[place], found = cell, True
            point.tokens[place] += fields.hashes[slot]
    return found
