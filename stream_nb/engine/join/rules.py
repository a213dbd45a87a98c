"""The join's rules: what each record does, and what happens when a wait ends.

docs/late-labels.md has them in words, and tests/engine/naive.py in plain Python.

The kernel names an event or a label by a *reference*: its place among the arrivals, or the
complement (~) of its position if it was already in the queue.
"""

from typing import NamedTuple, Self

import numpy as np

from stream_nb.engine.clock import FOREVER, last_time, tick
from stream_nb.engine.join.arrivals import (
    ANONYMOUS,
    DELETE,
    EVENT,
    FINAL_LABEL,
    LABEL,
    LABELLED,
    RECEIPT,
    TIMED_LABEL,
    Columns,
)
from stream_nb.engine.join.hashes import Digests, first_conflict
from stream_nb.engine.join.queue import (
    EARLY,
    GONE,
    HELD,
    IN_DOUBT,
    LARGEST_BALANCE,
    NOWHERE,
    SETTLED,
    WAITING,
    Queue,
    append,
    entry_at,
    has_room,
    newest,
    previous,
    waits_since,
)
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Indexes, Structured
from stream_nb.model.compiled import inline, kernel, loop
from stream_nb.table.times import NO_TIME

PREDICTED = -2
"""As a label: whatever was predicted for the event."""
NOBODY = -(2**63)
"""As a reference: none."""
DEPTH = 32
"""How many of an id's latest entries a record is compared with."""
ENDS_A_RECORD = 16
"""The most waits that end before one record, so that a batch's work is bounded."""
MOST_EFFECTS = 2 * ENDS_A_RECORD + DEPTH + 4
"""More entries, or effects of any one kind, than one record can bring about."""

# Why a label is turned away; or that its copy goes on to another shard, or has been taken here.
DUPLICATE, AMBIGUOUS, EXPIRED, EVICTED, ELSEWHERE, TAKEN = range(6)
# Why the kernel returns.
DONE, NEEDS_ROOM, NEEDS_PREDICTION = range(3)

COUNTS = ("expired", "evicted", "replaced", "overruled", "repeated", "deleted", "conflicting")
_SIZES = ("steps", "refusals", "changes", "delays")
TOTALS = np.dtype([(name, "i8") for name in (*COUNTS, *_SIZES, "next", "ends", "conflict")])


class Rules(NamedTuple):
    """The settings, and what holds for one call. Times are in milliseconds."""

    wait: int
    default: int  # a class, PREDICTED or NO_CLASS
    last_wins: bool
    updates: bool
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
    rules: Rules
    arrivals: Columns
    features: Features
    out: Effects


class Found(NamedTuple):
    """What the queue holds of an arrival's id."""

    events: int  # that wait
    candidates: int  # those of them that a label could be for
    event: int  # the position of one such, or NOWHERE; as are the next two
    early: int
    settled: int
    is_retry: bool


@loop
def take_records(join: Context) -> int:
    """Take the arrivals from `totals.next` on. Call it again after providing what it needs."""
    queue, rules, arrivals, total = join.queue, join.rules, join.arrivals, join.out.totals[0]
    clock = queue.clock[0]
    while total.next < len(arrivals.kinds):
        used = max(total.steps, total.refusals, total.changes, queue.header[0].tail - rules.first)
        if used + MOST_EFFECTS > len(join.out.subjects) or not has_room(queue, MOST_EFFECTS):
            return NEEDS_ROOM
        at = total.next
        if not total.ends:  # Otherwise this record was begun by the call before.
            tick(clock, arrivals.times[at], rules.wait)
            total.ends = ENDS_A_RECORD + 1
        now = min(clock.now, rules.until)
        while total.ends > 1:
            status = _end_next_wait(join, now)
            if status == NEEDS_PREDICTION:
                return NEEDS_PREDICTION
            total.ends = total.ends - 1 if status == DONE else 1
        time = arrivals.times[at] if arrivals.times[at] != NO_TIME else last_time(clock)
        _take(join, at, max(now, rules.fallback if time == NO_TIME else time))
        total.next, total.ends = at + 1, 0
    return DONE


@loop
def end_waits(join: Context, now: int, most: int) -> bool:
    """End up to `most` of the waits that are over by `now`. True if no more are."""
    while most and _end_next_wait(join, now) >= 0:
        most -= 1
    return most > 0


