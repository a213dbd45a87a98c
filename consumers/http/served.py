"""What the HTTP side needs of a worker, and how it says no."""

import threading
from http import HTTPStatus
from typing import Protocol

from consumers.metrics.monitor import Monitor
from stream_nb.engine.engine import Engine
from stream_nb.settings.output import OutputSettings

NOT_READY = "the worker is waiting for Kafka or its registry, or restoring its model"
SMALL_BYTES = 16_384
"""A body or an answer up to this size is too small to need a limit of its own."""


class Served(Protocol):
    """A worker. Its engine may be used only while its lock is held."""

    engine: Engine
    lock: threading.RLock
    monitor: Monitor
    output: OutputSettings


class Refusal(Exception):
    """A request that gets an error, which names the cause."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
