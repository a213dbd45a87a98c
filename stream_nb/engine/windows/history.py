"""A history: the recent events that all windows with one `by` share."""

from collections.abc import Collection, Iterable
from typing import Annotated, Self

import msgspec
import numpy as np

from stream_nb.engine.clock import CLOCK, FOREVER, final_time, new_clock
from stream_nb.engine.windows import chains
from stream_nb.engine.windows.chains import QUESTION, STORED, Chains, Newcomers, Reach
from stream_nb.errors import DamagedError
from stream_nb.features.times import DAY, HOUR
from stream_nb.model.arrays import Bytes, Flags, Floats, Indexes, Structured
from stream_nb.model.snapshot import unpack as unpack_array
from stream_nb.settings.derived import Derived

LEAST_ROOM = 1_024
ENTRIES_AT_ONCE = 1 << 16
_KINDS = {
    "count": chains.COUNT,
    "sum": chains.SUM,
    "mean": chains.MEAN,
    "seconds_since": chains.SECONDS_SINCE,
}
_Span = Annotated[int, msgspec.Meta(ge=0, le=2**50)]


class Needs(msgspec.Struct, frozen=True):
    """What a history must hold. Which events it has of a key depends on `partitions` and `per`."""

    fields: tuple[str, ...]
    keep: _Span
    remember: _Span
    partitions: int
    per: str

    @classmethod
    def of(cls, features: Collection[Derived], partitions: int, per: str) -> Self:
        """An event may be late by the longest window, but by an hour at least and a day at most."""
        pauses = [each.span for each in features if each.of == "seconds_since"]
        longest = max([0, *(each.span for each in features if each.of != "seconds_since")])
        fields = tuple(sorted({each.field for each in features if each.field}))
        keep = longest + min(max(longest, HOUR), DAY)
        return cls(fields, keep, max([0, *pauses]), partitions, per)

    def questions(self, features: Iterable[Derived]) -> Structured:
        """The features, as the kernels take them."""
        columns: dict[str | None, int] = {name: n for n, name in enumerate(self.fields)}
        asked = [(_KINDS[each.of], each.span, columns.get(each.field, -1)) for each in features]
        return np.array(asked, QUESTION)


class Outline(msgspec.Struct):
    """A history without its entries. A stored format."""

    needs: Needs
    clock: bytes
    floors: list[Annotated[int, msgspec.Meta(ge=-FOREVER, le=FOREVER)]]


class Part(msgspec.Struct):
    """Consecutive entries of a history. A stored format."""

    events: bytes
    fields: tuple[str, ...]
    values: bytes

    def arrays(self, fields: tuple[str, ...]) -> tuple[Structured, Floats]:
        """Its events, and their values of these fields."""
        events = unpack_array(self.events, STORED, -1)
        values = unpack_array(self.values, "<f8", len(events), len(self.fields))
        return events.copy(), _columns(values, self.fields, fields)