@kernel
def to_compare(queue: Queue, arrivals: Columns) -> Indexes:
    """The waiting events whose features must be compared with a labelled arrival's."""
    found = [NOWHERE]
    for at in range(len(arrivals.kinds)):
        position = newest(queue, arrivals.keys[at]) if arrivals.kinds[at] == LABELLED else NOWHERE
        for _ in range(DEPTH):
            if position == NOWHERE:
                break
            entry = entry_at(queue, position)
            if _is_open(entry) and entry.fingerprint != arrivals.fingerprints[at]:
                found.append(position)
            position = previous(queue, position)
    positions = np.empty(len(found) - 1, np.int64)
    for at in range(len(positions)):
        positions[at] = found[at + 1]
    return positions


@inline
def _take(join: Context, at: int, now: int) -> None:
    kind, label = join.arrivals.kinds[at], join.arrivals.labels[at]
    if kind == EVENT or (kind in (ANONYMOUS, LABELLED) and label == join.rules.default >= 0):
        header = join.queue.header[0]
        balance = header.balance + (-1 if kind == EVENT else 1)
        header.balance = min(max(balance, -LARGEST_BALANCE), LARGEST_BALANCE)
    if kind == ANONYMOUS:
        _step(join, at, _is_new(join, at), label, now, at)
    elif kind in (SETTLED, HELD):
        _add(join, at, now, label, kind)
    else:
        found = _look_up(join, at)
        known = found.settled != NOWHERE and join.rules.updates
        if kind == DELETE:
            _delete(join, at)
        elif kind == RECEIPT:
            if found.early != NOWHERE:
                _change(join, found.early, GONE)
        elif kind in (EVENT, WAITING, IN_DOUBT):
            _event(join, at, now, found)
        elif kind != LABELLED or found.candidates or known:
            _label(join, at, now, found)
        elif join.rules.updates:
            _event(join, at, now, found)
        else:
            _labelled_event(join, at, now, found)


@inline
def _look_up(join: Context, at: int) -> Found:
    queue, kind, fingerprint = join.queue, join.arrivals.kinds[at], join.arrivals.fingerprints[at]
    events = candidates = 0
    event = early = settled = NOWHERE
    is_retry, position = False, newest(queue, join.arrivals.keys[at])
    for _ in range(DEPTH):
        if position == NOWHERE:
            break
        entry = entry_at(queue, position)
        if entry.state == EARLY:
            early = position
        elif entry.state == SETTLED:
            settled, is_retry = position, is_retry or entry.fingerprint == fingerprint
        elif _is_open(entry):
            same = entry.fingerprint == fingerprint
            events, is_retry = events + 1, is_retry or same
            if kind == TIMED_LABEL:
                fits = join.arrivals.times[at] < entry.since + join.rules.wait
            else:
                fits = kind != LABELLED or join.rules.updates or same or _agrees(join, at, position)
            if fits:
                candidates, event = candidates + 1, position
        position = previous(queue, position)
    return Found(events, candidates, event, early, settled, is_retry)


@inline
def _event(join: Context, at: int, now: int, found: Found) -> None:
    """An event that has to wait: it lacks a label, or a later one may overrule its own."""
    rules, total, label = join.rules, join.out.totals[0], join.arrivals.labels[at]
    final = label != NO_CLASS and not rules.last_wins and found.early == NOWHERE
    if final and not _is_early_exception(join, label):
        _step(join, at, _is_new(join, at), label, now, at)
        _add(join, at, now, label, SETTLED)
        return
    if _is_new(join, at):
        _step(join, at, True, NO_CLASS, now, NOBODY)
    if found.is_retry or (rules.updates and found.settled != NOWHERE):
        total.repeated += 1
        return
    if rules.updates and found.event != NOWHERE:
        total.replaced += 1
        label = entry_at(join.queue, found.event).label if label == NO_CLASS else label
        _change(join, found.event, GONE)
    position = _add(
        join, at, now, label, IN_DOUBT if join.arrivals.kinds[at] == IN_DOUBT else WAITING
    )
    if found.early != NOWHERE:
        early = entry_at(join.queue, found.early)
        if early.since >= now + rules.wait and not _is_new(join, at):
            return  # It was forwarded sooner than the event, but is too late by its time.
        _give_label(join, position, early.label, _reference(join, found.early), now)
        _change(join, found.early, GONE)
    elif final:
        _change(join, position, HELD)
        _add(join, at, now, label, SETTLED)


