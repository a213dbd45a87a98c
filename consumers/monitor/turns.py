"""Requests take turns with the worker at its engine. All that are waiting share one turn."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

from consumers.monitor.monitor import Monitor
from stream_nb.engine.engine import Engine

Answer = TypeVar("Answer")

PATIENCE_SECONDS = 5.0
SPELL_SECONDS = 0.05
"""The engine is awaited in spells, between which health and metrics are served."""
BEHIND_RECORDS, REST_SECONDS = 10_000, 0.04
"""While the worker is behind, HTTP rests after each turn, so that requests come in groups.

Each wake-up takes the interpreter from the worker, and costs several times a request's own work.
"""
NOT_READY = "the worker is waiting for Kafka, or restoring its model"


class Refusal(Exception):
    """A request that gets an error, which names the cause."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Turns:
    """Lives on the HTTP thread's event loop."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._waiting: list[tuple[Callable[[Engine], Any], asyncio.Future[Any]]] = []

    async def ask(self, question: Callable[[Engine], Answer]) -> Answer:
        """Call `question` between two of the worker's batches."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        if not self._waiting:
            self._turn = asyncio.create_task(self._take_turn())
        self._waiting.append((question, answer))
        return await answer

    async def _take_turn(self) -> None:
        monitor, deadline = self._monitor, time.monotonic() + PATIENCE_SECONDS
        while not monitor.lock.acquire(timeout=SPELL_SECONDS):
            if time.monotonic() > deadline:
                self._answer_all("the worker is busy")
                return
            await asyncio.sleep(0)
        try:
            self._answer_all(None if monitor.ready else NOT_READY)
        finally:
            monitor.lock.release()
        if sum(monitor.lags.values()) > BEHIND_RECORDS:
            await asyncio.sleep(0)  # The answers go out first.
            time.sleep(REST_SECONDS)

    def _answer_all(self, obstacle: str | None) -> None:
        waiting, self._waiting = self._waiting, []
        for question, answer in waiting:
            if answer.cancelled():
                continue
            try:
                if obstacle:
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{obstacle}; try again")
                answer.set_result(question(self._monitor.engine))
            except Exception as error:
                answer.set_exception(error)
