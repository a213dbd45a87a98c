"""What a time means as a feature: its hour and its weekday, in UTC, each a category.

>>> hours(np.array([5_400_000])).values, weekdays(np.array([0, NO_TIME])).values
([1], ['thu', None])
"""

import numpy as np

from stream_nb.model.arrays import Indexes
from stream_nb.table.coded import Coded
from stream_nb.table.columns import Column
from stream_nb.table.times import NO_TIME

HOUR = 3_600_000
DAY = 24 * HOUR
WEEKDAYS = ["thu", "fri", "sat", "sun", "mon", "tue", "wed"]
"""From the first day of 1970 on."""


def hours(times: Indexes) -> Column:
    """The hour of each time, from 0 to 23."""
    codes = np.where(times == NO_TIME, 24, times // HOUR % 24)
    return Column.of(Coded([*range(24), None], codes.astype(np.uint32)))


def weekdays(times: Indexes) -> Column:
    """The weekday of each time."""
    codes = np.where(times == NO_TIME, 7, times // DAY % 7)
    return Column.of(Coded([*WEEKDAYS, None], codes.astype(np.uint32)))