@inline
def _labelled_event(join: Context, at: int, now: int, found: Found) -> None:
    """An event with its own label. Any older one with its id can't be taken for unlabelled now."""
    label = join.arrivals.labels[at]
    if found.events:
        join.out.totals[0].conflicting += 1
        _cast_doubt(join, at)
    if not _is_early_exception(join, label):
        _step(join, at, _is_new(join, at), label, now, at)
        return
    if _is_new(join, at):
        _step(join, at, True, NO_CLASS, now, NOBODY)
    _add(join, at, now, label, HELD)


@inline
def _label(join: Context, at: int, now: int, found: Found) -> None:
    """A late label, which may have come before its event."""
    queue, rules, total = join.queue, join.rules, join.out.totals[0]
    kind, label = join.arrivals.kinds[at], join.arrivals.labels[at]
    earlier = found.settled if found.early == NOWHERE else found.early
    is_copy = kind == LABEL and rules.relays and not _is_new(join, at)
    if kind == LABEL and rules.relays and not found.events and earlier == NOWHERE:
        _refuse(join, at, ELSEWHERE, label)
    elif is_copy:
        _refuse(join, at, TAKEN, label)
    if found.candidates > 1:
        _cast_doubt(join, at)
        _refuse(join, at, AMBIGUOUS, label)
    elif found.candidates:
        _give_label(join, found.event, label, at, now)
    elif found.events or kind == FINAL_LABEL:
        _refuse(join, at, EXPIRED, label)
    elif earlier == NOWHERE:
        if not is_copy:
            _add(join, at, now, label, EARLY)
    elif rules.updates and entry_at(queue, earlier).label == label:
        total.repeated += 1
    elif rules.last_wins and found.early != NOWHERE:
        total.overruled += 1
        _change(join, found.early, GONE)
        _add(join, at, now, label, EARLY)
    else:
        _refuse(join, at, DUPLICATE, label)


@inline
def _give_label(join: Context, position: int, label: int, cause: int, now: int) -> None:
    """Where silence means a class, labels come before it, so they too are learned at the end."""
    out, rules, entry = join.out, join.rules, entry_at(join.queue, position)
    total, final = out.totals[0], cause >= 0 and join.arrivals.kinds[cause] == FINAL_LABEL
    if entry.label == NO_CLASS:
        out.delays[total.delays] = max(now - entry.since, 0)
        total.delays += 1
    elif entry.label == label:
        total.repeated += 1
    else:
        total.overruled += 1
    entry.label = label
    if rules.last_wins and not final:
        _change(join, position, entry.state)
        return
    if rules.default < 0:
        _step(join, _reference(join, position), False, label, entry.since, cause)
    _change(join, position, GONE if rules.default < 0 else HELD)
    if not final:
        _remember(join, entry, now, label)


@inline
def _delete(join: Context, at: int) -> None:
    position = newest(join.queue, join.arrivals.keys[at])
    for _ in range(DEPTH):
        if position == NOWHERE:
            break
        entry = entry_at(join.queue, position)
        if _is_open(entry) and entry.label == NO_CLASS:
            join.out.totals[0].deleted += 1
            _change(join, position, GONE)
        position = previous(join.queue, position)


@inline
def _end_next_wait(join: Context, now: int) -> int:
    """End the oldest wait, and say DONE. If it is not over, return -1."""
    queue, rules, total = join.queue, join.rules, join.out.totals[0]
    header = queue.header[0]
    while header.head < header.tail and entry_at(queue, header.head).state == GONE:
        header.head += 1
    if header.head == header.tail:
        return -1
    position = header.head
    entry, reference = entry_at(queue, position), _reference(join, position)
    evicted, label = position < rules.evicted, entry.label
    if not evicted and now < entry.since + rules.wait:
        return _step_aside(join, now)
    if entry.state == EARLY:
        _refuse(join, reference, EVICTED if evicted else EXPIRED, label)
    elif entry.state != SETTLED:
        if evicted and rules.default != NO_CLASS:  # The labelled are no fair sample by themselves.
            if label != NO_CLASS:
                _refuse(join, reference, EVICTED, label)
            label = NO_CLASS
        elif label == NO_CLASS and entry.state == WAITING:
            label = rules.default
        if label == PREDICTED and reference >= 0 and _is_new(join, reference):
            return NEEDS_PREDICTION
        total.evicted += evicted
        total.expired += not evicted and entry.state != HELD
        if label != NO_CLASS:
            cause = NOBODY if entry.label == NO_CLASS else reference
            _step(join, reference, False, label, entry.since, cause)
            if rules.updates and entry.state != HELD and now < FOREVER:
                _remember(join, entry, entry.since + rules.wait, entry.label)
    _change(join, position, GONE)
    header.head += 1
    return DONE


