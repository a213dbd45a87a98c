"""What is kept of a transaction's work until it has committed and been counted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_nb.evaluation.scoreboard import Scored
from stream_nb.model.arrays import Classes, Floats, Indexes
from stream_nb.model.batch import Batch


class Work(NamedTuple):
    """The arrays of an Outcome, without its events, which are too large to keep."""

    shard: str
    batch: Batch
    rows: Indexes
    classes: Sequence[str]
    predicted: Classes
    confidence: Floats
    scored: dict[str, Scored]
    delays: Indexes
    times: Indexes | None


@dataclass
class Transaction:
    """A transaction's batches, and once it has committed, when and how quickly."""

    batches: list[Work] = field(default_factory=list)
    at: float = 0.0
    seconds: float = 0.0
