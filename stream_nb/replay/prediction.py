"""A saved model's predictions for new rows. Nothing is learned."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from stream_nb.display import listed
from stream_nb.engine import Engine, Outcome
from stream_nb.engine.engine import ONLY_SHARD
from stream_nb.engine.opening import open_saved
from stream_nb.engine.records.input import event_times
from stream_nb.engine.task.deriver import TOO_LATE
from stream_nb.engine.windows.windows import Windows
from stream_nb.errors import UserError
from stream_nb.features.short_texts import words_of
from stream_nb.formats.files.chunk import Malformed, Remarks
from stream_nb.formats.files.lines import text_frame
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.writer import Predictions, Rows
from stream_nb.model.arrays import NO_CLASS
from stream_nb.model.keys import field_of
from stream_nb.model.saved import SavedModels, StrPath
from stream_nb.model.statistics import Statistics
from stream_nb.replay.feed import Feed, Listener, Progress, predictions_of, rows_of
from stream_nb.replay.sources import Part, require_times
from stream_nb.table.times import NO_TIME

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
    json: bool = False,
    time: str | None = None,
    reading: ReadOptions | None = None,
    progress: Listener | None = None,
) -> Predicted:
    """Write the rows to `output` with predictions. A bad row keeps its place, with its `error`.

    `name` chooses among a file's models, and `json` writes JSON Lines whatever the input is.
    `time` names the rows' time, if the model's name for it won't do. The rest are as for `replay`.
    """
    saved = model if isinstance(model, SavedModels) else SavedModels.load(model)
    chosen = saved.choose(name)
    if time:
        saved = msgspec.structs.replace(saved, events=saved.events | {"time": time})
    engine = open_saved(saved, name)
    if not engine.learned():
        raise UserError("this model has learned nothing, so it cannot predict")
    require_times(data, settings := engine.settings)
    (statistics := Statistics(chosen.settings)).add_keys(keys := chosen.keys)
    known = list(dict.fromkeys(filter(None, map(field_of, keys))))
    feed = Feed(data, engine, reading, keep_text=True, also=known)
    absent, unlearned, learned, events = set(known), set(known), set(keys), 0
    with feed.opened(output, json) as writer:
        assert writer
        for part in feed:
            if not events and any(each.by for each in settings.events.derived.values()):
                feed.note(_begin_windows(engine, saved, part))
            outcome = engine.predict(part.events, part.source, ONLY_SHARD)
            feed.reject(part.source, outcome.rejections)
            events += len(outcome.rows)
            if unlearned:
                used = outcome.batch.used_keys()
                absent -= set(map(field_of, used))
                telling = (k for k in used if k in learned or words_of(statistics, k))
                unlearned -= set(map(field_of, telling))
            writer.write(*_every_row(part, outcome))
            if progress:
                progress(Progress(feed.rows, part.fraction))
        feed.require_events(events)
        if known and len(absent) == len(known):
            names = listed(known, MOST_NAMED)
            raise UserError(f"the rows have none of the model's features: {names}")
    if late := engine.shard(ONLY_SHARD).counts[TOO_LATE]:
        feed.note(f"rows that have no windows, being far out of the order of time: {late:,}")
    if missing := [field for field in known if field in absent]:
        names = listed(missing, MOST_NAMED)
        feed.note(f"no row has a value for these features of the model: {names}")
    if new := [field for field in known if field in unlearned and field not in absent]:
        feed.note(
            "every value of these features is new to the model, and gives no evidence; check "
            f"that they are spelled as when it learned: {listed(new, MOST_NAMED)}"
        )
    return Predicted(events, feed.remarks())


def _begin_windows(engine: Engine, saved: SavedModels, first: Part) -> str:
    """Go on from the model's own windows if the rows come after their events. Returns a note."""
    shard, times = engine.shard(ONLY_SHARD), event_times(first.events, first.source)
    shard.windows = Windows(shard.cache)
    shard.windows.inherit(saved.handover.windows if saved.handover else ())
    times = times[times != NO_TIME]
    if len(times) and NO_TIME < shard.windows.latest <= times[0]:
        return "the windows of [derived] go on from those that were saved with the model"
    shard.windows = Windows(shard.cache)
    return "the windows of [derived] begin empty, and hold only these rows"


def _every_row(part: Part, outcome: Outcome) -> tuple[Rows, Predictions]:
    """All of a part's rows in the input's order, each with its prediction or its error."""
    events = part.events
    rows, said = rows_of(part, np.arange(len(events))), predictions_of(outcome)
    if not (outcome.rejections or part.malformed):
        return rows, said
    reasons: dict[int | None, deque[str]] = defaultdict(deque)
    undecoded = set(events.rejections)
    for rejection in outcome.rejections:
        if rejection not in undecoded:
            reasons[rejection.record].append(rejection.message)
    answers = np.full(len(events), -1)
    answers[outcome.rows] = np.arange(len(outcome.rows))
    pairs = zip(events.records.tolist(), answers.tolist(), strict=True)
    errors = [reasons[record].popleft() if answer < 0 else None for record, answer in pairs]
    if isinstance(rows, list):
        places, unread = events.records, [(r.record or 0, r.message) for r in events.rejections]
        rows += [b"{}"] * len(unread)
    else:
        places, unread = np.asarray(part.source.offsets), [row[:2] for row in part.malformed]
        rows = rows.vstack(_fitted(part.malformed, rows.columns)) if unread else rows
    order = np.argsort([*places, *(place for place, _ in unread)], kind="stable")
    answers = np.append(answers, np.full(len(unread), -1))[order]
    errors += [message for _, message in unread]
    names, width = said.names, said.probabilities.shape[1]
    why = said.explanations and [*said.explanations, None]
    return [rows[at] for at in order] if isinstance(rows, list) else rows[order], Predictions(
        said.classes,
        np.append(said.predicted, NO_CLASS)[answers],
        np.vstack([said.probabilities, np.zeros(width)])[answers],
        np.append(said.known, 0)[answers],
        why and [why[answer] for answer in answers],
        [errors[at] for at in order],
        None if names is None else np.vstack([names, np.full(width, NO_CLASS, np.int32)])[answers],
    )


def _fitted(rows: Sequence[Malformed], names: list[str]) -> pl.DataFrame:
    """Rows that are too short filled up, and those that are too long with the rest in one cell."""
    last = len(names) - 1
    cells = ([cell or "" for cell in row.cells] for row in rows)
    return text_frame(names, [[*(row + [""] * last)[:last], ",".join(row[last:])] for row in cells])