class History:
    """Entries are only appended. When there is no room left, those that are needed move up."""

    def __init__(self, needs: Needs, floor: int = -FOREVER) -> None:
        """No window reaches back past `floor`."""
        self.needs, self._chains = needs, Chains.empty(LEAST_ROOM, len(needs.fields))
        self._clock, self._floors = new_clock(), np.full(len(needs.fields) + 1, floor)
        self.marks: list[int] = []
        """Rising positions, which move with the entries. Its store notes where blocks end."""

    @classmethod
    def of(cls, outline: Outline) -> Self:
        """A history that is yet to be given its entries."""
        history = cls(outline.needs)
        if len(outline.floors) != len(history._floors):
            raise DamagedError("the outline of a window does not fit its fields")
        history._clock[:] = unpack_array(outline.clock, CLOCK, 1)
        history._floors[:] = outline.floors
        return history

    @property
    def outline(self) -> Outline:
        """What `of` takes."""
        return Outline(self.needs, self._clock.tobytes(), self._floors.tolist())

    @property
    def stop(self) -> int:
        """The position of the next entry. The first has position 1."""
        return self._chains.stop

    @property
    def now(self) -> int:
        """How far its stream has come."""
        return max(int(self._clock["now"][0]), -FOREVER)

    @property
    def latest(self) -> int:
        """The latest time of its events that keeps to the pace of the rest."""
        return final_time(self._clock)

    def adapt(self, needs: Needs, now: int) -> None:
        """Hold other fields or times from `now` on. What it has not held so far stays unknown."""
        old, self.needs = self.needs, needs
        floors = dict(zip([*old.fields, None], self._floors.tolist(), strict=True))
        self._floors = np.array([floors.get(name, now) for name in [*needs.fields, None]])
        if needs.keep > old.keep or needs.remember > old.remember:
            np.maximum(self._floors, max(self.now - old.keep, -FOREVER), out=self._floors)
        if needs.fields != old.fields:
            values = _columns(self._chains.values, old.fields, needs.fields)
            self._chains = self._chains._replace(values=values)
            self._move_up(np.arange(1, self.stop), 0)

    def take(self, new: Newcomers, asked: Structured) -> tuple[Floats, int]:
        """Add events. Returns their answers, and how many came too late for one."""
        self._reserve(len(new.events))
        answers = np.full((len(new.events), len(asked)), np.nan)
        return answers, chains.take(self._chains, self._reach, new, asked, answers)

    def peek(self, new: Newcomers, asked: Structured) -> tuple[Floats, Bytes]:
        """The answers that each event would get next, and what is held of its key."""
        answers = np.full((len(new.events), len(asked)), np.nan)
        held = np.full(len(new.events), chains.UNSEEN, np.uint8)
        chains.peek(self._chains, self._reach, new, asked, answers, held)
        return answers, held

    def extend(self, events: Structured, values: Floats) -> None:
        """Add entries that were stored."""
        self._reserve(len(events))
        chains.extend(self._chains, events, values)

    def needed(self, first: int, stop: int) -> Indexes:
        """The positions in this range whose entries have not expired."""
        flags: Flags = np.empty(stop - first, np.bool_)
        chains.find_needed(self._chains, self._reach, first, flags)
        return np.flatnonzero(flags) + first

    def part(self, positions: Indexes) -> Part:
        """Some entries, to be stored."""
        values = self._chains.values.take(positions, axis=0).astype("<f8", copy=False)
        return Part(_stored(self._chains, positions).tobytes(), self.needs.fields, values.tobytes())

    def drop_entries(self, tenant: int | None) -> int:
        """Forget the entries with this hash of a tenant, or else all. Says how many there were."""
        own = self._entries_of(tenant)
        self._move_up(np.setdiff1d(np.arange(1, self.stop), own, assume_unique=True), 0)
        if tenant is None:
            np.maximum(self._floors, self.latest, out=self._floors)
        return len(own)

    def drop_values(self, fields: Iterable[str], tenant: int | None) -> int:
        """Forget one tenant's values of these fields, or else all. Says how many there were."""
        columns = [*map(self.needs.fields.index, fields)]
        values, own = self._chains.values, np.ix_(self._entries_of(tenant), columns)
        dropped, values[own] = np.count_nonzero(~np.isnan(values[own])), np.nan
        self._move_up(np.arange(1, self.stop), 0)  # The spans hold sums of them.
        if tenant is None:
            self._floors[columns] = self._floors[columns].clip(self.latest)
        return int(dropped)

    def _entries_of(self, tenant: int | None) -> Indexes:
        tenants = self._chains.entries["tenant"][1 : self.stop]
        return np.arange(1, self.stop) if tenant is None else np.flatnonzero(tenants == tenant) + 1

    @property
    def _reach(self) -> Reach:
        return Reach(self._clock, self.needs.keep, self.needs.remember, self._floors)

    def _reserve(self, more: int) -> None:
        if self.stop + more > len(self._chains.entries):
            self._move_up(self.needed(1, self.stop), more)

    def _move_up(self, kept: Indexes, more: int) -> None:
        old, room = self._chains, max(2 * len(kept) + more, LEAST_ROOM)
        self._chains = Chains.empty(room, len(self.needs.fields))
        for at in range(0, len(kept), ENTRIES_AT_ONCE):
            some = kept[at : at + ENTRIES_AT_ONCE]
            chains.extend(self._chains, _stored(old, some), old.values.take(some, axis=0))
        self.marks[:] = (kept.searchsorted(self.marks) + 1).tolist()


def _stored(source: Chains, positions: Indexes) -> Structured:
    """An entry begins with what is stored of it."""
    rows = source.entries.view(np.uint8).reshape(len(source.entries), -1).take(positions, axis=0)
    return np.ascontiguousarray(rows[:, : STORED.itemsize]).view(STORED).reshape(-1)


def _columns(values: Floats, names: tuple[str, ...], wanted: tuple[str, ...]) -> Floats:
    columns = np.full((len(values), len(wanted)), np.nan)
    for column, name in enumerate(wanted):
        if name in names:
            columns[:, column] = values[:, names.index(name)]
    return columns
