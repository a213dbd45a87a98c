"""Running an engine over history: its events, any labels from elsewhere, and the end of time."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from stream_nb.engine import Engine, Outcome, Source
from stream_nb.engine.clock import FOREVER, WINDOW, final_time
from stream_nb.engine.engine import ONLY_SHARD
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.records.input import event_times
from stream_nb.engine.records.labels import label_times
from stream_nb.errors import UserError
from stream_nb.model.arrays import Indexes
from stream_nb.replay.delay import Delay, DelayedLabels
from stream_nb.replay.feed import Feed
from stream_nb.replay.late_labels import DueLabels, Period, ranked
from stream_nb.replay.sources import Part
from stream_nb.table.rejection import Reason
from stream_nb.table.times import FORMS, NO_TIME

USE_LABELS = "give them as --labels FILE, or --labels-topic, and the events' time as --time"
WITHOUT_EVENT = Reason.UNMATCHED_LABEL, Reason.DUPLICATE_LABEL


class Backtest:
    """Labels come late from `delay` or from `labels`. Those of `skipped` are left out."""

    def __init__(
        self, engine: Engine, feed: Feed, delay: Delay | None, labels: Feed | None, skipped: Period
    ) -> None:
        self._engine, self._feed, self._labels = engine, feed, labels
        self._join = engine.shard(ONLY_SHARD).join
        self._late: DueLabels | None = None
        if delay:
            silence = engine.settings.labels.default is not None
            self._late = DelayedLabels(delay, skipped, silence=silence)
        elif labels:
            with labels.opened(None):
                self._late = DueLabels(skipped, self._read_labels(labels))
        elif skipped != Period():
            self._late = DueLabels(skipped)
        self._out_of_order = 0

    @property
    def has_times(self) -> bool:
        """Whether any record so far has had a time."""
        return bool(self._join.queue.clock["seen"][0])

    def __iter__(self) -> Iterator[tuple[Part, Outcome]]:
        """Each part with its outcome, and then the outcomes of the stream's end."""
        engine, parts = self._engine, self._checked()
        if self._late:
            for part, ranks in ranked(parts, lambda part: event_times(part.events, part.source)):
                self._check_order(part, ranks)
                late = partial(self._mix, self._late, ranks)
                yield part, engine.process(ONLY_SHARD, part.events, part.source, late)
        else:
            yield from ((p, engine.process(ONLY_SHARD, p.events, p.source)) for p in parts)
        for outcome in self._end():
            yield Part(outcome.events, Source(), fraction=1.0), outcome
        counts = engine.shard(ONLY_SHARD).counts
        if (
            self._describes_labels
            and counts["learned"] == counts["defaulted"]
            and not counts["joined"]
        ):
            raise UserError(
                f"no label was found, and [labels] describes records of them; {USE_LABELS}"
            )

    def hints(self) -> list[str]:
        """Labels that find no event leave a rare class looking rarer, and accuracy higher."""
        shard = self._engine.shard(ONLY_SHARD)
        lost = sum(shard.dead_letters[why.value] for why in WITHOUT_EVENT)
        if lost <= shard.counts["joined"] / 4:
            return []
        return [
            f"late labels that found no waiting event: {lost:,}, beside {shard.counts['joined']:,} "
            "that did; check that their ids are the events', and that labels.wait is long enough"
        ]

    @property
    def _describes_labels(self) -> bool:
        return self._engine.settings.labels.describes_records and not self._labels

    def _check_order(self, part: Part, ranks: Indexes) -> None:
        """An event that comes a wait too late has missed its label."""
        times = event_times(part.events, part.source)
        self._out_of_order += int(((times != NO_TIME) & (times + self._join.wait < ranks)).sum())
        if self._labels and self._out_of_order > max(self._feed.rows / 20, WINDOW):
            raise UserError(
                f"{part.source.topic}: the events are far from being in the order of their times, "
                "so they can't be joined with --labels; sort them, oldest first"
            )

    def _mix(self, late: DueLabels, ranks: Indexes, arrivals: Arrivals) -> Arrivals:
        rows = np.maximum.accumulate(arrivals.columns.rows)  # A delete goes by the row before it.
        return late.mix(arrivals, np.append(ranks, NO_TIME).take(rows))

    def _end(self) -> Iterator[Outcome]:
        """With times, what still waits at the last of them waits on. Without, every wait ends."""
        for labels in self._late.rest() if self._late else ():
            if isinstance(self._late, DelayedLabels):  # These lie past the end of the history.
                labels.columns.times[:] = NO_TIME
            yield self._engine.join(ONLY_SHARD, labels)
        end, more = final_time(self._join.queue.clock) if self.has_times else FOREVER, True
        while more and not self._join.is_empty:
            yield (outcome := self._engine.expire(ONLY_SHARD, end))
            more = outcome.unfinished

    def _checked(self) -> Iterator[Part]:
        feed, settings = self._feed, self._engine.settings
        name, label_id, latest = settings.events.time, settings.labels.id, NO_TIME
        for part in feed.labelled(elsewhere=bool(self._labels)):
            events = part.events
            later = (
                self._describes_labels and len(feed.names) > 1 and label_id != settings.events.id
            )
            if later and label_id and events.table.lookup(label_id) is not None:
                raise UserError(f"{part.source.topic} holds labels, not events; {USE_LABELS}")
            if name and events.times is not None and len(events):
                times = events.times[events.times != NO_TIME]
                if latest == NO_TIME and len(times) <= len(events.faults):
                    feed.require(name, "--time", events)
                    raise UserError(f"--time: {name!r} must hold {FORMS}")
                if (np.diff(times) < 0).any() or (times[:1] < latest).any():
                    feed.note(
                        f"the rows are not in order of {name!r}; they were replayed as written"
                    )
                latest = int(times.max(initial=latest))
            yield part

    def _read_labels(self, labels: Feed) -> Iterator[Arrivals]:
        reader = self._engine.label_reader
        for part in labels:
            arrivals, rejections = reader.read(part.events, part.source)
            if labels.rows == len(part.events) > 0:
                if not len(arrivals):
                    raise UserError(f"{part.source.topic}: {rejections[0].message}")
                if (label_times(part.events, part.source) == NO_TIME).all():
                    problem = f"{part.source.topic}: no label has a time in {reader.names.time!r}"
                    raise UserError(f"{problem}; name its field with --set labels.time=FIELD")
            labels.reject(part.source, rejections)
            yield arrivals
