"""Recent events as arrays, with those of one key chained together; and the kernels on them.

An event is an entry, which points to the one before it with its key. Every eighth entry of a chain
also sums up a span of those before it, sized as in a Fenwick tree (Fenwick, 1994). So a window
takes few steps however many events it holds, in whatever order they came, and nothing is ever
subtracted. Sums are carried in two floats, so they round alike however the spans fall.

tests/engine/test_windows.py has the same rules in plain Python.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from stream_nb.engine.clock import FOREVER, tick
from stream_nb.engine.join.hashes import mix
from stream_nb.engine.join.queue import DEPTH
from stream_nb.model.arrays import Bytes, Codes, Flags, Floats, Indexes, Structured
from stream_nb.model.compiled import inline, loop
from stream_nb.table.times import NO_TIME

COUNT, SUM, MEAN, SECONDS_SINCE = range(4)
# What the windows hold of an event's key: nothing, copies from a backtest, or their own entries.
UNSEEN, COPIED, OWN = range(3)
ANY_PARTITION = -1
SHORTEST_SPAN = 8

_STORED = [
    ("key", "<u8"),
    ("time", "<i8"),
    ("tenant", "<u8"),
    ("id", "<u8"),  # 0 if no repeat of the event is looked for
    ("fingerprint", "<u4"),
    ("partition", "<i4"),
]
STORED = np.dtype(_STORED)
"""What an entry says of its event. A stored format."""
_ENTRY = np.dtype([*_STORED, *((name, "u4") for name in ("before", "same_id", "nth", "span"))])
_SPAN = np.dtype([("earliest", "i8"), ("latest", "i8"), ("count", "u4"), ("before", "u4")])
_SIZES = np.dtype([("entries", "i8"), ("spans", "i8")])
QUESTION = np.dtype([("of", "i8"), ("over", "i8"), ("field", "i8")])
"""A derived feature. `field` is a column of the values, or -1."""


class Chains(NamedTuple):
    """Entry 0 and span 0 stand for none."""

    sizes: Structured
    entries: Structured
    values: Floats  # of each entry and summed field
    spans: Structured
    sums: Floats  # of each span and field: how many values, their sum, and its rounding error
    by_key: Codes  # open addressing, to the newest entry
    by_id: Codes

    @classmethod
    def empty(cls, room: int, fields: int) -> Self:
        """Room for so many entries."""
        spans, slots = room // SHORTEST_SPAN + 1, 1 << (room + room // 4).bit_length()
        return cls(
            np.ones(1, _SIZES),
            np.zeros(room + 1, _ENTRY),
            np.zeros((room + 1, fields)),
            np.zeros(spans, _SPAN),
            np.zeros((spans, fields, 3)),
            np.zeros(slots, np.uint32),
            np.zeros(slots, np.uint32),
        )

    @property
    def stop(self) -> int:
        """The position of the next entry."""
        return int(self.sizes["entries"][0])


class Reach(NamedTuple):
    """How far back the entries are complete. Times are in milliseconds."""

    clock: Structured
    keep: int  # every event is kept for this long
    remember: int  # and each key's last one for this much longer
    floors: Indexes  # each field's values, and last the events, may have gaps up to these times


class Newcomers(NamedTuple):
    """Events to look up. One whose key is 0 has no window."""

    events: Structured  # STORED
    values: Floats
    ticks: Indexes  # their times, as far as the clock may believe them
    waits: Flags  # whether it may come again, so that its id is kept
    by_id_alone: Flags  # whether it repeats an event with its id, whatever their features
    wait: int  # how long after an event a repeat of it is recognised


@loop
def take(chains: Chains, reach: Reach, new: Newcomers, asked: Structured, out: Floats) -> int:
    """Answer for each event and add it. Returns how many came too late for a window."""
    clock, late = reach.clock[0], 0
    for at in range(len(new.events)):
        event = new.events[at]
        if not event.key:
            continue
        before = clock.now
        tick(clock, new.ticks[at], reach.keep)
        if clock.now < before:  # It began wrongly, and has let events go that were not old.
            for field in range(len(reach.floors)):
                reach.floors[field] = new.ticks[at]
        original = _original(chains, reach, new, at)
        late += _answer(chains, reach, new, at, original, asked, out)
        if not original:
            _append(chains, event, new.values[at], new.waits[at])
    return late


@loop
def peek(
    chains: Chains, reach: Reach, new: Newcomers, asked: Structured, out: Floats, held: Bytes
) -> None:
    """Answer for each event as if it alone came next, and say what is held of its key."""
    for at in range(len(new.events)):
        if not new.events[at].key:
            continue
        _answer(chains, reach, new, at, _original(chains, reach, new, at), asked, out)
        newest = chains.by_key[_key_slot(chains, new.events[at].key)]
        if newest:
            held[at] = COPIED if chains.entries[newest].partition == ANY_PARTITION else OWN


@loop
def extend(chains: Chains, events: Structured, values: Floats) -> None:
    """Add entries as they are."""
    for at in range(len(events)):
        _append(chains, events[at], values[at], True)


@loop
def find_needed(chains: Chains, reach: Reach, first: int, needed: Flags) -> None:
    """Which entries from `first` on can still bear on an answer."""
    horizon = _horizon(reach)
    for at in range(len(needed)):
        entry = chains.entries[first + at]
        needed[at] = entry.time > horizon
        if horizon - reach.remember < entry.time <= horizon:
            newest = chains.by_key[_key_slot(chains, entry.key)]
            needed[at] = not _gather(chains, newest, entry.time, horizon, -1)[0]


@inline
def _horizon(reach: Reach) -> int:
    return int(max(reach.clock[0].now, -FOREVER) - reach.keep)


@inline
def _original(chains: Chains, reach: Reach, new: Newcomers, at: int) -> int:
    """The entry of which an event is a repeat, or 0."""
    event = new.events[at]
    position = chains.by_id[_id_slot(chains, event)] if event.id else np.uint32(0)
    for _ in range(DEPTH):
        if not position:
            break
        entry = chains.entries[position]
        is_recent = entry.time > _horizon(reach) and abs(event.time - entry.time) <= new.wait
        if is_recent and (new.by_id_alone[at] or entry.fingerprint == event.fingerprint):
            return int(position)
        position = entry.same_id
    return 0


@inline
def _answer(
    chains: Chains,
    reach: Reach,
    new: Newcomers,
    at: int,
    original: int,
    asked: Structured,
    out: Floats,
) -> bool:
    """Leave out each answer whose window may have gaps. True if that is for the event's age."""
    time, first, horizon = new.events[at].time, chains.entries[original], _horizon(reach)
    newest, late = chains.by_key[_key_slot(chains, new.events[at].key)], False
    for column in range(len(asked)):
        of, over, field = asked[column].of, asked[column].over, asked[column].field
        floor = reach.floors[field]
        if of == SECONDS_SINCE:
            start, until = (first.before, first.time) if original else (newest, time)
            count, latest, _, _, _ = _gather(chains, start, max(until - over, floor), until, -1)
            late |= until < horizon
            if count and until >= horizon:
                out[at, column] = (until - latest) / 1000
            continue
        late |= time - over < horizon
        if time - over < max(horizon, floor):
            continue
        count, _, values, total, error = _gather(chains, newest, time - over, time, field)
        if not (original and time - over < first.time <= time):
            count += 1
            if field >= 0 and not np.isnan(new.values[at, field]):
                values += 1
                total, error = _add(total, error, new.values[at, field], 0.0)
        out[at, column] = count if of == COUNT else (total + error) / (values if of == MEAN else 1)
    return late


