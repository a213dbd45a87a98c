"""Replay: predict each event, then learn its label, as a worker would have."""

from dataclasses import replace
from typing import Any

import msgspec

from stream_nb.engine import Engine, EngineSettings
from stream_nb.engine.engine import ONLY_SHARD
from stream_nb.engine.task.scoring import FAIR_SAMPLE
from stream_nb.errors import UserError
from stream_nb.evaluation.performance import Record
from stream_nb.evaluation.tenant_scores import TenantScores
from stream_nb.formats.files.chunk import SHOWN, Remarks
from stream_nb.formats.files.options import ReadOptions
from stream_nb.model.saved import Handover, StrPath
from stream_nb.replay.backtest import Backtest
from stream_nb.replay.comparison import Compare, Comparison
from stream_nb.replay.delay import Delay
from stream_nb.replay.drift_points import DriftPoints
from stream_nb.replay.feed import Feed, Listener, Progress, predictions_of, rows_of
from stream_nb.replay.late_labels import Period
from stream_nb.replay.result import Result
from stream_nb.replay.sample import Sample
from stream_nb.replay.sources import Topic, require_times, with_declarations
from stream_nb.settings.model import ModelSettings
from stream_nb.settings.overrides import configure
from stream_nb.table.columns import Column
from stream_nb.table.rejection import Faults
from stream_nb.table.times import FORMS, NO_TIME, read_times

NEVER = "999999999d"
ENTRIES_AT_ONCE = 20_000


