"""The join's rules: what each record does, and what happens when a wait ends.

docs/late-labels.md has them in words, and tests/engine/naive.py in plain Python.
"""

from typing import NamedTuple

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
from stream_nb.engine.join.context import (
    AMBIGUOUS,
    AMBIGUOUS_TENANT,
    DUPLICATE,
    ELSEWHERE,
    ENDS_A_RECORD,
    EVICTED,
    EXPIRED,
    MOST_EFFECTS,
    NOBODY,
    PREDICTED,
    TAKEN,
    Context,
    add_entry,
    add_step,
    reference_of,
    refuse,
    remember,
    set_state,
)
from stream_nb.engine.join.hashes import first_conflict
from stream_nb.engine.join.queue import (
    DEPTH,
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
    entries_of,
    entry_at,
    first_overdue,
    has_room,
)
from stream_nb.engine.join.tenants import early_label, find_tenant, leave_pointer
from stream_nb.model.arrays import NO_CLASS, Indexes, Structured
from stream_nb.model.compiled import inline, kernel, loop
from stream_nb.table.times import NO_TIME

# Why the kernel returns, or why it ends no more waits.
DONE, NEEDS_ROOM, NEEDS_PREDICTION, NOT_DUE = range(4)


class Found(NamedTuple):
    """What the queue holds of an arrival's id."""

    entries: int  # whose positions are at the start of `Context.found`
    events: int  # that wait
    candidates: int  # those of them that a label could be for
    event: int  # the position of one such, or NOWHERE; as are the next two
    early: int
    settled: int
    is_retry: bool


@loop
def take_records(join: Context) -> int:
    """Take the arrivals from `totals.next` on. Call it again after providing what it needs."""
    queue, params, arrivals, total = join.queue, join.params, join.arrivals, join.out.totals[0]
    clock = queue.clock[0]
    while total.next < len(arrivals.kinds):
        used = max(total.steps, total.refusals, total.changes, queue.header[0].tail - params.first)
        if used + MOST_EFFECTS > len(join.out.subjects) or not has_room(queue, MOST_EFFECTS):
            return NEEDS_ROOM
        at = total.next
        if not total.ends:  # Otherwise this record was begun by the call before.
            tick(clock, arrivals.times[at], params.wait)
            total.ends = ENDS_A_RECORD + 1
        now = min(clock.now, params.until)
        while total.ends > 1:
            status = _end_next_wait(join, now)
            if status == NEEDS_PREDICTION:
                return NEEDS_PREDICTION
            total.ends = total.ends - 1 if status == DONE else 1
        time = arrivals.times[at] if arrivals.times[at] != NO_TIME else last_time(clock)
        _take(join, at, max(now, params.fallback if time == NO_TIME else time))
        total.next, total.ends = at + 1, 0
    return DONE


@loop
def end_waits(join: Context, now: int, most: int) -> bool:
    """End up to `most` of the waits that are over by `now`. True if no more are."""
    while most and _end_next_wait(join, now) != NOT_DUE:
        most -= 1
    return most > 0


@kernel
def to_compare(queue: Queue, arrivals: Columns) -> Indexes:
    """The waiting events whose features must be compared with a labelled arrival's."""
    wanted, found = [NOWHERE], np.empty(DEPTH, np.int64)  # Numba can't type an empty list.
    for at in range(len(arrivals.kinds)):
        if arrivals.kinds[at] == LABELLED:
            for position in found[: entries_of(queue, arrivals.keys[at], found)]:
                entry = entry_at(queue, position)
                if _is_open(entry) and entry.fingerprint != arrivals.fingerprints[at]:
                    wanted.append(position)
    return np.array(wanted)[1:]


@inline
def _take(join: Context, at: int, now: int) -> None:
    """Choose the rule for an arrival."""
    kind, label = join.arrivals.kinds[at], join.arrivals.labels[at]
    if kind == EVENT or (kind in (ANONYMOUS, LABELLED) and label == join.params.default >= 0):
        header = join.queue.header[0]
        balance = header.balance + (-1 if kind == EVENT else 1)
        header.balance = min(max(balance, -LARGEST_BALANCE), LARGEST_BALANCE)
    if kind == ANONYMOUS:
        add_step(join, at, _is_new(join, at), label, now, at)
    elif kind in (SETTLED, HELD):
        add_entry(join, at, now, label, kind)
    elif _lacks_tenant(join, at) and not find_tenant(join, at):
        if kind in (LABEL, TIMED_LABEL):
            refuse(join, at, AMBIGUOUS_TENANT, label)
    else:
        found = _look_up(join, at)
        known = found.settled != NOWHERE and join.params.updates
        if kind == DELETE:
            _delete(join, found)
        elif kind == RECEIPT:
            if found.early != NOWHERE:
                set_state(join, found.early, GONE)
        elif kind in (EVENT, WAITING, IN_DOUBT):
            _event(join, at, now, found)
        elif kind != LABELLED or found.candidates or known:
            _label(join, at, now, found)
        elif join.params.updates:
            _event(join, at, now, found)
        else:
            _labelled_event(join, at, now, found)


