"""Stream time: how far a stream has come, by its records' own times.

It is the median of the latest times, so a record with a wrong one does not move it. A leap of the
median is believed only once it has lasted, so neither does a burst of them.

>>> clock = new_clock()
>>> advance(clock, np.array([10, 20, 9000, 30, 40, 50]), 1000)
30
"""

import numpy as np

from stream_nb.model.arrays import Indexes, Structured
from stream_nb.model.compiled import inline, kernel, loop
from stream_nb.table.times import NO_TIME

WINDOW = 32
FOREVER = 2**62
LONGEST_DOUBT = 2000
CLOCK = np.dtype(
    [
        ("now", "<i8"),
        ("seen", "<i8"),  # records with a time
        ("doubt", "<i8"),  # for how many of them a leap has lasted
        ("behind", "<i8"),  # how many in a row were more than a wait behind
        ("times", "<i8", (WINDOW,)),
    ]
)


def new_clock() -> Structured:
    """A clock that has seen no record."""
    return np.array([(NO_TIME, 0, 0, 0, [NO_TIME] * WINDOW)], CLOCK)


@inline
def tick(clock: Structured, time: int, wait: int) -> None:
    """Take a record's time. The clock goes to the latest time that most of the window reaches.

    A leap is a step of over a sixteenth of the wait that is also out of the stream's pace. It has
    to last for one in 64 of the records so far. The clock goes back only if it began wrongly.
    """
    if time == NO_TIME:
        return
    times = clock.times
    times[clock.seen % WINDOW] = time
    clock.seen += 1
    clock.behind = clock.behind + 1 if time + wait < clock.now else 0
    if 2 * clock.behind > clock.seen:
        clock.now, clock.behind = NO_TIME, 0
    majority, doubt = max(min(clock.seen, WINDOW) // 2 + 1, 2), clock.doubt
    clock.doubt = 0
    while time > clock.now or doubt:
        now, ahead, nearest, earliest = clock.now, 0, FOREVER, FOREVER
        for at in range(WINDOW):
            ahead += times[at] > now
            nearest = min(nearest, times[at] if times[at] > now else FOREVER)
            earliest = min(earliest, times[at])
        if ahead < majority:
            return
        leaps = earliest != NO_TIME != now and nearest - now > max(wait // 16, 4 * (now - earliest))
        if leaps and doubt < min(clock.seen // 64, LONGEST_DOUBT):
            clock.doubt = doubt + (time >= nearest)
            return
        clock.now = nearest
        if ahead == majority:
            return


@inline
def last_time(clock: Structured) -> int:
    """The time of the last record that had one."""
    return int(clock.times[(clock.seen + WINDOW - 1) % WINDOW])


@loop
def advance(clock: Structured, times: Indexes, wait: int) -> int:
    """Take many records' times, and return the stream's."""
    for time in times:
        tick(clock[0], time, wait)
    return int(clock[0].now)


def final_time(clock: Structured) -> int:
    """Where a stream that has ended got to: its latest time that keeps to the pace of the rest."""
    times = np.sort(clock["times"][0][: clock["seen"][0]])
    if len(times) < 2 or clock["doubt"][0]:
        return int(clock["now"][0])
    median = times[(len(times) - 1) // 2]
    credible = times[times <= median + 8 * (median - times[(len(times) - 1) // 4])]
    return int(max(credible[-1], clock["now"][0]))


@kernel
def ranks(times: Indexes, floor: int) -> Indexes:
    """Times by which to merge streams: they never fall, nor rise above most of those that follow.

    Only the last WINDOW of them can change when more of the stream is known.
    """
    ranked = np.empty(len(times), np.int64)
    for at, time in enumerate(times):
        while time > floor:
            known, behind, nearest = 0, 0, NO_TIME
            for later in times[at : at + WINDOW]:
                known += later != NO_TIME
                behind += NO_TIME < later < time
                nearest = max(nearest, later if later < time else NO_TIME)
            if 2 * behind < known:
                floor = time
            else:
                time = nearest
        ranked[at] = floor
    return ranked