def replay(
    data: Any,
    settings: EngineSettings | None = None,
    *,
    reading: ReadOptions | None = None,
    labels: Any = None,
    delay: int | str | None = None,
    score_from: Any = None,
    skip_labels: tuple[Any, Any] | None = None,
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
        labels: Late labels, given as `data` is. They are joined with the events by id and time.
        delay: Hold each label back for this many events, or for a duration such as "2h".
        score_from: Leave the events before this time out of the figures.
        skip_labels: Leave out the labels from the first of these times up to the second.
        compare: Further models to run on the same events.
        drift: Whether to mark drift in the errors and the features.
        predictions: A file for the predicted rows, with their probabilities.
        progress: Called after each batch. It may raise to stop the run.
        choices: Keys of `[events]` and `[model]`, such as label="class" or time="created_at".
    """
    settings = configure(settings, **choices)
    wait = None if delay is None else Delay.parse(delay)
    if wait and labels is not None:
        raise UserError("give --delay or --labels, not both")
    needs_times = {
        f"--delay {delay} is a duration": wait and not wait.in_events,
        "--labels are joined by time": labels is not None,
        "--score-from is a time": score_from is not None,
        "--skip-labels takes times": skip_labels,
    }
    if not (settings.events.time or isinstance(data, Topic)):
        for why in filter(needs_times.get, needs_times):
            raise UserError(f"{why}, so name the events' time with --time")
    require_times(data, settings)
    start = NO_TIME if score_from is None else _time(score_from, "--score-from")
    skipped = Period(*(_time(end, "--skip-labels") for end in skip_labels or ()))
    if wait and settings.labels.default is None:
        settings = replace(settings, labels=replace(settings.labels, wait=NEVER))
    data, settings = with_declarations(data, settings, reading, keep_text=predictions is not None)
    comparison = Comparison(settings, compare)
    engine = comparison.engine()
    feeds = [feed := Feed(data, engine, reading, keep_text=predictions is not None)]
    if labels is not None:
        reader = engine.label_reader
        models = {settings.champion: ModelSettings(per=reader.per)}
        for_labels = Engine(EngineSettings(reader.names, models=models, limits=settings.limits))
        feeds.append(Feed(labels, for_labels, reading, keep_text=False))
    records = {name: Record() for name in engine.views}
    champion, sample, marks = records[settings.champion], Sample(), DriftPoints() if drift else None
    events, tenants, by_tenant = 0, engine.tenants.get(settings.champion), TenantScores()
    with feed.opened(predictions) as writer:
        backtest = Backtest(engine, feed, wait, feeds[1] if labels is not None else None, skipped)
        for part, outcome in backtest:
            events += len(outcome.rows)
            feed.reject(part.source, outcome.rejections)
            if score_from is not None:
                outcome.scored = {n: s.select(s.times >= start) for n, s in outcome.scored.items()}
            for name, scored in outcome.scored.items():
                records[name].add(scored)
            if tenants:
                by_tenant.add(outcome.scored[outcome.model])
            sample.add(outcome.batch, outcome.rows, outcome.predicted, outcome.classes)
            if marks:
                marks.add(outcome)
            if writer and len(outcome.rows):
                writer.write(rows_of(part, outcome.rows), predictions_of(outcome))
            if progress:
                accuracy = champion.correct / champion.scored if champion.scored else None
                progress(Progress(feed.rows, part.fraction, accuracy))
        feed.require_events(events)
    for note in _notes(engine, backtest.has_times):
        feed.note(note)
    handover = None if wait else _handover(engine, [data, labels])
    return Result(
        method="replay",
        description=_describe(delay, wait, engine)
        + (f", scored from {score_from}" * (score_from is not None)),
        sources=[name for each in feeds for name in each.names],
        events=events,
        remarks=_remarks([each.remarks() for each in feeds]),
        hints=backtest.hints() + engine.hints(),
        performances={comparison.title(n): record.performance() for n, record in records.items()},
        saved=msgspec.structs.replace(comparison.export(engine), handover=handover),
        points=sample.points(),
        drift=marks.marks(champion.scores()) if marks else None,
        tenants=tenants.scores(counted=by_tenant) if tenants else None,
    )


def _time(given: Any, flag: str) -> int:
    faults: Faults = {}
    time = int(read_times(Column.of([given]), flag, faults)[0])
    if time == NO_TIME:
        raise UserError(f"{flag} takes {FORMS}, not {given!r}")
    return time


def _handover(engine: Engine, inputs: list[Any]) -> Handover | None:
    """What a service needs, beside the model, to go on from the end of the replay."""
    join = engine.shard(ONLY_SHARD).join
    offsets = {each.name: each.records.ends for each in inputs if isinstance(each, Topic)}
    waiting = [entries.encode() for entries in join.entries(ENTRIES_AT_ONCE)]
    windows = list(engine.shard(ONLY_SHARD).windows.parcels())
    handover = Handover(len(join), waiting, offsets, windows)
    return handover if offsets or waiting or windows else None


def _remarks(each: list[Remarks]) -> Remarks:
    bad, empty = sum(one.bad for one in each), sum(one.empty for one in each)
    first, notes = (
        [row for one in each for row in one.first_bad],
        [n for one in each for n in one.notes],
    )
    return Remarks(bad, first[:SHOWN], empty, notes)


def _notes(engine: Engine, has_times: bool) -> list[str]:
    shard, silent = engine.shard(ONLY_SHARD), engine.settings.labels.silent_class
    tenants = engine.tenants.get(engine.settings.champion) if silent else None
    few = int((tenants.learned[tenants.numbers] < FAIR_SAMPLE).sum()) if tenants else 0
    notes = {
        f"tenants that still abstain, with under {FAIR_SAMPLE} events learned": few,
        "events that stopped waiting for lack of limits.waiting_bytes": shard.counts["evicted"],
        "events and labels that still wait at the end, and are not scored": len(shard.join),
        f"without --time, no wait ends before the last row; events then learned as {silent!r}": (
            shard.counts["defaulted"] if silent and not has_times else 0
        ),
    }
    return [f"{what}: {count:,}" for what, count in notes.items() if count]


def _describe(delay: int | str | None, wait: Delay | None, engine: Engine) -> str:
    if wait:
        return f"predict, then learn, with labels {delay}{' events' * wait.in_events} late"
    counts = engine.shard(ONLY_SHARD).counts
    joined = f", with {counts['joined']:,} late labels joined by id" if counts["joined"] else ""
    return f"predict, then learn{joined}"
