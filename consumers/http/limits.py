"""Bounds on what clients can hold of a worker: connections, memory and time."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from consumers.http.served import SMALL_BYTES, Refusal
from stream_nb.settings.http import HttpSettings

IDLE_SECONDS = 75.0
SWEEP_SECONDS = 0.1


class RequestLimits:
    """Lives on the event loop. A small request is never refused for what others hold."""

    def __init__(self, settings: HttpSettings, body_bytes: int) -> None:
        self._settings, self._body_bytes = settings, body_bytes
        self._free = 2 * max(settings.max_answer_bytes, body_bytes)
        self._last_used: dict[web.RequestHandler, float] = {}

    @web.middleware
    async def apply(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Give a request its time, and keep its answer accounted for until it has been sent."""
        self._last_used[request.protocol] = time.monotonic()
        seconds = self._settings.timeout
        try:
            async with asyncio.timeout(seconds):
                response = await handler(request)
        except TimeoutError:
            late = HTTPStatus.SERVICE_UNAVAILABLE
            status = late if request.content.is_eof() else HTTPStatus.REQUEST_TIMEOUT
            raise Refusal(status, f"the request took over http.timeout ({seconds:g} s)") from None
        if (size := response.content_length or 0) > SMALL_BYTES and request.path != "/metrics":
            with self._holding() as hold:
                hold(size)
                await _send(request, response, seconds)
        return response

    @contextmanager
    def _holding(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that sets how many bytes the block holds, or refuses."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if size > SMALL_BYTES:
                if size - held > self._free:
                    message = "too many large requests are under way; try again"
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message)
                self._free, held = self._free + held - size, size

        try:
            yield hold
        finally:
            self._free += held

    async def with_body(
        self, request: web.Request, answer: Callable[[bytes], Awaitable[bytes]]
    ) -> bytes:
        """Read a request's body, and keep it accounted for until it has its `answer`."""
        chunks, size = [], 0
        with self._holding() as hold:
            try:
                async for chunk in request.content.iter_any():
                    size += len(chunk)
                    if size > self._body_bytes:
                        message = f"the body is past limits.record_bytes ({self._body_bytes:,})"
                        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
                    hold(size)
                    chunks.append(chunk)
                body = b"".join(chunks)
            except web.RequestPayloadError, ConnectionError:
                message = "the body is cut short, or not encoded as its headers say"
                raise Refusal(HTTPStatus.BAD_REQUEST, message) from None
            finally:
                chunks.clear()
            return await answer(body)

    async def sweep(self, server: web.Server) -> None:
        """Close idle connections, and past the limit those unused longest: a probe gets in."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            now = time.monotonic()
            used = self._last_used = {c: self._last_used.get(c, now) for c in server.connections}
            idle = max(IDLE_SECONDS, 2 * self._settings.timeout)
            for rank, connection in enumerate(sorted(used, key=lambda c: -used[c])):
                is_spare = rank >= self._settings.max_connections or now - used[connection] > idle
                if is_spare and connection.transport:
                    connection.transport.abort()


async def _send(request: web.Request, response: web.StreamResponse, seconds: float) -> None:
    """Hang up on a client that doesn't take its answer."""
    try:
        async with asyncio.timeout(seconds):
            await response.prepare(request)
            await response.write_eof()
    except TimeoutError, ConnectionError:
        if request.transport:
            request.transport.abort()
