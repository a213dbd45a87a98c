"""`stream-nb worker` with traps, forked from a server that has loaded the libraries and kernels.

Each is a process of its own, but starts in a moment where a fresh one takes seconds.
"""

import multiprocessing
import os
import subprocess
import sys

from stream_nb.cli.main import main
from tests.broker.service import Service, Worker
from tests.faults import traps

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.faults.preload", __name__])


class Fork(FORKS.Process):
    """As much of `subprocess.Popen` as a `Worker` needs."""

    returncode = FORKS.Process.exitcode

    def poll(self):
        return self.exitcode

    def wait(self, seconds=None):
        self.join(seconds)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired("stream-nb worker", seconds)
        return self.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)


class ForkedWorker(Worker):
    def __init__(self, arguments, log, port, sabotage):
        self.log, self.port = log, port
        log.touch()
        self.process = Fork(target=_run, args=(arguments, log, sabotage))
        self.process.start()


class ForkingService(Service):
    sabotage = None
    """A function that each new worker calls first, to break itself on purpose."""

    def launch(self, arguments, log, port):
        return ForkedWorker(arguments, log, port, self.sabotage)


def _run(arguments, log, sabotage):
    with log.open("w") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    traps.install(log)
    if sabotage:
        sabotage()
    sys.argv = ["stream-nb", *arguments]
    main()
