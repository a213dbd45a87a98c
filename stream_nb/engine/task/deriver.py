"""Computing the `[derived]` table for events, at the moment when each is predicted."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_nb.engine.clock import final_time
from stream_nb.engine.records.input import Input
from stream_nb.engine.shards.shard import Shard
from stream_nb.engine.windows import lookups
from stream_nb.engine.windows.chains import COPIED, OWN, UNSEEN, Newcomers
from stream_nb.engine.windows.history import History, Needs
from stream_nb.features.derived import DerivedReader, Numbers, without
from stream_nb.features.reader import Reader
from stream_nb.features.times import hours, weekdays
from stream_nb.model.arrays import NO_CLASS, Floats, Indexes, Structured
from stream_nb.settings.derived import Derived
from stream_nb.settings.durations import parse_duration
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.columns import Column
from stream_nb.table.times import NO_TIME
from stream_nb.values import LARGEST

TOO_LATE = "too_late_for_windows"
"""The name of a shard's count of events that came after their window had begun to expire."""
_OF_TIME = {"hour": hours, "weekday": weekdays}


class Partitions(NamedTuple):
    """How many a service's input has, and had when the group began."""

    now: int
    at_first: int


class _Group(NamedTuple):
    """The windows that have one `by`."""

    names: list[str]
    needs: Needs
    asked: Structured


