"""Serve a worker's HTTP resources from a thread of their own."""

import asyncio
import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

from aiohttp import web
from aiohttp.http import HttpProcessingError

from consumers.http.routes import Routes
from consumers.http.served import Served
from stream_nb.errors import UserError
from stream_nb.settings.http import HttpSettings

log = logging.getLogger(__name__)


@contextmanager
def serve(worker: Served, settings: HttpSettings) -> Iterator[str]:
    """Answer HTTP until the block ends. Yields the address, such as http://127.0.0.1:8000."""
    with _listen(settings) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        loopback = ip_address(host).is_loopback
        routes = Routes(worker, settings, loopback)
        app = routes.application()
        runner = web.AppRunner(app, access_log=None, logger=_protocol_log(), shutdown_timeout=1)
        loop = asyncio.new_event_loop()
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.SockSite(runner, listener).start())
        assert runner.server
        sweep = loop.create_task(routes.limits.sweep(runner.server))
        thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
        thread.start()
        log.info("HTTP on %s", url)
        if not (loopback or settings.token):
            log.info("/model and /predict are off: set STREAM_NB_HTTP__TOKEN to serve them here")
        try:
            yield url
        finally:
            asyncio.run_coroutine_threadsafe(_shut_down(runner, sweep), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            routes.close()
            loop.close()


async def _shut_down(runner: web.AppRunner, sweep: asyncio.Task[None]) -> None:
    """aiohttp leaves the tasks that still read a refused body."""
    sweep.cancel()
    await runner.cleanup()
    left = asyncio.all_tasks() - {asyncio.current_task()}
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)


def _listen(settings: HttpSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"port {settings.port} on {settings.host} is taken, perhaps by another worker:"
                " set http.port or STREAM_NB_HTTP__PORT to another, or to 0 for any free one"
            ) from error
        raise UserError(f"can't serve HTTP at http.host and http.port: {error.strerror}") from error


def _protocol_log() -> logging.Logger:
    """Where aiohttp reports. It quotes a malformed header, which may be the token: drop those."""
    logger = logging.getLogger("aiohttp.server")
    logger.addFilter(_not_malformed_request)
    return logger


def _not_malformed_request(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
