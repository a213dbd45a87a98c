"""`stream-nb worker`."""

import ctypes
import gc
import signal
import sys
from contextlib import suppress

from consumers.http.server import serve
from consumers.logs import configure_logs
from consumers.worker import Worker
from stream_nb.cli.service import NO_FLAGS, ServiceFlags

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def worker(*, flags: ServiceFlags = NO_FLAGS) -> None:
    """Predict, learn and publish from Kafka, exactly once.

    Start more workers with the same settings, and they share the partitions and learn one model.
    SIGTERM or Ctrl-C stops one cleanly. A second Ctrl-C stops it at once, which is safe too.
    """
    settings = flags.load()
    configure_logs(settings.log)
    running = Worker(settings)

    def stop(number: int, _: object) -> None:
        running.stop()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    _reuse_memory()
    sys.setswitchinterval(0.0005)  # Or each step of a commit waits 5 ms for the interpreter.
    gc.freeze()  # The collector need never search what the imports have made.
    with flags.explaining(), serve(running, settings.http):
        running.run()


def _reuse_memory() -> None:
    """glibc would hand each batch's buffers back to the kernel, and fault them in for the next."""
    with suppress(AttributeError, OSError, TypeError):  # Another C library.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 8 << 20)
