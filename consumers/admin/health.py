"""Whether a service is well, and if not, why. `status` and the Live page both say so."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from consumers.admin.contents import Values
from consumers.admin.workers import Workers
from consumers.kafka import EARLIEST, LATEST
from consumers.state.follower import Follower
from stream_nb.display import duration, several
from stream_nb.engine import Engine
from stream_nb.engine.task.scoring import FAIR_SAMPLE, why_abstaining
from stream_nb.settings.service import Settings

STALL_SECONDS = 30.0
"""A partition has stalled if it has had input, but no commit, for this long."""


@dataclass(frozen=True)
class Concern:
    """Something that is wrong. `name` is for programs; `message` gives the cause and the fix."""

    name: str
    message: str


def diagnose(
    settings: Settings, follower: Follower, workers: Workers | str, latest: Sequence[Values]
) -> list[Concern]:
    """All that is wrong with a service, the gravest first.

    `workers` may be why they are not known, and `latest` are its last predictions.
    """
    return [*_of_workers(follower, workers), *_of_model(settings, follower.engine, latest)]


def lags(follower: Follower) -> dict[int, int]:
    """How many records, labels included, each shard has yet to read as of its last commit."""
    cluster, layout = follower.cluster, follower.layout
    sources = [source for number in follower.logs for source in layout.sources(number)]
    firsts, ends = cluster.offsets(sources, EARLIEST), cluster.offsets(sources, LATEST)
    behind = {}
    for number, log in follower.logs.items():
        read = firsts | {source: at.offset for source, at in (log.last.sources if log.last else ())}
        behind[number] = sum(max(ends[s] - read[s], 0) for s in layout.sources(number))
    return behind


def _of_workers(follower: Follower, workers: Workers | str) -> Iterator[Concern]:
    if isinstance(workers, str):
        yield Concern("workers_unknown", f"The workers are not known: {workers}")
    if not workers:
        message = "No worker is running, so nothing is predicted. Start one: stream-nb worker"
        yield Concern("no_worker", message)
    elif stalled := _stalled(follower):
        yield Concern(
            "no_progress",
            f"No progress: input has waited for over {duration(STALL_SECONDS)} in "
            f"{several(len(stalled), 'partition')}, such as {stalled[0]}. Read its owner's log.",
        )


def _stalled(follower: Follower) -> list[int]:
    layout, since = follower.layout, time.time() - STALL_SECONDS
    quiet = {
        layout.input(number): dict(log.last.sources) if log.last else {}
        for number, log in follower.logs.items()
        if number < layout.shards and not (log.last and log.last.time > since)
    }
    if not quiet:
        return []
    ends = follower.cluster.offsets(quiet, LATEST, committed=True)
    firsts, recent = (follower.cluster.offsets(quiet, at) for at in (EARLIEST, round(since * 1000)))
    return [
        source.number
        for source, read in quiet.items()
        if (read[source].offset if source in read else firsts[source])
        < (ends[source] if recent[source] < 0 else min(recent[source], ends[source]))
    ]


def _of_model(settings: Settings, engine: Engine, latest: Sequence[Values]) -> Iterator[Concern]:
    classes, has_default = engine.classes(), settings.labels.default is not None
    tenants = engine.tenants.get(engine.settings.champion)
    learned = int(tenants.learned.max(initial=0)) if tenants else engine.learned()
    if why := why_abstaining(engine.settings, classes, learned):
        yield Concern("abstaining", why)
        return
    if not learned:
        predicted = any(shard.counts["predicted"] for shard in engine.shards.values())
        cause = "no label has met its event" if predicted else "no usable event has come"
        message = f"Nothing is learned: {cause}. Try the settings: stream-nb check"
        yield Concern("nothing_learned", message)
    elif len(classes) == 1:
        advice = " If only exceptions are labelled, set labels.default." * (not has_default)
        message = f"One class only: every label is {classes[0]!r}.{advice}"
        yield Concern("one_class", message)
    elif tenants and tenants.most_classes == 1:
        message = "One class only: no tenant has had two different labels. Check model.per."
        yield Concern("one_class", message)
    if 2 * (abstained := sum(bool(said.get("abstained")) for said in latest)) > len(latest):
        least = settings.model.min_confidence
        cause = f" model.min_confidence is {least:g}." * (least > 0)
        if tenants and engine.settings.labels.silent_class:
            cause += f" A tenant abstains until it has learned {FAIR_SAMPLE} events."
        message = f"The model abstained on {abstained:,} of the last {len(latest):,} events.{cause}"
        yield Concern("abstaining", message)