@inline
def _step_aside(join: Context, now: int) -> int:
    """Send the oldest entry to the back if its time, being too late, holds up those behind it."""
    queue, header, wait = join.queue, join.queue.header[0], join.rules.wait
    if now == NO_TIME or not waits_since(queue, now - wait - wait // 16):
        return -1
    entry, reference = entry_at(queue, header.head), _reference(join, header.head)
    since = max(entry.since, now)  # Or it would soon be overdue itself, behind all the others.
    position = append(queue, entry.key, since, entry.fingerprint, entry.label, entry.state)
    join.out.sources[position - join.rules.first] = reference
    _change(join, header.head, GONE)
    return DONE


@inline
def _is_open(entry: Structured) -> bool:
    """Whether it is an event that can still be given a label."""
    return bool(entry.state == WAITING or entry.state == IN_DOUBT)


@inline
def _is_new(join: Context, at: int) -> bool:
    """Whether an arrival is an event that has yet to be predicted."""
    return bool(0 <= join.arrivals.rows[at] < join.rules.events)


@inline
def _is_early_exception(join: Context, label: int) -> bool:
    """Whether exceptions bring their labels, while most other events wait for the default."""
    header, default = join.queue.header[0], join.rules.default
    return bool(0 <= default != label and header.waiting and header.balance < 0)


@inline
def _agrees(join: Context, at: int, position: int) -> bool:
    """Whether an arrival gives none of a waiting event's features another value."""
    digests, positions = join.features
    reference = _reference(join, position)
    if reference >= 0:
        row = join.arrivals.rows[reference]
    else:
        low, high = 0, len(positions) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if positions[middle] < ~reference else (low, middle)
        if not len(positions) or positions[low] != ~reference:
            return False
        row = len(digests.fingerprints) - len(positions) + low
    field = first_conflict(digests, join.arrivals.rows[at], row)
    if field >= 0:
        join.out.totals[0].conflict = field
    return field < 0


@inline
def _cast_doubt(join: Context, at: int) -> None:
    position = newest(join.queue, join.arrivals.keys[at])
    for _ in range(DEPTH):
        if position == NOWHERE:
            break
        if entry_at(join.queue, position).state == WAITING:
            _change(join, position, IN_DOUBT)
        position = previous(join.queue, position)


@inline
def _reference(join: Context, position: int) -> int:
    first = join.rules.first
    return int(join.out.sources[position - first]) if position >= first else ~position


@inline
def _add(join: Context, at: int, since: int, label: int, state: int) -> int:
    key, fingerprint = join.arrivals.keys[at], join.arrivals.fingerprints[at]
    position = append(join.queue, key, since, fingerprint, label, state)
    join.out.sources[position - join.rules.first] = at
    return position


@inline
def _remember(join: Context, event: Structured, since: int, label: int) -> None:
    position = append(join.queue, event.key, since, event.fingerprint, label, SETTLED)
    join.out.sources[position - join.rules.first] = NOBODY


@inline
def _change(join: Context, position: int, state: int) -> None:
    entry, total = entry_at(join.queue, position), join.out.totals[0]
    join.queue.header[0].waiting -= state < WAITING <= entry.state
    entry.state = state
    if position < join.rules.first:
        join.out.changes[total.changes] = position
        total.changes += 1


@inline
def _step(join: Context, subject: int, predicts: bool, label: int, time: int, cause: int) -> None:
    out, at = join.out, join.out.totals[0].steps
    out.subjects[at], out.predicts[at], out.labels[at] = subject, predicts, label
    out.times[at], out.causes[at] = time, cause
    out.totals[0].steps += 1


@inline
def _refuse(join: Context, reference: int, why: int, label: int) -> None:
    refusal = join.out.refusals[join.out.totals[0].refusals]
    refusal[0], refusal[1], refusal[2] = reference, why, label
    join.out.totals[0].refusals += 1
