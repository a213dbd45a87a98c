"""Questions put to a running worker's model."""

import asyncio
import copy
import time
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import msgspec
import numpy as np

from consumers.http.engine_queue import EngineQueue
from consumers.http.served import SMALL_BYTES, Refusal, Served
from stream_nb.engine import Engine
from stream_nb.engine.records.outcome import Outcome, Source
from stream_nb.errors import UserError
from stream_nb.evaluation.standings import Standings
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.output import Answers, write_json
from stream_nb.model.keys import Kind
from stream_nb.model.statistics import Statistics
from stream_nb.model.summary import TELLING_WORDS, priors_of, summarize
from stream_nb.settings.http import HttpSettings
from stream_nb.table.events import Events

CATEGORIES = 100
COPIED_BYTES = 32 << 20
"""A summary reads a larger array than this while the worker learns on, rather than copy it."""
NUMBER_BYTES = 25
"""About what JSON needs for one number and the punctuation around it."""


class Queries:
    """It reads the model between two of the worker's batches, and never learns."""

    def __init__(self, worker: Served, settings: HttpSettings) -> None:
        self._worker, self._output, self._settings = worker, worker.output, settings
        self._last_decoder: Decoder | None = None
        self._queue = EngineQueue(worker, self._predict_each)
        self._summaries = ThreadPoolExecutor(1, "http-model")  # No prediction waits for one.

    @property
    def _decoder(self) -> Decoder:
        """It follows the engine, which `serve` replaces when there is a newer model."""
        settings, last = self._worker.engine.settings, self._last_decoder
        if last is None or last.settings is not settings.events:
            last = self._last_decoder = Decoder(settings.events, settings.limits, per=settings.per)
        return last

    async def predict(self, body: bytes) -> bytes:
        """The prediction for a JSON event, or an array of them for an array."""
        is_single = len(body) <= SMALL_BYTES and body.startswith(b"{")
        if is_single and (answer := await self._queue.together(body)):
            return answer
        return await self._queue.run(self._predict, body)

    async def model(self, name: str | None, tenant: str | None = None) -> bytes:
        """The summary of a model, by default the champion. The worker waits only for a copy.

        Of a model that has tenants, it is that of one tenant, or else the list of the worst.
        """
        models = self._worker.engine.settings.models
        if name and name not in models:
            message = f"no model is named {name!r}; there are: {', '.join(models)}"
            raise Refusal(HTTPStatus.NOT_FOUND, message)
        return await asyncio.wrap_future(self._summaries.submit(self._describe, name, tenant))

    def close(self) -> None:
        self._queue.close()
        self._summaries.shutdown(wait=False, cancel_futures=True)

    def _predict_each(self, bodies: list[bytes]) -> list[bytes | None]:
        """Single events as one batch. A rejected one gets None, and goes alone for its cause."""
        events = self._decoder.decode_json(bodies)
        with self._queue.engine() as engine:
            outcome = engine.predict(events, _now(events))
        answers = dict(zip(outcome.records.tolist(), self._write(outcome), strict=True))
        return list(map(answers.get, range(len(bodies))))

    def _predict(self, body: bytes) -> bytes:
        events, most = self._decoder.decode_json([body]), self._settings.max_events
        if len(events) > most:
            message = f"{len(events):,} events are past http.max_events ({most:,})"
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        if events.rejections:
            raise Refusal(HTTPStatus.BAD_REQUEST, events.rejections[0].message)
        with self._queue.engine() as engine:
            self._check_size(_answer_bytes(engine, events), "send fewer events at once")
            outcome = engine.predict(events, _now(events))
        if outcome.rejections:
            raise Refusal(HTTPStatus.BAD_REQUEST, _first_fault(outcome))
        if outcome.names is not None:
            sizes = np.array([*(len(name) + NUMBER_BYTES for name in outcome.classes), 0])
            self._check_size(int(sizes.take(outcome.names).sum()), "send fewer events at once")
        return self._write(outcome)[0] if len(events) else b"[]"

    def _write(self, outcome: Outcome) -> list[bytes]:
        return write_json(Answers.of(outcome, keep=self._output.keep, top=self._output.top))[1]

    def _describe(self, name: str | None, tenant: str | None) -> bytes:
        with self._queue.engine() as engine:
            tenants = engine.tenants.get(name or engine.settings.champion)
            scores = tenants.scores(tenant) if tenants else []
        if tenants and tenant is None:
            standings = Standings.of(scores)
            answer = {"observations": standings.learned, "tenants": standings.to_dict()}
        else:
            answer = self._summarize(name, tenant)
            answer |= {"tenant": scores[0]._asdict()} if scores else {}
        return msgspec.json.encode(answer, enc_hook=float)

    def _summarize(self, name: str | None, tenant: str | None) -> dict[str, Any]:
        with self._queue.engine() as engine:
            try:
                learner = engine.model(name) if tenant is None else engine.tenant(tenant, name)
            except UserError as error:
                raise Refusal(HTTPStatus.NOT_FOUND, str(error)) from None
            statistics, priors = learner.statistics, priors_of(learner)
            listed = sum(
                min(size, CATEGORIES if group[0] == Kind.CATEGORICAL else TELLING_WORDS)
                for group, size in statistics.tokens.items()
            )
            numbers = (5 * statistics.gaussians + listed) * len(statistics.classes)
            self._check_size(numbers * NUMBER_BYTES, "use stream-nb model export, and inspect")
            statistics = _snapshot(statistics)
        return summarize(statistics, CATEGORIES, priors).to_dict()

    def _check_size(self, size: int, remedy: str) -> None:
        if size > (most := self._settings.max_answer_bytes):
            message = f"an answer of about {size:,} bytes is past http.max_answer_bytes ({most:,})"
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"{message}; {remedy}")


def _now(events: Events) -> Source:
    """An event that states no time of its own has that of its request."""
    return Source(times=np.full(events.records.max(initial=0) + 1, int(1000 * time.time())))


def _answer_bytes(engine: Engine, events: Events) -> int:
    """About what the probabilities will take. The names of tenants' classes are not known yet."""
    classes = engine.model().statistics.classes
    each = sum(map(len, classes)) + NUMBER_BYTES * len(classes)
    if events.tenants and (tenants := engine.tenants.get(engine.settings.champion)):
        tenants.refresh()
        each = NUMBER_BYTES * tenants.most_classes_of(events.tenants.names)
    return len(events) * each


def _snapshot(statistics: Statistics) -> Statistics:
    """For reading only. Slots and classes are only ever added, so a shared array stays valid."""
    snapshot, state = copy.copy(statistics), statistics.state
    snapshot.keys = statistics.keys.copy()
    snapshot.state = type(state)(*(a.copy() if a.nbytes <= COPIED_BYTES else a for a in state))
    return snapshot


def _first_fault(outcome: Outcome) -> str:
    """Why an event was rejected, and in an array, which."""
    events = outcome.events
    if not events.in_array:
        return outcome.rejections[0].message
    row = np.setdiff1d(np.arange(len(events)), outcome.rows)[0]
    why = next(r.message for r in outcome.rejections if r.payload == events.payloads[row])
    return f"event {row} (counting from 0): {why}"
