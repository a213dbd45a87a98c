"""The loop's arguments: the experts in one model's terms, and room to work."""

import zlib

import numpy as np

from stream_nb.model.adaptive import blend, conjunctions, gaussians
from stream_nb.model.adaptive.comoments import Comoments
from stream_nb.model.adaptive.conjunctions import Grid
from stream_nb.model.adaptive.experts import Experts, Workspace
from stream_nb.model.adaptive.layout import Layout
from stream_nb.model.adaptive.point import ABSENT, Fields, Point
from stream_nb.model.adaptive.shared import Shared
from stream_nb.model.adaptive.tracker import reading
from stream_nb.model.arrays import NO_CLASS, Codes, Floats
from stream_nb.model.evidence import TERMS
from stream_nb.model.state import UNKNOWN_SLOT
from stream_nb.model.statistics import Statistics

_NO_SUMS = Comoments.empty([], []).sums


class Binder:
    """Keeps what is costly to work out for as long as the layout and the model's shape hold."""

    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._hashes: Codes = np.empty(0, np.uint32)
        self._grid = Layout(), Grid.of(Layout())
        self._bound: tuple[object, Fields, Floats] | None = None

    def experts(self, shared: Shared, tracker: reading.Tracker, keeper: Shared | None) -> Experts:
        """The experts of a whole model. Co-moments go to the keeper, if anything is learned."""
        statistics, (_, layout, fitted) = self._statistics, shared.revision
        if layout != self._grid[0]:
            self._grid = layout, Grid.of(layout)
        shape = layout, len(statistics.keys), len(statistics.classes)
        if not self._bound or self._bound[0] != shape:
            self._bound = shape, self._fields(layout), class_codes(statistics.classes)
        if keeper:
            keeper.comoments = keeper.comoments.aligned(statistics.classes, layout.numbers)
        (_, fields, codes), sums = self._bound, keeper.comoments.sums if keeper else _NO_SUMS
        return Experts(
            shared.blend, codes, tracker, fields, sums, fitted, self._grid[1], shared.table
        )

    def _fields(self, layout: Layout) -> Fields:
        statistics, known = self._statistics, self._hashes
        self._hashes = hashes = np.append(known, _hashes(statistics.keys[len(known) :]))
        slots = statistics.find(layout.numbers + layout.categories)
        places = np.full(len(statistics.keys), ABSENT, np.int32)
        places[slots] = np.arange(len(slots))
        places[UNKNOWN_SLOT] = ABSENT
        own = {name: column for column, name in enumerate(layout.classes)}
        columns = np.array([own.get(name, NO_CLASS) for name in statistics.classes], np.int32)
        return Fields(places, hashes, np.array(layout.centres), np.array(layout.scales), columns)


def workspace(experts: Experts, cells: int) -> Workspace:
    """Room for an event of up to so many cells."""
    classes, (numbers, own) = len(experts.class_codes), experts.gaussians.slopes.shape
    return Workspace(
        blend.Workspace.of(classes),
        reading.Workspace.of(experts.tracker, cells),
        Point.of(numbers, len(experts.grid.multipliers)),
        gaussians.Workspace.of(experts.gaussians),
        conjunctions.Workspace.of(own),
        np.empty(numbers),
        np.empty(classes),
        np.empty(classes),
        np.empty(TERMS),
    )


def class_codes(classes: list[str]) -> Floats:
    """How a memo names each class: by a code that a float32 holds."""
    return (_hashes(classes) >> 8).astype(np.float64)


def _hashes(names: list[str]) -> Codes:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