@inline
def _look_up(join: Context, at: int) -> Found:
    queue, kind, fingerprint = join.queue, join.arrivals.kinds[at], join.arrivals.fingerprints[at]
    events = candidates = 0
    event = settled = NOWHERE
    early = early_label(join, at) if kind == EVENT and join.arrivals.tenants[at] else NOWHERE
    is_retry, entries = False, entries_of(queue, join.arrivals.keys[at], join.found)
    for position in join.found[:entries]:
        entry = entry_at(queue, position)
        if entry.state == EARLY:
            early = position
        elif entry.state == SETTLED:
            settled, is_retry = position, is_retry or entry.fingerprint == fingerprint
        elif _is_open(entry):
            same = entry.fingerprint == fingerprint
            events, is_retry = events + 1, is_retry or same
            if kind == TIMED_LABEL:
                fits = join.arrivals.times[at] < entry.since + join.params.wait
            else:
                fits = (
                    kind != LABELLED or join.params.updates or same or _agrees(join, at, position)
                )
            if fits:
                candidates, event = candidates + 1, position
    return Found(entries, events, candidates, event, early, settled, is_retry)


@inline
def _event(join: Context, at: int, now: int, found: Found) -> None:
    """An event that has to wait: it lacks a label, or a later one may overrule its own."""
    params, total, label = join.params, join.out.totals[0], join.arrivals.labels[at]
    final = label != NO_CLASS and not params.last_wins and found.early == NOWHERE
    if final and not _is_early_exception(join, label):
        add_step(join, at, _is_new(join, at), label, now, at)
        add_entry(join, at, now, label, SETTLED)
        return
    if _is_new(join, at):
        add_step(join, at, True, NO_CLASS, now, NOBODY)
    if found.is_retry or (params.updates and found.settled != NOWHERE):
        total.repeated += 1
        return
    if params.updates and found.event != NOWHERE:
        total.replaced += 1
        label = entry_at(join.queue, found.event).label if label == NO_CLASS else label
        set_state(join, found.event, GONE)
    position = add_entry(
        join, at, now, label, IN_DOUBT if join.arrivals.kinds[at] == IN_DOUBT else WAITING
    )
    if join.arrivals.tenants[at]:
        leave_pointer(join, at, now)
    if found.early != NOWHERE:
        early = entry_at(join.queue, found.early)
        if early.since >= now + params.wait and not _is_new(join, at):
            return  # It was forwarded sooner than the event, but is too late by its time.
        _give_label(join, position, early.label, reference_of(join, found.early), now)
        set_state(join, found.early, GONE)
    elif final:
        set_state(join, position, HELD)
        add_entry(join, at, now, label, SETTLED)


@inline
def _labelled_event(join: Context, at: int, now: int, found: Found) -> None:
    """An event with its own label. Any older one with its id can't be taken for unlabelled now."""
    label = join.arrivals.labels[at]
    if found.events:
        join.out.totals[0].conflicting += 1
        _mark_in_doubt(join, found)
    if not _is_early_exception(join, label):
        add_step(join, at, _is_new(join, at), label, now, at)
        return
    if _is_new(join, at):
        add_step(join, at, True, NO_CLASS, now, NOBODY)
    add_entry(join, at, now, label, HELD)


@inline
def _label(join: Context, at: int, now: int, found: Found) -> None:
    """A late label, which may have come before its event."""
    queue, params, total = join.queue, join.params, join.out.totals[0]
    kind, label = join.arrivals.kinds[at], join.arrivals.labels[at]
    earlier = found.settled if found.early == NOWHERE else found.early
    is_copy = kind == LABEL and params.relays and not _is_new(join, at)
    if kind == LABEL and params.relays and not found.events and earlier == NOWHERE:
        refuse(join, at, ELSEWHERE, label)
    elif is_copy:
        refuse(join, at, TAKEN, label)
    if found.candidates > 1:
        _mark_in_doubt(join, found)
        refuse(join, at, AMBIGUOUS, label)
    elif found.candidates:
        _give_label(join, found.event, label, at, now)
    elif found.events or kind == FINAL_LABEL:
        refuse(join, at, EXPIRED, label)
    elif earlier == NOWHERE:
        if not is_copy:
            add_entry(join, at, now, label, EARLY)
    elif params.updates and entry_at(queue, earlier).label == label:
        total.repeated += 1
    elif params.last_wins and found.early != NOWHERE:
        total.overruled += 1
        set_state(join, found.early, GONE)
        add_entry(join, at, now, label, EARLY)
    else:
        refuse(join, at, DUPLICATE, label)


