"""Labels from a second file or topic, put among the events in the order of their times."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_nb.engine.clock import FOREVER, WINDOW, ranks
from stream_nb.engine.join.arrivals import ANONYMOUS, DELETE, LABELLED, Arrivals
from stream_nb.model.arrays import NO_CLASS, Flags, Indexes
from stream_nb.table.times import NO_TIME

LABELS_AT_ONCE = 20_000


def ranked[Item](
    items: Iterable[Item], times: Callable[[Item], Indexes]
) -> Iterator[tuple[Item, Indexes]]:
    """A stream's parts, each with the ranks of its times. Those depend on the times that follow."""
    waiting: deque[tuple[Item, Indexes]] = deque()
    floor, source = NO_TIME, iter(items)
    while True:
        while sum(len(each) for _, each in list(waiting)[1:]) < WINDOW:
            if (item := next(source, None)) is None:
                break
            waiting.append((item, times(item)))
        if not waiting:
            return
        first, own = waiting.popleft()
        found = ranks(np.concatenate([own, *(each[:WINDOW] for _, each in waiting)]), floor)[
            : len(own)
        ]
        floor = int(found.max(initial=floor))
        yield first, found


class Period(NamedTuple):
    """A time in which labels are not to be trusted, in milliseconds. `stop` is not part of it."""

    start: int = FOREVER
    stop: int = FOREVER

    def covers(self, arrivals: Arrivals) -> Flags:
        """Which arrivals bring a label within the period."""
        times, labels = arrivals.columns.times, arrivals.columns.labels
        within: Flags = (self.start <= times) & (times < self.stop) & (labels != NO_CLASS)
        return within

    def without_labels(self, arrivals: Arrivals) -> Arrivals:
        """An event loses a label of the period, and gets no default in its place."""
        if not (bad := self.covers(arrivals)).any():
            return arrivals
        columns = arrivals.columns
        kinds, labels = columns.kinds.copy(), columns.labels.copy()
        own = (kinds == LABELLED) | (kinds == ANONYMOUS)
        kinds[bad], labels[bad] = np.where(own, ANONYMOUS, DELETE)[bad], NO_CLASS
        return replace(arrivals, columns=columns._replace(kinds=kinds, labels=labels))


class DueLabels:
    """Labels that each come before the first event at or past some moment.

    Those that it is given may be in any order. Those of the `skipped` period are left out.
    """

    def __init__(self, skipped: Period, labels: Iterable[Arrivals] = ()) -> None:
        self._skipped = skipped
        self._held: deque[tuple[Arrivals, Indexes]] = deque()
        every = skipped.without_labels(Arrivals.chain(list(labels)))
        order = np.argsort(every.columns.times, kind="stable")
        for first in range(0, len(order), LABELS_AT_ONCE):
            some = every.select(order[first : first + LABELS_AT_ONCE]).compact()
            self._add(some, some.columns.times)

    def mix(self, arrivals: Arrivals, ranks: Indexes) -> Arrivals:
        """A batch's arrivals, which have these ranks, with the labels that fall due among them."""
        labels, before = self._take(ranks)
        return self._skipped.without_labels(arrivals).insert(before, labels)

    def rest(self) -> Iterator[Arrivals]:
        """The labels that come after the last event."""
        while self._held:
            yield self._held.popleft()[0]

    def _add(self, labels: Arrivals, due: Indexes) -> None:
        if len(labels):
            self._held.append((labels, due))

    def _take(self, clock: Indexes) -> tuple[Arrivals, Indexes]:
        """The labels that are due by the last of these moments, and the place of each."""
        taken: list[tuple[Arrivals, Indexes]] = []
        while len(clock) and self._held and self._held[0][1][0] <= clock[-1]:
            labels, due = self._held.popleft()
            if (count := int(due.searchsorted(clock[-1], "right"))) < len(due):
                self._held.appendleft((labels.select(slice(count, None)), due[count:]))
            taken.append((labels.select(slice(count)).compact(), clock.searchsorted(due[:count])))
        if not taken:
            return Arrivals.none(), np.empty(0, np.int64)
        parts, places = zip(*taken, strict=True)
        return Arrivals.chain(parts), np.concatenate(places)
