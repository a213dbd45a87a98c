"""Reading events for several models, where the caller decides when each is learned."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from stream_nb.engine import Engine
from stream_nb.engine.hints import Hints
from stream_nb.features.reader import Reader
from stream_nb.model.arrays import Indexes
from stream_nb.model.batch import Batch
from stream_nb.table.events import Events
from stream_nb.table.rejection import Rejection


class Screened(NamedTuple):
    """Each model's reading of some events, the rows that all can use, and why others cannot."""

    batches: dict[str, Batch]
    rows: Indexes
    rejections: list[Rejection]


def screen(engine: Engine, events: Events) -> Screened:
    """Read events as each of the engine's models does."""
    read = cache(partial(Reader.read, table=events.table))
    readings = {name: read(view.reader) for name, view in engine.views.items()}
    faults = {row: fault for reading in readings.values() for row, fault in reading.faults.items()}
    faults |= events.faults
    rejected = [events.rejection(row, f.reason, str(f)) for row, f in sorted(faults.items())]
    return Screened(
        {name: reading.batch for name, reading in readings.items()},
        np.delete(np.arange(len(events)), list(faults)),
        events.rejections + rejected,
    )


def new_hints(engine: Engine) -> Hints:
    """A watcher for mistakes in what the champion reads."""
    return Hints(engine.views[engine.settings.champion].reader.rules)
