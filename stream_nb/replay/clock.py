"""Events' times, from one of their fields."""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from stream_nb.errors import UserError
from stream_nb.model.arrays import Floats, Indexes
from stream_nb.table.events import Events
from stream_nb.table.rejection import RejectedError
from stream_nb.values import as_json_type, parse_number

EARLIEST = -(2**52)
UNREADABLE = math.inf
FORMS = "a number of seconds or a time like 2026-03-01 09:30"


class Clock:
    """Time never runs backward: an event with an earlier time, or none, has the latest so far."""

    def __init__(self, field: str) -> None:
        self.field = field
        self._now: float | None = None
        self.went_back = False

    def read(self, events: Events, records: int) -> Indexes:
        """Each record's time in milliseconds. An event whose time is unreadable gets a fault."""
        column = events.table.lookup(self.field)
        if column is None:
            times = np.full(len(events), np.nan)
        elif column.numbers is not None and not column.others:
            times = _from_epoch(column.numbers.astype(np.float64))
        else:
            distinct, codes = column.coded()
            times = np.array([_milliseconds(value) for value in distinct], np.float64)[codes]
        unreadable = np.flatnonzero(np.abs(times) > -EARLIEST)
        for row in unreadable.tolist():
            message = f"{self.field!r} is not {FORMS}"
            events.faults.setdefault(row, RejectedError(message))
        times[unreadable] = np.nan
        known = times[~np.isnan(times)]
        if self._now is None and len(events):
            if not len(known) or len(unreadable) > len(known):
                raise UserError(f"--time: {self.field!r} must hold {FORMS}")
            self._now = known[0]
        by_record = np.full(records + 1, self._now or 0.0)
        by_record[events.records + 1] = times
        steady = np.fmax.accumulate(by_record)
        self.went_back |= bool((steady[events.records + 1] > times).any())
        if self._now is not None:
            self._now = steady[-1]
        return steady[1:].round().astype(np.int64)


def _from_epoch(numbers: Floats) -> Floats:
    """Seconds; but past the year 5000 they must be milli-, micro- or nanoseconds."""
    thousands = np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))
    return np.asarray(numbers * np.array([1e3, 1.0, 1e-3, 1e-6])[thousands])


def _milliseconds(value: Any) -> float:
    value = as_json_type(value)
    text = "" if value is None else str(value).strip()
    if text in ("", "nan"):
        return math.nan
    if (number := parse_number(text)) is not None:
        return float(_from_epoch(np.array(number)))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return UNREADABLE
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1e3
