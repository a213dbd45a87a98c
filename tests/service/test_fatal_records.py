"""A record that ends the process, or hangs it, becomes a dead letter too."""

import json
import os
import signal
import sys
import time

import numpy as np
import pytest

from consumers.kafka import Partition, Records
from consumers.worker import trial
from consumers.worker.formats import Formats
from stream_nb.settings.service import Settings
from tests.broker.topics import wait_for
from tests.faults.launcher import ForkingService
from tests.service.support import Group, events, headers

DECODER = {"decoder": f"{__name__}:fragile"}


def fragile(record):
    """A user's decoder."""
    if record == b"crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if record == b"exit":
        sys.exit(3)
    if record == b"hang":
        time.sleep(3600)
    return json.loads(record)


def test_workers_that_a_record_keeps_killing_set_it_aside(topics, tmp_path):
    kafka = {"session_timeout": 2, "transaction_timeout": 5}
    with ForkingService(topics, tmp_path, events=DECODER, kafka=kafka) as service:
        group = Group(service)
        group.send(events(50))
        topics.send(group.input, [b"crash"])
        group.send(events(50, 50))
        for _ in range(10):
            worker = service.start()
            wait_for(lambda w=worker: not w.alive or service.committed() == 101)
            if worker.alive:
                break
        assert worker.stop() == 0
    [letter] = group.rejected()
    assert (letter.value(), headers(letter)["stream-nb-reason"]) == (b"crash", "failed")
    assert "decoding it ended the process (Killed" in headers(letter)["stream-nb-message"]
    assert len(group.predictions()) == 100
    group.assert_learned(events(100))


@pytest.mark.parametrize(("value", "cause"), [(b"exit", "exit status 3"), (b"hang", "took over")])
def test_a_trial_blames_only_the_record_at_fault(value, cause, monkeypatch):
    settings, offsets = Settings(events=DECODER), np.arange(3)
    partition, nothing = Partition(settings.topics.input, 0), [None] * 3
    records = Records(partition, offsets, offsets, nothing, [value, b'{"x": 1}', b"bad"], nothing)
    monkeypatch.setattr(trial, "PATIENCE_SECONDS", 600)
    formats = Formats(settings)
    formats.trial.begin(partition, 0)
    try:
        with monkeypatch.context() as patch, pytest.raises(trial.FatalRecordError, match=cause):
            patch.setattr(trial, "PATIENCE_SECONDS", 0.1 if value == b"hang" else 600)
            formats.decode(records)
        rest = formats.decode(records.part(1))
        assert (len(rest), len(rest.rejections)) == (1, 1)
    finally:
        formats.trial.close()
