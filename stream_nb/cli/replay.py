"""`stream-nb replay`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated, Any

from cyclopts import Parameter

from stream_nb import replay as history
from stream_nb.cli.model_flags import NO_MODEL_FLAGS, ModelFlags
from stream_nb.cli.options import NO_READ_FLAGS, ReadFlags, Switch
from stream_nb.cli.result_flags import NO_RESULT_FLAGS, ResultFlags
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.errors import UserError
from stream_nb.formats.registry import Registry
from stream_nb.replay.sources import Topic
from stream_nb.settings.service import Settings


def replay(
    *files: str,
    topic: str | None = None,
    start: Annotated[str | None, Parameter(name="--from")] = None,
    stop: Annotated[str | None, Parameter(name="--to")] = None,
    labels: str | None = None,
    labels_topic: str | None = None,
    delay: str | None = None,
    time: str | None = None,
    score_from: str | None = None,
    skip_labels: str | None = None,
    drift: Switch = False,
    model: ModelFlags = NO_MODEL_FLAGS,
    results: ResultFlags = NO_RESULT_FLAGS,
    reading: ReadFlags = NO_READ_FLAGS,
    flags: ServiceFlags = NO_FLAGS,
) -> None:
    """Evaluate on history: predict, then learn, each event of a file or topic.

    Args:
        files: CSV, TSV, JSON Lines, Parquet, Avro, Excel or ARFF, in order. "-" is standard input.
        topic: Replay a topic. No group, topic or live model is changed.
        start: The topic's first offset, or a time such as 2026-03-01T09:30.
        stop: The offset or time before which to stop.
        labels: A file of late labels, to join with the events by id and time.
        labels_topic: A topic of them. For the input topic it is topics.labels by default.
        delay: Hold each label back for so many events, or for a duration such as 2h.
        time: The field that holds each event's time, by which waits end.
        score_from: Leave the events before this time out of the figures.
        skip_labels: Leave out the labels of a period, such as 2026-03-01..2026-03-08.
        drift: Look for drift in the errors and the features. A report always does.
    """
    if files and topic:
        raise UserError("give files or --topic, not both")
    if (start or stop) and not topic:
        raise UserError("--from and --to apply to a --topic")
    if not (files or topic) and sys.stdin.isatty():
        raise UserError("name a file to replay, or give --topic")
    if labels and labels_topic:
        raise UserError("give --labels or --labels-topic, not both")
    period = skip_labels.partition("..")[::2] if skip_labels else None
    if period and not all(period):
        raise UserError("--skip-labels takes FROM..TO, such as 2026-03-01..2026-03-08")
    settings = flags.load()
    engine = model.over(settings.engine)
    if topic == settings.topics.input and not (labels or delay):
        labels_topic = labels_topic or settings.topics.labels
    with ExitStack() as stack:
        data: Any = files or ["-"]
        late: Any = labels
        if topic:
            data = stack.enter_context(_topic(settings, topic, start, stop))
        if labels_topic:
            late = stack.enter_context(_topic(settings, labels_topic, start, stop, of_labels=True))
        results.deliver(
            [*files, *filter(None, [labels])],
            lambda progress: history.replay(
                data,
                engine,
                reading=reading,
                delay=delay,
                labels=late,
                score_from=score_from,
                skip_labels=period,
                time=time or engine.events.time,
                compare=model.compare,
                drift=drift or bool(results.report),
                predictions=results.predictions,
                progress=progress,
            ),
        )


@contextmanager
def _topic(
    settings: Settings, name: str, start: str | None, stop: str | None, *, of_labels: bool = False
) -> Iterator[Topic]:
    """A topic of labels may be empty, and the offsets of another topic don't bound it."""
    from consumers.history import History, parse_bound
    from consumers.kafka import Interrupted, connect

    bounds = [None if bound is None else parse_bound(bound) for bound in (start, stop)]
    bounds = [None if of_labels and isinstance(bound, int) else bound for bound in bounds]
    try:
        with closing(connect(settings.kafka)) as cluster:
            records = History(cluster, name, *bounds, may_be_empty=of_labels)
            yield Topic(name, records, Registry.of(settings.schema_registry))
    except Interrupted as error:
        raise UserError(str(error)) from None
