"""Keeping wild readings from the plain statistics, which one would spoil for good."""

import math

from stream_nb.model.adaptive.reading import is_number
from stream_nb.model.adaptive.ruler import is_far_out
from stream_nb.model.adaptive.tables import Tables
from stream_nb.model.adaptive.weights import flushed, rate_of
from stream_nb.model.arrays import Codes, Structured
from stream_nb.model.batch import Cells
from stream_nb.model.compiled import inline
from stream_nb.model.state import State

DEVIATIONS = 50.0
RATE = rate_of(64)
HABIT = 0.05
"""A class is believed once this share of its recent events have had wild readings."""


@inline
def screen(
    state: State,
    slots: Codes,
    cells: Cells,
    label: int,
    tables: Tables,
    class_: Structured,
    readings: Structured,
) -> None:
    """Make missing each number that is absurd both for the stream and for its class."""
    found = False
    for reading in readings:
        value = cells.values[reading.cell]
        if not (is_number(reading) and is_far_out(tables.rulers[reading.link], value)):
            continue
        slot = slots[cells.codes[reading.cell]]
        moment = state.moments[state.entries[slot].link, label]
        if state.weight[slot, label] == 0 or is_far_out(tables.rulers[reading.link], moment.mean):
            continue
        if abs(value - moment.mean) > DEVIATIONS * math.sqrt(moment.variance):
            found = True
            cells.values[reading.cell] = math.nan if class_.wildness < HABIT else value
    class_.wildness = flushed(class_.wildness + RATE * (found - class_.wildness))
