"""Requests take turns with the worker at its engine. All that are waiting share one turn."""

import asyncio
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar, cast

from consumers.monitor.monitor import Monitor
from stream_nb.engine.engine import Engine

Item = TypeVar("Item")
Answer = TypeVar("Answer")

PATIENCE_SECONDS = 5.0
SPELL_SECONDS = 0.05
"""The engine is awaited in spells, between which health and metrics are served."""
BEHIND_RECORDS, GATHER_SECONDS = 10_000, 0.05
"""While the worker is behind, a turn waits for more requests, since each turn slows the worker."""
NOT_READY = "the worker is waiting for Kafka, or restoring its model"


class Refusal(Exception):
    """A request that gets an error, which names the cause."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Askers(NamedTuple):
    items: list[Any]
    answers: asyncio.Future[Sequence[Any]]


class Turns:
    """Lives on the HTTP thread's event loop."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._waiting: dict[Callable[[Engine, list[Any]], Any], _Askers] = {}

    async def ask(self, question: Callable[[Engine], Answer]) -> Answer:
        """Call `question` between two of the worker's batches."""
        return await self.ask_together(lambda engine, _: [question(engine)], None)

    async def ask_together(
        self, question: Callable[[Engine, list[Item]], Sequence[Answer]], item: Item
    ) -> Answer:
        """Like `ask`, but one call answers the items of all who are waiting with this question."""
        if not self._waiting:
            self._turn = asyncio.create_task(self._take_turn())
        items, answers = self._waiting.setdefault(question, _Askers([], asyncio.Future()))
        place = len(items)
        items.append(item)
        return cast(Answer, (await asyncio.shield(answers))[place])

    async def _take_turn(self) -> None:
        monitor, deadline = self._monitor, time.monotonic() + PATIENCE_SECONDS
        if sum(monitor.lags.values()) > BEHIND_RECORDS:
            await asyncio.sleep(GATHER_SECONDS)
        while not monitor.lock.acquire(timeout=SPELL_SECONDS):
            if time.monotonic() > deadline:
                self._answer_all("the worker is busy")
                return
            await asyncio.sleep(0)
        try:
            self._answer_all(None if monitor.ready else NOT_READY)
        finally:
            monitor.lock.release()

    def _answer_all(self, obstacle: str | None) -> None:
        waiting, self._waiting = self._waiting, {}
        for question, askers in waiting.items():
            try:
                if obstacle:
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{obstacle}; try again")
                askers.answers.set_result(question(self._monitor.engine, askers.items))
            except Exception as error:
                askers.answers.set_exception(error)
