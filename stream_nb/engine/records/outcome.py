"""What the engine is told about records, and what it hands back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.models.published import widen
from stream_nb.evaluation.scoreboard import Scored
from stream_nb.formats.output.answers import Predicted
from stream_nb.model.arrays import NO_CLASS, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.table.events import Events
from stream_nb.table.rejection import Rejection

UNLEARNED = WILD, UNPLACED, UNCLASSED = "wild_readings", "readings_over_limit", "labels_over_limit"


class Source(NamedTuple):
    """Where records came from. Each sequence has one item for each record.

    Times are in milliseconds, and none counts as later than `now`. Without any, no time passes.
    """

    topic: str = ""
    partition: int = 0
    offsets: Sequence[int] | Indexes | None = None
    times: Sequence[int] | Indexes | None = None
    now: int | None = None
    partitions: Indexes | None = None
    """For records of several partitions."""


def per_row(per_record: Sequence[int] | Indexes | None, events: Events, absent: int = 0) -> Indexes:
    """Each row's share of a value that records may have."""
    if per_record is None:
        return np.full(len(events), absent)
    return np.asarray(per_record, np.int64)[events.records]


@dataclass
class Outcome(Predicted):
    """The champion's predictions, and all else that happened.

    `delays` are the milliseconds between each joined event and its label.
    """

    batch: Batch
    """The features of all the events, as the champion read them."""
    scored: dict[str, Scored] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    forward: Arrivals | None = None
    """What has to be brought to the join of another shard."""
    delays: Indexes = field(default_factory=lambda: np.empty(0, np.int64))
    hints: list[str] = field(default_factory=list)
    overflow: Counter[str] = field(default_factory=Counter)
    """By group, the categories and words that were past a limit."""
    unlearned: Counter[tuple[str, str]] = field(default_factory=Counter)
    """What was left out of a lesson: the name of its count, and the field or the class."""
    conflict: str | None = None
    """A field by which a labelled record differed from the event that waits under its id."""
    unfinished: bool = False
    """Whether more waits are over than one call ends."""

    @property
    def confidence(self) -> Floats:
        """The probability of each prediction that names a class."""
        rows = np.flatnonzero(self.predicted != NO_CLASS)
        columns = self.predicted[rows]
        if self.names is not None:
            columns = (self.names[rows] == columns[:, None]).argmax(axis=1).astype(np.int32)
        return self.probabilities[rows, columns]

    @property
    def records(self) -> Indexes:
        """The record that each prediction answers."""
        return self.events.records[self.rows]


def chain(parts: Sequence[Outcome]) -> Outcome:
    """Consecutive outcomes for one batch as one."""
    last = parts[-1]
    if len(parts) == 1:
        return last
    arrays = ("rows", "predicted", "known", "learned", "delays")
    joined: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in arrays}
    whole = replace(last, **joined)
    width = max(part.probabilities.shape[1] for part in parts)
    whole.probabilities = np.concatenate([widen(part.probabilities, width) for part in parts])
    if last.names is not None:
        whole.classes, moved = [], []
        for part in parts:
            named = np.column_stack(
                [part.predicted, widen(np.asarray(part.names), width, NO_CLASS)]
            )
            moved.append(np.where(named == NO_CLASS, named, named + len(whole.classes)))
            whole.classes += part.classes
        whole.predicted, whole.names = (both := np.concatenate(moved))[:, 0].copy(), both[:, 1:]
    whole.explanations = [why for part in parts for why in part.explanations or ()] or None
    whole.scored = {name: _chain_scored([p.scored[name] for p in parts]) for name in last.scored}
    whole.rejections = [rejection for part in parts for rejection in part.rejections]
    whole.overflow = sum((part.overflow for part in parts), Counter[str]())
    whole.unlearned = sum((part.unlearned for part in parts), Counter[tuple[str, str]]())
    forwarded = [part.forward for part in parts if part.forward]
    whole.forward = Arrivals.chain(forwarded) if forwarded else None
    return whole


def _chain_scored(parts: Sequence[Scored]) -> Scored:
    classes = list(dict.fromkeys(name for part in parts for name in part.classes))
    columns = {name: column for column, name in enumerate(classes)}
    moved = []
    for part in parts:
        places = np.array([*map(columns.__getitem__, part.classes), NO_CLASS], np.int32)
        probabilities = np.zeros((len(part.truth), len(classes)))
        probabilities[:, places[:-1]] = part.probabilities
        named = places[part.truth], places[part.predicted]
        own = (part.times,) if part.tenants is None else (part.times, part.tenants)
        moved.append((*named, probabilities, part.learned, places[part.guesses], *own))
    return Scored(classes, *map(np.concatenate, zip(*moved, strict=True)))
