"""Run an iterator in a thread, ahead of whoever consumes it."""

import threading
from collections.abc import Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue


def prefetch[Item](items: Iterable[Item], depth: int = 2) -> Generator[Item]:
    """The same items and the same exception, made up to `depth` items early.

    The thread is a daemon, so that a pipe that never ends cannot keep the program from stopping.
    """
    queue: Queue[tuple[Item] | BaseException | None] = Queue(depth)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                queue.put((item,))
                if abandoned.is_set():
                    return
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    thread = threading.Thread(target=produce, name="read-ahead", daemon=True)
    thread.start()
    try:
        while (entry := queue.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
    finally:
        abandoned.set()
        with suppress(Empty):
            while True:
                queue.get_nowait()
        thread.join(timeout=1)
