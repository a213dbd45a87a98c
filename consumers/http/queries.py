"""Questions put to a running worker's model."""

import asyncio
from http import HTTPStatus

import msgspec
import numpy as np

from consumers.http.engine_queue import EngineQueue
from consumers.http.served import Refusal, Served
from stream_nb.engine.engine import Engine
from stream_nb.engine.outcome import Outcome
from stream_nb.engine.wire import encode_predictions
from stream_nb.formats.decoder import Decoder
from stream_nb.model.learner import Learner
from stream_nb.model.statistics import Statistics
from stream_nb.model.summary import summarize

SMALL_BYTES = 16_384


class Queries:
    """It reads the model between two of the worker's batches, and never learns."""

    def __init__(self, worker: Served, most_events: int) -> None:
        self._worker, self._most_events = worker, most_events
        settings = worker.engine.settings
        self._decoder = Decoder(settings.events, settings.limits)
        self._queue = EngineQueue(worker)

    async def predict(self, body: bytes) -> bytes:
        """The prediction for a JSON event, or an array of them for an array."""
        is_small = len(body) <= SMALL_BYTES and body.startswith(b"{")
        if is_small and (answer := await self._queue.ask_together(self._predict_each, body)):
            return answer
        events = self._decoder.decode_json([body])
        if len(events) > self._most_events:
            message = f"{len(events):,} events are past http.max_events ({self._most_events:,})"
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        if events.rejections:
            raise Refusal(HTTPStatus.BAD_REQUEST, events.rejections[0].message)
        outcome = await self._queue.ask(lambda engine: engine.predict(events))
        if outcome.rejections:
            raise Refusal(HTTPStatus.BAD_REQUEST, _first_fault(outcome))
        return encode_predictions(outcome)[1][0] if len(events) else b"[]"

    async def model(self, name: str | None) -> bytes:
        """The summary of a model, by default the champion. The worker waits only for a copy."""
        models = self._worker.engine.settings.models
        if name and name not in models:
            message = f"no model is named {name!r}; there are: {', '.join(models)}"
            raise Refusal(HTTPStatus.NOT_FOUND, message)
        statistics = await self._queue.ask(lambda engine: _copy(engine.model(name)))
        summary = await asyncio.to_thread(summarize, statistics)
        return msgspec.json.encode(summary.to_dict(), enc_hook=float)

    def _predict_each(self, engine: Engine, bodies: list[bytes]) -> list[bytes | None]:
        """Single events as one batch. A rejected one gets None, and goes alone for its cause."""
        outcome = engine.predict(self._decoder.decode_json(bodies))
        answers = dict(zip(*encode_predictions(outcome), strict=True))
        return list(map(answers.get, range(len(bodies))))


def _copy(learner: Learner) -> Statistics:
    statistics = Statistics(learner.settings)
    statistics.merge(learner.statistics)
    return statistics


def _first_fault(outcome: Outcome) -> str:
    """Why an event was rejected, and in an array, which."""
    events = outcome.events
    if not events.in_array:
        return outcome.rejections[0].message
    row = np.setdiff1d(np.arange(len(events)), outcome.rows)[0]
    why = next(r.message for r in outcome.rejections if r.payload == events.payloads[row])
    return f"event {row} (counting from 0): {why}"
