"""A saved model's predictions for new rows. Nothing is learned."""

from typing import Any, NamedTuple

import numpy as np

from stream_nb.engine import Engine, EngineSettings
from stream_nb.errors import UserError
from stream_nb.formats.files.chunk import Remarks
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.writer import Predictions
from stream_nb.model.arrays import NO_CLASS
from stream_nb.model.batch import Batch
from stream_nb.model.keys import field_of
from stream_nb.model.saved import SavedModels, StrPath
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.replay.feed import Feed, Listener, Progress, rows_of
from stream_nb.settings.events import EventSettings

MOST_NAMED = 8


class Predicted(NamedTuple):
    """How many rows got a prediction, and what was wrong with the input."""

    events: int
    remarks: Remarks


def predict(
    model: StrPath | SavedModels,
    data: Any,
    output: StrPath,
    *,
    name: str | None = None,
    reading: ReadOptions | None = None,
    progress: Listener | None = None,
) -> Predicted:
    """Write the rows to `output` with predictions. A row that is rejected keeps its place, empty.

    `name` chooses among a file's models. The other arguments are those of `replay`.
    """
    saved = model if isinstance(model, SavedModels) else SavedModels.load(model)
    chosen = saved.choose(name)
    engine = Engine(
        EngineSettings(EventSettings.stored(saved.events), models={"": chosen.settings})
    )
    engine.views[""].learner = learner = chosen.learner()
    if not learner.statistics.classes:
        raise UserError("this model has learned nothing, so it cannot predict")
    keys = learner.statistics.keys[PRIOR_SLOT + 1 :]
    known = list(dict.fromkeys(filter(None, map(field_of, keys))))
    feed = Feed(data, engine, reading, keep_text=True, also=known)
    absent, events = set(known), 0
    with feed.opened(output) as writer:
        assert writer
        for part in feed:
            outcome, size = engine.predict(part.events), len(part.events)
            feed.reject(part.source, outcome.rejections)
            events += len(outcome.rows)
            if absent:
                absent -= _fields(outcome.batch)
            said = Predictions(
                outcome.classes,
                np.full(size, NO_CLASS),
                np.zeros((size, len(outcome.classes))),
                np.zeros(size, np.int32),
            )
            said.predicted[outcome.rows], said.known[outcome.rows] = (
                outcome.predicted,
                outcome.known,
            )
            said.probabilities[outcome.rows] = outcome.probabilities
            writer.write(rows_of(part, np.arange(size)), said)
            if progress:
                progress(Progress(feed.rows, part.fraction))
        feed.require_events(events)
        missing = [field for field in known if field in absent]
        listed = ", ".join(missing[:MOST_NAMED]) + (", …" if missing[MOST_NAMED:] else "")
        if known and missing == known:
            raise UserError(f"the rows have none of the model's features: {listed}")
    if missing:
        feed.note(f"no row has a value for these features of the model: {listed}")
    return Predicted(events, feed.remarks())


def _fields(batch: Batch) -> set[str]:
    _, codes, values = batch.cells
    used = np.flatnonzero(np.bincount(codes[~np.isnan(values)]))
    return {field_of(batch.keys[code]) for code in used.tolist()}
