"""Simulated delay: a source of late labels, which takes each from its own event."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_nb.engine.join.arrivals import ANONYMOUS, DELETE, EVENT, FINAL_LABEL, Arrivals
from stream_nb.errors import UserError
from stream_nb.model.arrays import NO_CLASS, Indexes
from stream_nb.replay.late_labels import DueLabels, Period
from stream_nb.settings.durations import parse_duration
from stream_nb.table.times import NO_TIME


class Delay(NamedTuple):
    """A number of further events, or of milliseconds."""

    length: int
    in_events: bool

    @classmethod
    def parse(cls, delay: int | str) -> Delay:
        """From 100, "100" or a duration such as "2h"."""
        text = str(delay).strip()
        if text.isascii() and text.isdigit() and len(text) < 16:
            return cls(int(text), in_events=True)
        try:
            return cls(parse_duration(text), in_events=False)
        except UserError:
            message = f"--delay is a number of events or a duration such as 90s or 2h, not {text!r}"
            raise UserError(message) from None


class DelayedLabels(DueLabels):
    """Each event is given a number in place of its id, and its label comes under that number.

    An event without a label waits only if `silence` stands for one.
    """

    def __init__(self, delay: Delay, skipped: Period, *, silence: bool) -> None:
        super().__init__(skipped)
        self._delay, self._unlabelled = delay, EVENT if silence else ANONYMOUS
        self._events = 0

    def mix(self, arrivals: Arrivals, ranks: Indexes) -> Arrivals:
        if (deletes := arrivals.columns.kinds == DELETE).any():
            arrivals, ranks = arrivals.select(~deletes), ranks[~deletes]
        columns, first = arrivals.columns, self._events
        self._events += len(arrivals)
        numbers = np.arange(first, self._events)
        keys, bad = numbers.view(np.uint64), self._skipped.covers(arrivals)
        labelled = (columns.labels != NO_CLASS) & ~bad
        clock = numbers if self._delay.in_events else ranks
        due = clock[labelled] + self._delay.length + self._delay.in_events
        times = np.full(len(due), NO_TIME) if self._delay.in_events else due
        own = Arrivals.of(
            FINAL_LABEL, keys[labelled], times, columns.labels[labelled], arrivals.classes
        )
        self._add(own, due)
        kinds = np.where(labelled, EVENT, self._unlabelled).astype(np.uint8)
        kinds[bad] = ANONYMOUS
        columns = columns._replace(
            kinds=kinds,
            keys=keys,
            tenants=np.zeros_like(columns.tenants),
            labels=np.full_like(columns.labels, NO_CLASS),
        )
        labels, before = self._take(clock)
        after_own = labels.columns.keys.view(np.int64) - first + 1
        return replace(arrivals, columns=columns).insert(np.maximum(before, after_own), labels)