@inline
def _give_label(join: Context, position: int, label: int, cause: int, now: int) -> None:
    """Where silence means a class, labels come before it, so they too are learned at the end."""
    out, params, entry = join.out, join.params, entry_at(join.queue, position)
    total, final = out.totals[0], cause >= 0 and join.arrivals.kinds[cause] == FINAL_LABEL
    if entry.label == NO_CLASS:
        out.delays[total.delays] = max(now - entry.since, 0)
        total.delays += 1
    elif entry.label == label:
        total.repeated += 1
    else:
        total.overruled += 1
    entry.label = label
    if params.last_wins and not final:
        set_state(join, position, entry.state)
        return
    if params.default < 0:
        add_step(join, reference_of(join, position), False, label, entry.since, cause)
    set_state(join, position, GONE if params.default < 0 else HELD)
    if not final:
        remember(join, entry, now, label)


@inline
def _delete(join: Context, found: Found) -> None:
    """A tombstone drops the events of its id that have no label yet."""
    for position in join.found[: found.entries]:
        entry = entry_at(join.queue, position)
        if _is_open(entry) and entry.label == NO_CLASS:
            join.out.totals[0].deleted += 1
            set_state(join, position, GONE)


@inline
def _end_next_wait(join: Context, now: int) -> int:
    """End the first wait, or one that is overdue behind it, and say DONE. Or say NOT_DUE."""
    queue, params, total = join.queue, join.params, join.out.totals[0]
    header = queue.header[0]
    while header.head < header.tail and entry_at(queue, header.head).state == GONE:
        header.head += 1
    if header.head == header.tail:
        return NOT_DUE
    position, since = header.head, entry_at(queue, header.head).since
    evicted = position < params.evicted
    if not evicted and now < since + params.wait:
        position = first_overdue(queue, now, params.wait)
        if position == NOWHERE:
            return NOT_DUE
        if since > now:
            _requeue(join)
            return DONE
    entry, reference = entry_at(queue, position), reference_of(join, position)
    label = entry.label
    if entry.state == EARLY:
        refuse(join, reference, EVICTED if evicted else EXPIRED, label)
    elif entry.state != SETTLED:
        if evicted and params.default != NO_CLASS:  # The labelled are no fair sample by themselves.
            if label != NO_CLASS:
                refuse(join, reference, EVICTED, label)
            label = NO_CLASS
        elif label == NO_CLASS and entry.state == WAITING:
            label = params.default
        if label == PREDICTED and reference >= 0 and _is_new(join, reference):
            return NEEDS_PREDICTION
        total.evicted += evicted
        total.expired += not evicted and entry.state != HELD
        if label != NO_CLASS:
            cause = NOBODY if entry.label == NO_CLASS else reference
            add_step(join, reference, False, label, entry.since, cause)
            if params.updates and entry.state != HELD and now < FOREVER:
                remember(join, entry, entry.since + params.wait, entry.label)
    set_state(join, position, GONE)
    header.head += position == header.head
    return DONE


@inline
def _requeue(join: Context) -> None:
    """Send the first entry to the back: its time is yet to come, so it might never leave."""
    queue, header = join.queue, join.queue.header[0]
    entry, reference = entry_at(queue, header.head), reference_of(join, header.head)
    position = append(queue, entry.key, entry.since, entry.fingerprint, entry.label, entry.state)
    join.out.sources[position - join.params.first] = reference
    set_state(join, header.head, GONE)


@inline
def _is_open(entry: Structured) -> bool:
    """Whether it is an event that can still be given a label."""
    return bool(entry.state == WAITING or entry.state == IN_DOUBT)


@inline
def _lacks_tenant(join: Context, at: int) -> bool:
    """Whether ids are per tenant, and an arrival has nothing but an id to find its event by."""
    has_id_alone = join.arrivals.kinds[at] in (LABEL, TIMED_LABEL, DELETE, RECEIPT)
    return bool(join.params.per_tenant and has_id_alone and not join.arrivals.tenants[at])


@inline
def _is_new(join: Context, at: int) -> bool:
    """Whether an arrival is an event that has yet to be predicted."""
    return bool(0 <= join.arrivals.rows[at] < join.params.events)


@inline
def _is_early_exception(join: Context, label: int) -> bool:
    """Whether exceptions bring their labels, while most other events wait for the default.

    The balance says nothing of any one tenant, so with tenants all events wait alike.
    """
    header, default = join.queue.header[0], join.params.default
    if join.params.per_tenant:
        return bool(default >= 0 and header.waiting)
    return bool(0 <= default != label and header.waiting and header.balance < 0)


@inline
def _agrees(join: Context, at: int, position: int) -> bool:
    """Whether an arrival gives none of a waiting event's features another value."""
    digests, positions = join.features
    reference = reference_of(join, position)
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
def _mark_in_doubt(join: Context, found: Found) -> None:
    """A label may have been meant for any of an id's waiting events, so none gets the default."""
    for position in join.found[: found.entries]:
        if entry_at(join.queue, position).state == WAITING:
            set_state(join, position, IN_DOUBT)
