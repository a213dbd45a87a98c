"""Traps that a test can set in a worker from outside. The product has no such hooks.

A test writes "STEP ACTION" to the file `trap` in the service's folder. The first worker to reach
that step renames the file to `sprung-PID`, and then takes the action.
"""

import os
import signal
import time

from consumers.kafka import Interrupted
from consumers.kafka.confluent.writer import ConfluentWriter
from consumers.kafka.python.writer import PythonWriter
from consumers.state import commit
from consumers.state.commit import Transactions
from consumers.state.restore import Restore
from stream_nb.engine import Engine
from tests.faults.reference import POISON

COMMIT_STEPS = [
    "predictions",
    "dead-letters",
    "waiting",
    "state",
    "flushed",
    "offsets",
    "committed",
]
LABEL_STEP = "forwarded"


class Traps:
    def __init__(self, folder):
        self.trap, self.sprung = folder / "trap", folder / f"sprung-{os.getpid()}"
        self.writer = None

    def reach(self, step, pulse=None):
        try:
            wanted, action = self.trap.read_text().split()
            if wanted != step:
                return
            self.trap.rename(self.sprung)
        except FileNotFoundError, ValueError:
            return
        try:
            if step in (*COMMIT_STEPS[:5], LABEL_STEP):
                self.writer.flush()  # Records that never left the process would prove nothing.
        finally:
            self.act(action, step, pulse)

    def act(self, action, step, pulse):
        if action == "error":
            raise Interrupted(f"a failure was injected at {step}")
        if action == "hold":
            while self.sprung.exists():
                pulse()
                time.sleep(0.02)
        else:
            os.kill(os.getpid(), {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}[action])


def around(owner, name, before=None, after=None):
    """Have a method call these with its own arguments."""
    method = getattr(owner, name)

    def wrapped(*arguments, **options):
        if before:
            before(*arguments)
        result = method(*arguments, **options)
        if after:
            after(*arguments)
        return result

    setattr(owner, name, wrapped)


def install(log):
    traps = Traps(log.parent)
    if int(log.stem.rpartition("-")[2]) % 2:  # Every other worker writes checkpoints in pages.
        commit.PAGE_BYTES = commit.LEAST_PAGE_BYTES = 30_000

    def at(step):
        return lambda *_: traps.reach(step)

    def before_commit(_, shards, interval, *__):
        due = any(shard.checkpoint_due(time.time(), interval) for shard in shards)
        if due and not any(shard.changed or shard.needs_checkpoint for shard in shards):
            traps.reach("idle-checkpoint")

    def fail_on_poison(_engine, _shard, events, *_):
        if events.ids is not None and POISON in events.id_texts:
            raise ArithmeticError("a failure was injected for this record")

    around(Engine, "process", after=fail_on_poison)
    around(Transactions, "publish", after=at("predictions"))
    around(Transactions, "commit", before=before_commit)
    around(Transactions, "_send_dead_letters", after=at("dead-letters"))
    around(Transactions, "_send_forward", after=at(LABEL_STEP))
    around(Transactions, "_send_waiting", after=at("waiting"))
    around(Transactions, "_append_state", after=at("state"))
    for writer in (ConfluentWriter, PythonWriter):
        around(writer, "begin", before=lambda self: setattr(traps, "writer", self))
        around(writer, "send_offsets", before=at("flushed"), after=at("offsets"))
        around(writer, "commit", after=at("committed"))
    around(Restore, "run", after=lambda self, *_: traps.reach("restore", self._pulse))
