"""Requests queue for the worker's engine on one thread, so that the event loop never waits."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus

from consumers.http.served import NOT_READY, Refusal, Served
from stream_nb.engine.engine import Engine

AnswerEach = Callable[[list[bytes]], Sequence[bytes | None]]

PATIENCE_SECONDS = 5.0
BEHIND_RECORDS, GATHER_SECONDS = 10_000, 0.05
"""While the worker is behind, requests gather for a while, since each hold of its lock slows it."""
MOST_TOGETHER = 128


class EngineQueue:
    """Runs requests on the engine.

    One request is worked on at a time, so the memory that they need doesn't add up.
    """

    def __init__(self, worker: Served, answer_each: AnswerEach) -> None:
        self._worker, self._answer_each = worker, answer_each
        self._thread = ThreadPoolExecutor(1, "http-engine")
        self._gathered: list[tuple[bytes, asyncio.Future[bytes | None]]] = []
        self._draining: asyncio.Task[None] | None = None

    @contextmanager
    def engine(self) -> Iterator[Engine]:
        """The engine between two of the worker's batches. Never for the event loop."""
        if not self._worker.lock.acquire(timeout=PATIENCE_SECONDS):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the worker is busy; try again")
        try:
            if not self._worker.monitor.ready:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{NOT_READY}; try again")
            yield self._worker.engine
        finally:
            self._worker.lock.release()

    async def run[Answer](self, work: Callable[..., Answer], *arguments: object) -> Answer:
        """Call `work` on the queue's thread, unless the request is cancelled first."""
        if sum(self._worker.monitor.lags.values()) > BEHIND_RECORDS:
            await asyncio.sleep(GATHER_SECONDS)
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def together(self, body: bytes) -> bytes | None:
        """What `answer_each` gives for this body. One call serves all that are waiting."""
        answer: asyncio.Future[bytes | None] = asyncio.Future()
        self._gathered.append((body, answer))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await answer

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _drain(self) -> None:
        while self._gathered:
            taken: list[asyncio.Future[bytes | None]] = []
            try:
                answers = await self.run(self._answer_gathered, taken)
            except Exception as error:
                for waiting in taken:
                    if not waiting.done():
                        waiting.set_exception(error)
            else:
                for waiting, answer in zip(taken, answers, strict=True):
                    if not waiting.done():
                        waiting.set_result(answer)

    def _answer_gathered(self, taken: list[asyncio.Future[bytes | None]]) -> Sequence[bytes | None]:
        """The event loop only appends to the list, so its front is this thread's to take."""
        group = self._gathered[:MOST_TOGETHER]
        del self._gathered[: len(group)]
        taken += (waiting for _, waiting in group)
        return self._answer_each([body for body, _ in group])
