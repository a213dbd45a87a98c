"""A worker's HTTP resources, and who may read them."""

import asyncio
import hmac
import re
import time
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from consumers.http.limits import RequestLimits
from consumers.http.queries import Queries
from consumers.http.served import NOT_READY, Refusal, Served
from consumers.metrics.prometheus import new_registry
from stream_nb.settings.http import HttpSettings

LOCAL_HOST = re.compile(r"(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class Routes:
    """A worker's endpoints.

    Health and metrics are open to all, and never wait for the engine. The model is guarded.
    """

    def __init__(self, worker: Served, settings: HttpSettings, loopback: bool) -> None:
        self._monitor, self._settings, self._loopback = worker.monitor, settings, loopback
        self._registry = new_registry(worker.monitor, settings)
        self._queries = Queries(worker, settings)
        self._scraper = ThreadPoolExecutor(1, "http-metrics")
        self.limits = RequestLimits(settings, worker.engine.settings.limits.record_bytes)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[_explain_refusals, self.limits.apply])
        app.router.add_get("/", self.index)
        app.router.add_get("/metrics", self.metrics)
        app.router.add_get("/healthz", self.health)
        app.router.add_get("/readyz", self.readiness)
        app.router.add_get("/model", self.model)
        app.router.add_post("/predict", self.predict)
        return app

    def close(self) -> None:
        self._queries.close()
        self._scraper.shutdown(wait=False, cancel_futures=True)

    async def index(self, _: web.Request) -> web.Response:
        return web.Response(text="stream-nb: GET /metrics /healthz /readyz /model, POST /predict\n")

    async def metrics(self, _: web.Request) -> web.Response:
        body = await asyncio.wrap_future(self._scraper.submit(generate_latest, self._registry))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(self, _: web.Request) -> web.Response:
        silence = time.monotonic() - self._monitor.last_beat
        if silence >= self._settings.stuck_seconds:
            message = f"the worker's loop has not turned for {silence:.0f} s"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message)
        return web.Response(text="ok\n")

    async def readiness(self, request: web.Request) -> web.Response:
        if self._monitor.stall or not self._monitor.ready:
            # The cause may quote a record, and this resource is open to all.
            cause = (
                "the worker makes no progress; its log says why"
                if self._monitor.stall
                else NOT_READY
            )
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        return await self.health(request)

    async def model(self, request: web.Request) -> web.Response:
        self._admit(request)
        name, tenant = map(request.query.get, ("name", "tenant"))
        return _json(await self._queries.model(name, tenant))

    async def predict(self, request: web.Request) -> web.Response:
        self._admit(request)
        return _json(await self.limits.with_body(request, self._queries.predict))

    def _admit(self, request: web.Request) -> None:
        """Guard what was learned from users' data."""
        if token := self._settings.token:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            right = given.isascii() and hmac.compare_digest(given.strip(), token)
            if not (right and scheme.lower() == "bearer"):
                message = "send the worker's token in the header Authorization: Bearer TOKEN"
                raise Refusal(HTTPStatus.UNAUTHORIZED, message)
        elif not self._loopback:
            message = "off loopback this needs a token: start the worker with STREAM_NB_HTTP__TOKEN"
            raise Refusal(HTTPStatus.FORBIDDEN, message)
        elif not LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
            # Any web page can point its own name at 127.0.0.1, and so read what is served there.
            message = (
                "ask at localhost or 127.0.0.1, or start the worker with STREAM_NB_HTTP__TOKEN"
            )
            raise Refusal(HTTPStatus.FORBIDDEN, message)


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


@web.middleware
async def _explain_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
        return web.json_response({"error": str(refusal)}, status=refusal.status, headers=challenge)
