"""Polls are sized so that memory is bounded and a slow model still commits."""

import numpy as np
import pytest

from consumers.kafka import Partition, Records
from consumers.worker.formats import Formats
from consumers.worker.intake import MOST_BYTES, MOST_EVENTS, Intake
from stream_nb.settings.service import Settings

SETTINGS = Settings()
INPUT = Partition(SETTINGS.topics.input, 0)


class Backlog:
    """A cluster, and its reader, with an endless supply of one record."""

    def __init__(self, value):
        self.value = value

    def reader(self, offsets):
        return self

    def poll(self, limit, timeout):
        offsets, nothing = np.arange(limit), [None] * limit
        return [Records(INPUT, offsets, offsets, nothing, [self.value] * limit, nothing)]


@pytest.mark.parametrize(
    ("size", "seconds_each", "most"),
    [(10, 0, MOST_EVENTS), (50_000, 0, MOST_BYTES // 50_000), (10, 0.05, 20), (10, 5, 1)],
)
def test_a_poll_settles_at_what_fits(size, seconds_each, most):
    intake = Intake(Backlog(b"{}".ljust(size)), INPUT.topic, Formats(SETTINGS).decode)
    intake.assign({INPUT: 0})
    for _ in range(4):
        poll = intake.poll(0)
        intake.pace(poll, seconds_each * poll.size)
    assert most / 2 <= poll.size <= most
