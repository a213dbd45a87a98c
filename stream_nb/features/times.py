"""What a time means as a feature: its hour and its weekday, in UTC, each a category.

>>> hours(np.array([5_400_000])).values, weekdays(np.array([0, NO_TIME])).values
([1], ['thu', None])
>>> hour_and_weekday("2026-03-02t00:30:00+01:00"), hour_and_weekday("2026-03-02")
(('23:00', 'sun'), ('00:00', 'mon'))
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from stream_nb.model.arrays import Indexes
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.table.coded import Coded
from stream_nb.table.columns import Column
from stream_nb.table.times import NO_TIME

TIME_PARTS = "hour", "weekday"
HOUR = 3_600_000
DAY = 24 * HOUR
WEEKDAYS = ["thu", "fri", "sat", "sun", "mon", "tue", "wed"]
"""From the first day of 1970 on."""
_TIMESTAMP = r"\d{4}-\d\d-\d\d(?:[t ]\d\d:\d\d.*)?"
_is_timestamp = re.compile(_TIMESTAMP).fullmatch
_CATEGORY = re.compile(f"{Kind.CATEGORICAL}([^{SEPARATOR}]*){SEPARATOR}({_TIMESTAMP})")


def hour_and_weekday(folded: str) -> tuple[str, str] | None:
    """The categories of a text that is an ISO time. Without a zone, it is in UTC.

    A date alone is its midnight, which is how workbooks and pandas write that time.
    """
    if not _is_timestamp(folded):
        return None
    try:
        moment = datetime.fromisoformat(folded.removesuffix(" utc").upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except ValueError, OverflowError:
        return None
    return f"{moment.hour:02}:00", WEEKDAYS[moment.weekday() - 3]


def timestamps_as_categories(keys: Iterable[str]) -> set[str]:
    """The fields in which a model with these keys has learned whole timestamps."""
    fields: set[str] = set()
    for found in filter(None, map(_CATEGORY.fullmatch, keys)):
        if found[1] not in fields and hour_and_weekday(found[2]):
            fields.add(found[1])
    return fields


def hours(times: Indexes) -> Column:
    """The hour of each time, from 0 to 23."""
    codes = np.where(times == NO_TIME, 24, times // HOUR % 24)
    return Column.of(Coded([*range(24), None], codes.astype(np.uint32)))


def weekdays(times: Indexes) -> Column:
    """The weekday of each time."""
    codes = np.where(times == NO_TIME, 7, times // DAY % 7)
    return Column.of(Coded([*WEEKDAYS, None], codes.astype(np.uint32)))
