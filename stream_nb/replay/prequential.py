"""Replay: predict each event, then learn its label, as a worker would have."""

from collections.abc import Iterator
from typing import Any

from stream_nb.engine import Engine, EngineSettings, Outcome, Source
from stream_nb.errors import UserError
from stream_nb.evaluation.performance import Record
from stream_nb.formats.files.options import ReadOptions
from stream_nb.model.saved import StrPath
from stream_nb.replay.clock import Clock
from stream_nb.replay.comparison import Compare, Comparison
from stream_nb.replay.delay import END, Delay, Delayed
from stream_nb.replay.drift_points import DriftPoints
from stream_nb.replay.feed import Feed, Listener, Progress, predictions_of, rows_of
from stream_nb.replay.result import Result
from stream_nb.replay.sample import Sample
from stream_nb.replay.sources import Part, Topic, with_declarations
from stream_nb.settings.overrides import configure

SHARD = "replay"


def replay(
    data: Any,
    settings: EngineSettings | None = None,
    *,
    reading: ReadOptions | None = None,
    delay: int | str | None = None,
    time: str | None = None,
    compare: Compare = (),
    drift: bool = True,
    predictions: StrPath | None = None,
    progress: Listener | None = None,
    **choices: Any,
) -> Result:
    """Predict, score and learn each event in order.

    Args:
        data: A path, a list of paths, a frame, or an iterable of dicts or (dict, label) pairs.
        settings: What the worker would run with. `choices` override them.
        reading: How to read files, where they do not say.
        delay: Hold each label back for this many events, or for a duration such as "2h".
        time: The field that holds each event's time. It is not a feature.
        compare: Further models to run on the same events.
        drift: Whether to mark drift in the errors and the features.
        predictions: A file for the predicted rows, with their probabilities.
        progress: Called after each batch. It may raise to stop the run.
        choices: Keys of `[events]` and `[model]`, such as label="class" or model="adaptive".
    """
    settings = configure(settings, **choices)
    wait = None if delay is None else Delay.parse(delay)
    if wait and not (wait.in_events or time or isinstance(data, Topic)):
        raise UserError(f"--delay {delay} is a duration, so name the events' time with --time")
    if time:
        settings = configure(settings, ignore=[*settings.events.ignore, time])
    data, settings = with_declarations(data, settings, reading, keep_text=predictions is not None)
    comparison = Comparison(settings, compare)
    engine = comparison.engine()
    teacher = Delayed(engine, wait) if wait else engine
    feed = Feed(data, engine, reading, keep_text=predictions is not None)
    records = {name: Record() for name in engine.views}
    champion, sample, marks = records[settings.champion], Sample(), DriftPoints() if drift else None
    events = 0
    with feed.opened(predictions) as writer:
        for part, outcome in _outcomes(feed, teacher, Clock(time) if time else None):
            events += len(outcome.rows)
            feed.reject(part.source, outcome.rejections)
            for name, scored in outcome.scored.items():
                records[name].add(scored)
            sample.add(outcome.batch, outcome.rows, outcome.predicted, outcome.classes)
            if marks:
                marks.add(outcome)
            if writer and len(outcome.rows):
                writer.write(rows_of(part, outcome.rows), predictions_of(outcome))
            if progress:
                accuracy = champion.correct / champion.scored if champion.scored else None
                progress(Progress(feed.rows, part.fraction, accuracy))
        feed.require_events(events)
    if evicted := engine.shard(SHARD).counts["evicted"]:
        feed.note(f"events that stopped waiting for lack of limits.waiting_bytes: {evicted:,}")
    return Result(
        method="replay",
        description=_describe(delay, wait, engine),
        sources=feed.names,
        events=events,
        remarks=feed.remarks(),
        hints=teacher.hints(),
        performances={comparison.title(n): record.performance() for n, record in records.items()},
        saved=comparison.export(engine),
        points=sample.points(),
        drift=marks.marks(champion.scores()) if marks else None,
    )


def _outcomes(
    feed: Feed, teacher: Engine | Delayed, clock: Clock | None
) -> Iterator[tuple[Part, Outcome]]:
    """Each part's outcome, and a last one in which every wait ends."""
    for part in feed.labelled():
        if clock:
            if part.frame is not None and not feed.rows - len(part.events):
                feed.require(clock.field, "--time", part.events)
            records = 0 if part.source.offsets is None else len(part.source.offsets)
            part = part._replace(
                source=part.source._replace(times=clock.read(part.events, records))
            )
            if clock.went_back:
                feed.note(
                    f"the rows are not in order of {clock.field!r}; they were replayed as written"
                )
        yield part, teacher.process(SHARD, part.events, part.source)
    outcome = teacher.expire(SHARD, END)
    yield Part(outcome.events, Source(), fraction=1.0), outcome


def _describe(delay: int | str | None, wait: Delay | None, engine: Engine) -> str:
    if wait:
        return f"predict, then learn, with labels {delay}{' events' * wait.in_events} late"
    counts = engine.shard(SHARD).counts
    joined = f", with {counts['joined']:,} late labels joined by id" if counts["joined"] else ""
    return f"predict, then learn{joined}"
