"""Trying records in a process of their own, in case one of them ends whatever decodes it.

A crash in a native library, or a user's decoder that exits or hangs, leaves no error to catch.
Here it becomes one, and `retries.py` then sets the record aside like any other that fails.
"""

import logging
import math
import multiprocessing
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from consumers.kafka import Partition, Records
from consumers.state.log import Progress
from stream_nb.errors import TryLater

log = logging.getLogger(__name__)

TAKEOVERS = 3
"""So many in a row at one offset, with records to read, look like a crash that repeats itself."""
CAUTION_SECONDS = 300.0
PATIENCE_SECONDS = 30.0
"""For the trial of one batch, or of one record."""

NewDecoder = Callable[[], Callable[[Records], object]]


class FatalRecordError(Exception):
    """Decoding one of these records would end the worker."""


class Trial:
    """Does nothing until `begin` is called. `new_decoder` is pickled, for the other process."""

    def __init__(self, new_decoder: NewDecoder) -> None:
        self._new_decoder = new_decoder
        self._until = -math.inf
        self._child: _Child | None = None
        self._fatal: dict[tuple[Partition, int], str] = {}
        self._taken: dict[Partition, int] = {}

    def take_over(self, partition: Partition, at: Progress) -> Progress:
        """A restored position. If this process has been there before, no crash came between."""
        again = self._taken.get(partition) == at.offset
        self._taken[partition] = at.offset
        return at._replace(takeovers=0) if again else at

    def begin(self, partition: Partition, offset: int) -> None:
        """Try every record for a while, since workers have got no further than this."""
        log.warning(
            "%s has been taken over again and again at offset %d. In case a record ends the "
            "worker, records are first decoded in another process for a while",
            partition,
            offset,
        )
        self._until = time.monotonic() + CAUTION_SECONDS
        self._child = self._child or _Child(self._new_decoder)

    def check(self, records: Records) -> None:
        """Raise FatalRecordError unless it is safe to decode these records."""
        if time.monotonic() > self._until:
            self.close()
            return
        places = [(records.partition, offset) for offset in records.offsets.tolist()]
        if self._fatal.keys().isdisjoint(places) and self._try(records):
            for at, place in enumerate(places):
                if cause := self._try(records.part(at, at + 1)):
                    self._fatal[place], self._until = cause, time.monotonic() + CAUTION_SECONDS
                    break
        if cause := next(filter(None, map(self._fatal.get, places)), None):
            raise FatalRecordError(cause)

    def close(self) -> None:
        if self._child:
            self._child.end()
            self._child = None

    def _try(self, records: Records) -> str | None:
        child = self._child = self._child or _Child(self._new_decoder)
        if cause := child.decode(records):
            self.close()
        return cause


class _Child:
    def __init__(self, new_decoder: NewDecoder) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(new_decoder, theirs))
        self._process.start()
        theirs.close()
        try:
            self._pipe.recv()  # No record is to blame for a process that can't start.
        except EOFError:
            raise TryLater("the process in which records are tried did not start") from None

    def decode(self, records: Records) -> str | None:
        """What became of the process, unless it came through."""
        try:
            self._pipe.send(records)
            if not self._pipe.poll(PATIENCE_SECONDS):
                return f"decoding it took over {PATIENCE_SECONDS:g} s"
            self._pipe.recv()
        except EOFError, ConnectionError:
            self._process.join(PATIENCE_SECONDS)
            status = self._process.exitcode or 0
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return f"decoding it ended the process ({how})"
        return None

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(new_decoder: NewDecoder, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The worker ends it.
    decode = new_decoder()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(None)
            records = pipe.recv()
            with suppress(Exception):  # The worker meets these for itself.
                decode(records)
