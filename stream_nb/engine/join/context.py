"""What the join's kernel is given, what it hands back, and the functions that write its effects.

The kernel names an event or a label by a *reference*: its place among the arrivals, or the
complement (~) of its position if it was already in the queue.
"""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.engine.join.arrivals import Columns
from stream_nb.engine.join.hashes import Digests
from stream_nb.engine.join.queue import DEPTH, SETTLED, WAITING, Queue, append, entry_at
from stream_nb.model.arrays import Classes, Flags, Indexes, Structured
from stream_nb.model.compiled import inline

PREDICTED = -2
"""As a label: whatever was predicted for the event."""
NOBODY = -(2**63)
"""As a reference: none."""
ENDS_A_RECORD = 16
"""The most waits that end before one record, so that a batch's work is bounded."""
MOST_EFFECTS = 2 * ENDS_A_RECORD + DEPTH + 5
"""More entries, or effects of any one kind, than one record can bring about."""

# Why a label is turned away; or that its copy goes on to another shard, or has been taken here.
DUPLICATE, AMBIGUOUS, AMBIGUOUS_TENANT, EXPIRED, EVICTED, ELSEWHERE, TAKEN = range(7)

COUNTS = ("expired", "evicted", "replaced", "overruled", "repeated", "deleted", "conflicting")
_SIZES = ("steps", "refusals", "changes", "delays")
TOTALS = np.dtype([(name, "i8") for name in (*COUNTS, *_SIZES, "next", "ends", "conflict")])


class Parameters(NamedTuple):
    """The settings, and what holds for one call. Times are in milliseconds."""

    wait: int
    default: int  # a class, PREDICTED or NO_CLASS
    last_wins: bool
    updates: bool
    per_tenant: bool  # whether ids are
    relays: bool  # whether a label's event may be waiting on another shard
    events: int  # arrivals with a row below this are yet to be predicted
    first: int  # the first position that this call fills
    until: int  # no wait is ended by a later time
    fallback: int  # the time of records that have none, while none has had one
    evicted: int  # positions below this have no room


class Effects(NamedTuple):
    """What the kernel hands back. `totals` says how much of each array is filled."""

    totals: Structured
    # The steps: predict an event, learn it, or both.
    subjects: Indexes
    predicts: Flags
    labels: Classes
    times: Indexes
    causes: Indexes  # the label's record, or NOBODY for a default
    refusals: Indexes  # a label's reference, why, and its class
    sources: Indexes  # the reference of each new entry
    changes: Indexes  # positions of earlier entries that have changed
    delays: Indexes  # from each joined event to its label

    @classmethod
    def empty(cls, most: int) -> Self:
        """Room for so many of each."""
        subjects, times, causes, sources, changes, delays = (
            np.empty(most, np.int64) for _ in range(6)
        )
        predicts, labels = np.empty(most, np.bool_), np.empty(most, np.int32)
        totals, refusals = np.zeros(1, TOTALS), np.empty((most, 3), np.int64)
        return cls(
            totals, subjects, predicts, labels, times, causes, refusals, sources, changes, delays
        )

    def doubled(self) -> Self:
        """The same, with twice the room."""
        return type(self)._make([self.totals, *(np.concatenate([each, each]) for each in self[1:])])


class Features(NamedTuple):
    """Digests of the arrivals' rows, followed by those of the entries at `positions`."""

    digests: Digests
    positions: Indexes


class Context(NamedTuple):
    """All that the kernel is given."""

    queue: Queue
    params: Parameters
    arrivals: Columns
    features: Features
    out: Effects
    found: Indexes  # room for the positions of one id's entries, and as many tenants


@inline
def reference_of(join: Context, position: int) -> int:
    """The reference to the entry at a position."""
    first = join.params.first
    return int(join.out.sources[position - first]) if position >= first else ~position


@inline
def add_entry(join: Context, at: int, since: int, label: int, state: int) -> int:
    """Put an arrival in the queue, and return its position."""
    key, fingerprint = join.arrivals.keys[at], join.arrivals.fingerprints[at]
    position = append(join.queue, key, since, fingerprint, label, state)
    join.out.sources[position - join.params.first] = at
    return position


@inline
def remember(join: Context, event: Structured, since: int, label: int) -> None:
    """Note in the queue that an event has had its label."""
    position = append(join.queue, event.key, since, event.fingerprint, label, SETTLED)
    join.out.sources[position - join.params.first] = NOBODY


@inline
def set_state(join: Context, position: int, state: int) -> None:
    """Change an entry, and have the change stored."""
    entry, total = entry_at(join.queue, position), join.out.totals[0]
    join.queue.header[0].waiting -= state < WAITING <= entry.state
    entry.state = state
    if position < join.params.first:
        join.out.changes[total.changes] = position
        total.changes += 1


@inline
def add_step(
    join: Context, subject: int, predicts: bool, label: int, time: int, cause: int
) -> None:
    """Have the models predict an event, learn it, or both."""
    out, at = join.out, join.out.totals[0].steps
    out.subjects[at], out.predicts[at], out.labels[at] = subject, predicts, label
    out.times[at], out.causes[at] = time, cause
    out.totals[0].steps += 1


@inline
def refuse(join: Context, reference: int, why: int, label: int) -> None:
    """Turn a label away."""
    refusal = join.out.refusals[join.out.totals[0].refusals]
    refusal[0], refusal[1], refusal[2] = reference, why, label
    join.out.totals[0].refusals += 1
