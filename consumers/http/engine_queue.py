"""Requests queue for the worker's engine, and are answered together under one hold of its lock."""

import asyncio
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar, cast

from consumers.http.served import NOT_READY, Refusal, Served
from stream_nb.engine.engine import Engine

Item = TypeVar("Item")
Answer = TypeVar("Answer")

PATIENCE_SECONDS = 5.0
SLICE_SECONDS = 0.05
"""The engine is awaited in slices, between which health and metrics are served."""
BEHIND_RECORDS, GATHER_SECONDS = 10_000, 0.05
"""While the worker is behind, requests gather for a while, since each hold slows the worker."""


class _Pending(NamedTuple):
    items: list[Any]
    answers: asyncio.Future[Sequence[Any]]


class EngineQueue:
    """Lives on the HTTP thread's event loop."""

    def __init__(self, worker: Served) -> None:
        self._worker = worker
        self._waiting: dict[Callable[[Engine, list[Any]], Any], _Pending] = {}

    async def ask(self, question: Callable[[Engine], Answer]) -> Answer:
        """Call `question` between two of the worker's batches."""
        return await self.ask_together(lambda engine, _: [question(engine)], None)

    async def ask_together(
        self, question: Callable[[Engine, list[Item]], Sequence[Answer]], item: Item
    ) -> Answer:
        """Like `ask`, but one call answers the items of all who are waiting with this question."""
        if not self._waiting:
            self._draining = asyncio.create_task(self._drain())
        items, answers = self._waiting.setdefault(question, _Pending([], asyncio.Future()))
        place = len(items)
        items.append(item)
        return cast(Answer, (await asyncio.shield(answers))[place])

    async def _drain(self) -> None:
        monitor, lock = self._worker.monitor, self._worker.lock
        deadline = time.monotonic() + PATIENCE_SECONDS
        if sum(monitor.lags.values()) > BEHIND_RECORDS:
            await asyncio.sleep(GATHER_SECONDS)
        while not lock.acquire(timeout=SLICE_SECONDS):
            if time.monotonic() > deadline:
                self._answer_all("the worker is busy")
                return
            await asyncio.sleep(0)
        try:
            self._answer_all(None if monitor.ready else NOT_READY)
        finally:
            lock.release()

    def _answer_all(self, obstacle: str | None) -> None:
        waiting, self._waiting = self._waiting, {}
        for question, pending in waiting.items():
            try:
                if obstacle:
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{obstacle}; try again")
                pending.answers.set_result(question(self._worker.engine, pending.items))
            except Exception as error:
                pending.answers.set_exception(error)