@inline
def _gather(
    chains: Chains, position: int, after: int, until: int, field: int
) -> tuple[int, int, float, float, float]:
    """Of a chain's events in (after, until]: their count, their latest time, and a field's sums."""
    count, latest, values, total, error = 0, NO_TIME, 0.0, 0.0, 0.0
    while position:
        entry = chains.entries[position]
        span = chains.spans[entry.span]
        if entry.span and (span.latest <= after or span.earliest > until):
            position = span.before
        elif entry.span and after < span.earliest and span.latest <= until:
            count, latest, position = count + span.count, max(latest, span.latest), span.before
            if field >= 0:
                sums = chains.sums[entry.span, field]
                values += sums[0]
                total, error = _add(total, error, sums[1], sums[2])
        else:
            if after < entry.time <= until:
                count, latest = count + 1, max(latest, entry.time)
                if field >= 0 and not np.isnan(chains.values[position, field]):
                    values += 1
                    total, error = _add(total, error, chains.values[position, field], 0.0)
            position = entry.before
    return count, latest, values, total, error


@inline
def _add(total: float, error: float, value: float, its_error: float) -> tuple[float, float]:
    """TwoSum (Knuth, TAOCP 4.2.2), which also gives what the addition rounded away."""
    rounded = total + value
    part = rounded - total
    return rounded, error + its_error + ((total - (rounded - part)) + (value - part))


