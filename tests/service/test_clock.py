"""No wait ends while a label that came in time may still be unread."""

import time

from consumers.kafka import Partition
from consumers.state.log import Progress
from consumers.topics import Layout
from consumers.worker.clock import Clock
from consumers.worker.end_offsets import Ends
from stream_nb.settings.service import Settings

TOPICS = Settings(topics={"labels": "labels"}).topics
INPUT, LABELS, JOIN = (Partition(t, 0) for t in (TOPICS.input, TOPICS.labels, TOPICS.join))


def advance(clock, progress, quiet_for=0):
    """EndOffsets topics that all end at 10, and return the time that the shard may go to."""
    now = time.time()
    ends = Ends(now, dict.fromkeys(progress, 10), dict.fromkeys(progress, now - quiet_for), {})
    clock.advance([0], ends, progress)
    return clock.until(0)


def test_the_present_counts_once_a_partition_is_read_and_idle():
    clock = Clock(Layout(TOPICS, 1, 1, 1, 0, 0, {}), idle_after=5)
    assert advance(clock, {INPUT: Progress(9, 700)}, quiet_for=60) == 0
    assert advance(clock, {INPUT: Progress(10, 800)}, quiet_for=1) == 0
    assert advance(clock, {INPUT: Progress(11, 900)}, quiet_for=60) == 0  # It has just woken.
    assert advance(clock, {INPUT: Progress(10, 800)}, quiet_for=60) > time.time() * 1000 - 60_000


def test_the_slowest_source_counts_once_all_that_it_forwarded_is_read():
    clock = Clock(Layout(TOPICS, 1, 1, 1, 1, 1, {}), idle_after=5)
    sources = {INPUT: Progress(10, 900), LABELS: Progress(3, 200)}
    behind, read = (sources | {JOIN: Progress(offset)} for offset in (9, 10))
    assert [advance(clock, behind, quiet_for=60) for _ in range(3)] == [0, 0, 0]
    assert [advance(clock, read, quiet_for=60) for _ in range(3)] == [0, 200, 200]
