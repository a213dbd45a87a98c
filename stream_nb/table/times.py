"""Reading events' own times, as milliseconds since 1970.

>>> faults = {}
>>> column = Column.of([12.5, "1970-01-01 00:01", "1970-01-01T02:00+01:00"])
>>> read_times(column, "t", faults).tolist()
[12500, 60000, 3600000]
>>> (read_times(Column.of([None, "soon"]), "t", faults) == NO_TIME).all(), list(faults)
(np.True_, [1])
"""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import compress, repeat
from operator import sub
from typing import Any

import numpy as np

from stream_nb.model.arrays import Floats, Indexes
from stream_nb.table.columns import Column, as_numbers
from stream_nb.table.rejection import Faults, RejectedError
from stream_nb.values import as_json_type, parse_number

NO_TIME = -(2**63)
"""In an array of times: the event has none. It is below every time."""
FURTHEST = 2**52
FORMS = "a number of seconds or a time like 2026-03-01 09:30"


def read_times(column: Column, name: str, faults: Faults) -> Indexes:
    """Each row's time, or NO_TIME. A time without a zone is UTC. An unreadable one is a fault."""
    if column.times is not None:
        times = column.times
    elif column.numbers is not None and not column.others:
        times = _from_epoch(column.numbers.astype(np.float64))
    else:
        distinct, codes = column.coded()
        given = np.array([value is not None for value in distinct], bool)
        times = np.full(len(distinct), np.nan)
        times[given] = _from_values(list(compress(distinct, given)))
        times = times.take(codes)
    for row in np.flatnonzero(np.abs(times) > FURTHEST).tolist():
        faults.setdefault(row, RejectedError(f"{name!r} is not {FORMS}"))
    return np.where(np.abs(times) <= FURTHEST, times.round(), NO_TIME).astype(np.int64)


def _from_values(values: list[Any]) -> Floats:
    """Numbers, and ISO times that all have a zone, or all lack one, are read together."""
    if set(map(type, values)) <= {int, float} and (numbers := as_numbers(values)) is not None:
        return _from_epoch(numbers)
    with suppress(TypeError, ValueError):
        if all(map(str.__contains__, values, repeat(":"))):  # 20260301 is a number.
            moments = list(map(datetime.fromisoformat, values))
            spans = map(
                sub, moments, repeat(datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC))
            )
            return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(values)) * 1e3
    return np.array(list(map(_milliseconds, values)), np.float64)


def _from_epoch(numbers: Floats) -> Floats:
    """Seconds; but past the year 5000 they must be milli-, micro- or nanoseconds."""
    thousands = np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))
    with np.errstate(over="ignore"):
        return np.asarray(numbers * np.array([1e3, 1.0, 1e-3, 1e-6])[thousands])


def _milliseconds(value: Any) -> float:
    value = as_json_type(value)
    text = "" if value is None else str(value).strip()
    if text.lower() in ("", "nan"):
        return math.nan
    if (number := parse_number(text)) is not None:
        return float(_from_epoch(np.array(number)))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.inf
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1e3