class Deriver:
    """Adds derived values to each model's reading of a batch. `say` takes hints."""

    def __init__(
        self, settings: EngineSettings, readers: Mapping[str, Reader], say: Callable[[str], object]
    ) -> None:
        self._settings, self._features = settings, settings.events.derived
        self._numbers, self._say = Numbers(settings.events, settings.limits), say
        shared = {reader: DerivedReader(reader.rules) for reader in readers.values()}
        self._readers = {name: shared[reader] for name, reader in readers.items()}
        self._wait = parse_duration(settings.labels.wait)
        self._partitions: Partitions | None = None
        self._groups = _groups(settings, 1, settings.ids_per)

    def serve(self, partitions: Partitions) -> None:
        """The shards are a service's partitions, and are named by their numbers."""
        self._partitions = partitions
        self._groups = _groups(self._settings, partitions.now, self._settings.ids_per)

    def keep_windows_per(self, per: str) -> None:
        """Have windows for each tenant, or with "" for all together, whatever the champion has."""
        self._groups = _groups(self._settings, 1, per)

    def warm_up(self) -> None:
        """Compile or load the kernels."""
        for group in self._groups.values():
            history, none = History(group.needs), np.empty(0, np.bool_)
            events, values = history.part(history.needed(1, 1)).arrays(group.needs.fields)
            new = Newcomers(events, values, np.empty(0, np.int64), none, none, self._wait)
            history.extend(events, values)
            history.take(new, group.asked)
            history.peek(new, group.asked)

    def attach(self, given: Input, name: str, shard: Shard, *, joins: bool = False) -> None:
        """Have `given.derive` add rows to this shard's windows, and give them their values.

        With `joins`, the shard's join comes first, and has taken out the rows that are labels.
        """
        if not self._features:
            shard.windows.adapt({}, NO_TIME, has_past=True)
            shard.windows.features = {}
            return
        partitions = self._partitions.now if self._partitions else 1
        extend, _ = self._extender(given)
        new = {by: self._newcomers(given, by, partitions, joins=joins) for by in self._groups}
        values = {by: _blank(given, group) for by, group in self._groups.items()}
        times = np.full(len(given.events), NO_TIME)
        reached = final_time(shard.join.queue.clock)  # The batch's first time may be a stray one.

        def derive(rows: Indexes) -> None:
            times[rows] = lookups.own_times(given)[rows]
            if len(timed := rows[times[rows] != NO_TIME]):
                self._adapt(name, shard, max(int(given.times[timed[0]]), reached))
                late: dict[str, int] = {}
                for by, group in self._groups.items():
                    history = shard.windows.histories[by]
                    values[by][rows], late[by] = history.take(_select(new[by], rows), group.asked)
                self._note_late(shard, late)
            extend(self._columns(values, times))

        given.derive = derive

    def peek(self, given: Input, shards: Mapping[str, Shard]) -> list[list[str] | None] | None:
        """Give each row the values that it would get next. No window changes.

        Where they can't be known here, an event's own fields of those names serve. Returns for
        each row the names of those that it lacks all the same.
        """
        if not self._features:
            return None
        extend, stated = self._extender(given)
        values = {by: self._peek(given, by, shards) for by in self._groups}
        columns = self._columns(values, lookups.own_times(given))
        for name, column in stated.items():
            pairs = zip(columns[name].values, column.values, strict=True)
            columns[name] = Column.of([own if _is_gap(value) else value for value, own in pairs])
        extend(columns)
        gaps = zip(*(map(_is_gap, column.values) for column in columns.values()), strict=True)
        return [[n for n, gap in zip(columns, row, strict=True) if gap] or None for row in gaps]

    def _extender(
        self, given: Input
    ) -> tuple[Callable[[Mapping[str, Column]], None], dict[str, Column]]:
        """A way to put derived values beside the features, and the events' fields they replace."""
        stated = {n: lookups.column_of(given.events, n, self._settings) for n in self._features}
        stated = {n: c for n, c in stated.items() if lookups.has_values(c)}
        own = {
            self._readers[model]: reading._replace(batch=without(reading.batch, stated))
            for model, reading in given.readings.items()
        }

        def extend(columns: Mapping[str, Column]) -> None:
            read = {reader: reader.beside(reading, columns) for reader, reading in own.items()}
            given.readings = {model: read[self._readers[model]] for model in given.readings}

        given.readings = {model: own[self._readers[model]] for model in given.readings}
        return extend, stated

    def _newcomers(self, given: Input, by: str, partitions: int, *, joins: bool) -> Newcomers:
        """As in the join, only an event that waits for its label can be recognised again."""
        events, needs = given.events, self._groups[by].needs
        values = np.empty((len(events), len(needs.fields)))
        for at, field in enumerate(needs.fields):
            column = lookups.column_of(events, field, self._settings)
            values[:, at] = self._numbers.read(field, column)
        labelled, updates = events.labels.codes != NO_CLASS, self._settings.labels.has_updates
        flags = ~labelled | updates, (labelled & (not joins)) | updates
        entries = lookups.entries(given, by, needs.per, self._settings, partitions)
        return Newcomers(entries, values, given.times, *flags, self._wait)

    def _adapt(self, name: str, shard: Shard, now: int) -> None:
        windows, features = shard.windows, self._features
        for feature in sorted(features.keys() & windows.features.keys()):
            if (was := windows.features[feature]).meaning != features[feature].meaning:
                self._say(
                    f"derived.{feature} was {was}, and the models go on from what they learned of "
                    "that; to have it learned anew, give it a new name"
                )
        windows.features = features
        has_past = bool(shard.counts["predicted"]) or self._was_added(name)
        windows.adapt({by: g.needs for by, g in self._groups.items()}, now, has_past=has_past)

    def _was_added(self, shard: str) -> bool:
        """Whether a partition's keys have had their earlier events on others."""
        return bool(self._partitions and int(shard) >= self._partitions.at_first)

    def _note_late(self, shard: Shard, counts: Mapping[str, int]) -> None:
        if any(counts.values()):
            shard.counts[TOO_LATE] += max(counts.values())
        for by in filter(counts.get, counts):
            self._say(
                f"some events come so long after their time that their windows by {by!r} have "
                "expired, so they have no value for them; send events in the order of their times"
            )

    def _peek(self, given: Input, by: str, shards: Mapping[str, Shard]) -> Floats:
        """The shard that has a key answers for it. If none here has, one elsewhere may."""
        group, new = self._groups[by], self._newcomers(given, by, 1, joins=False)
        histories = list(self._histories(by, shards))
        unknown = _blank(given, group)
        if not histories:
            return unknown
        peeked = [history.peek(new, group.asked) for history in histories if history]
        answers = np.array([unknown, *(values for values, _ in peeked)])
        held = np.array([np.full(len(unknown), UNSEEN), *(its for _, its in peeked)])
        least = np.min(answers[1:], axis=0) if all(histories) else unknown
        enough = COPIED if all(histories) else OWN
        best = answers[held.argmax(axis=0), np.arange(len(unknown))]
        return np.where((held.max(axis=0) >= enough)[:, None], best, least)

    def _histories(self, by: str, shards: Mapping[str, Shard]) -> Iterator[History | None]:
        """Each shard's history, or None if it is not at hand. Only a service's are all there is."""
        needs = self._groups[by].needs
        if self._partitions:
            is_whole = all(str(number) in shards for number in range(self._partitions.now))
            yield History(needs) if is_whole else None
        for shard in shards.values():
            history = shard.windows.histories.get(by)
            if history or shard.counts["predicted"]:
                fits = history and history.needs == needs
                yield history if fits and not shard.windows.blocks.are_elsewhere else None

    def _columns(self, values: Mapping[str, Floats], times: Indexes) -> dict[str, Column]:
        windows = {
            name: Column.of(values[by][:, at].clip(-LARGEST, LARGEST))
            for by, group in self._groups.items()
            for at, name in enumerate(group.names)
        }
        return {
            name: windows.get(name) or _OF_TIME[feature.of](times)
            for name, feature in self._features.items()
        }


def _groups(settings: EngineSettings, partitions: int, per: str) -> dict[str, _Group]:
    named: dict[str, dict[str, Derived]] = defaultdict(dict)
    for name, feature in settings.events.derived.items():
        if feature.by:
            named[feature.by][name] = feature
    needs = {by: Needs.of(some.values(), partitions, per) for by, some in named.items()}
    return {
        by: _Group(list(some), needs[by], needs[by].questions(some.values()))
        for by, some in named.items()
    }


def _blank(given: Input, group: _Group) -> Floats:
    return np.full((len(given.events), len(group.names)), np.nan)


def _select(new: Newcomers, rows: Indexes) -> Newcomers:
    return Newcomers._make([*(column.take(rows, axis=0) for column in new[:-1]), new.wait])


def _is_gap(value: object) -> bool:
    return value is None or value != value
