"""`stream-nb replay`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Annotated, Any

from cyclopts import Parameter

from stream_nb import replay as history
from stream_nb.cli.options import NO_READ_FLAGS, ReadFlags, Switch
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.cli.trial import NO_MODEL_FLAGS, NO_RESULT_FLAGS, ModelFlags, ResultFlags
from stream_nb.errors import UserError
from stream_nb.replay.sources import Topic
from stream_nb.settings.service import Settings


def replay(
    *files: str,
    topic: str | None = None,
    start: Annotated[str | None, Parameter(name="--from")] = None,
    stop: Annotated[str | None, Parameter(name="--to")] = None,
    delay: str | None = None,
    time: str | None = None,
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
        delay: Hold each label back for so many events, or for a duration such as 2h.
        time: The field that holds each event's time, for --delay and labels.wait.
        drift: Look for drift in the errors and the features. A report always does.
    """
    if files and topic:
        raise UserError("give files or --topic, not both")
    if (start or stop) and not topic:
        raise UserError("--from and --to apply to a --topic")
    if not (files or topic) and sys.stdin.isatty():
        raise UserError("name a file to replay, or give --topic")
    settings = flags.load()
    engine = model.over(settings.engine)
    with ExitStack() as stack:
        data: Any = files or ["-"]
        if topic:
            data = stack.enter_context(_topic(settings, topic, start, stop))
        results.deliver(
            files,
            lambda progress: history.replay(
                data,
                engine,
                reading=reading,
                delay=delay,
                time=time,
                compare=model.compare,
                drift=drift or bool(results.report),
                predictions=results.predictions,
                progress=progress,
            ),
        )


@contextmanager
def _topic(settings: Settings, name: str, start: str | None, stop: str | None) -> Iterator[Topic]:
    from consumers.history import History, parse_bound
    from consumers.kafka import Interrupted, connect

    if settings.topics.labels and name == settings.topics.input:
        raise UserError(
            f"the labels of {name} are on {settings.topics.labels}, and replay reads one topic"
        )
    bounds = [None if bound is None else parse_bound(bound) for bound in (start, stop)]
    try:
        with closing(connect(settings.kafka)) as cluster:
            yield Topic(name, History(cluster, name, *bounds))
    except Interrupted as error:
        raise UserError(str(error)) from None
