"""What the engine is told about records, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_nb.engine.tickets import Ticket
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.model.arrays import Classes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.explanation import Explanation
from stream_nb.table.events import Events
from stream_nb.table.rejection import Rejection


class Source(NamedTuple):
    """Where records came from. Both sequences have one item for each record.

    Times are in milliseconds, and the caller caps them at its clock. Without them, no time passes.
    """

    topic: str = ""
    partition: int = 0
    offsets: Sequence[int] | Indexes | None = None
    times: Sequence[int] | Indexes | None = None


@dataclass
class Outcome:
    """The champion's predictions, one for each of the events' `rows`, and all else that happened.

    A prediction knew only the first `known` of `classes`. It is NO_CLASS if it knew none or
    abstained. `delays` are the milliseconds between each joined event and its label.
    """

    model: str
    events: Events
    batch: Batch
    """The features of all the events, as the champion read them."""
    classes: list[str]
    rows: Indexes
    probabilities: Floats
    predicted: Classes
    known: Classes
    learned: Indexes
    explanations: list[Explanation | None] | None = None
    scored: dict[str, Scored] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    forward: list[Ticket] = field(default_factory=list)
    delays: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    hints: list[str] = field(default_factory=list)

    @property
    def records(self) -> Indexes:
        """The record that each prediction answers."""
        return self.events.records[self.rows]