@inline
def _append(chains: Chains, event: Structured, values: Floats, keeps_id: bool) -> None:
    position = chains.sizes[0].entries
    chains.sizes[0].entries += 1
    entry, slot = chains.entries[position], _key_slot(chains, event.key)
    entry.key, entry.time, entry.tenant = event.key, event.time, event.tenant
    entry.fingerprint, entry.partition = event.fingerprint, event.partition
    for field in range(len(values)):
        chains.values[position, field] = values[field]
    entry.before, chains.by_key[slot] = chains.by_key[slot], position
    entry.nth = chains.entries[entry.before].nth + 1
    if keeps_id and event.id:
        entry.id, slot = event.id, _id_slot(chains, event)
        entry.same_id, chains.by_id[slot] = chains.by_id[slot], position
    if entry.nth % SHORTEST_SPAN == 0:
        _sum_up(chains, position)


@inline
def _sum_up(chains: Chains, last: int) -> None:
    """Give the nth entry of a chain a span as long as the largest power of two that divides n."""
    number, nth = chains.sizes[0].spans, np.int64(chains.entries[last].nth)
    chains.sizes[0].spans += 1
    span, sums = chains.spans[number], chains.sums[number]
    span.earliest, span.latest, span.before = FOREVER, NO_TIME, last
    while span.count < nth & -nth:
        entry = chains.entries[span.before]
        for field in range(len(sums)):
            value = chains.values[span.before, field]
            count, value, error = (0.0, 0.0, 0.0) if np.isnan(value) else (1.0, value, 0.0)
            if entry.span:
                its = chains.sums[entry.span, field]
                count, value, error = its[0], its[1], its[2]
            sums[field, 0] += count
            sums[field, 1], sums[field, 2] = _add(sums[field, 1], sums[field, 2], value, error)
        part = chains.spans[entry.span]
        span.earliest = min(span.earliest, part.earliest if entry.span else entry.time)
        span.latest = max(span.latest, part.latest if entry.span else entry.time)
        span.count += part.count if entry.span else 1
        span.before = part.before if entry.span else entry.before
    chains.entries[last].span = number


@inline
def _key_slot(chains: Chains, key: Any) -> int:
    slot = _home(chains, key)
    while chains.by_key[slot] and chains.entries[chains.by_key[slot]].key != key:
        slot = (slot + 1) & (len(chains.by_key) - 1)
    return slot


@inline
def _id_slot(chains: Chains, event: Structured) -> int:
    slot = _home(chains, mix(event.key) ^ event.id)
    while chains.by_id[slot]:
        entry = chains.entries[chains.by_id[slot]]
        if entry.id == event.id and entry.key == event.key:
            break
        slot = (slot + 1) & (len(chains.by_id) - 1)
    return slot


@inline
def _home(chains: Chains, key: Any) -> int:
    return int(np.int64(mix(key) & np.uint64(len(chains.by_key) - 1)))
