"""One shard's join: it is given arrivals and time, and says what to predict and to learn.

>>> from stream_nb.engine.join.arrivals import EVENT, LABEL
>>> join = Join(EngineSettings(), Cache())
>>> keys, times, labels = np.uint64([7, 7]), np.array([0, 5]), np.int32([NO_CLASS, 0])
>>> plan = next(join.take(Arrivals.of(np.uint8([EVENT, LABEL]), keys, times, labels, ["fraud"])))
>>> plan.subjects.tolist(), [plan.classes[label] for label in plan.labels]
([0], ['fraud'])
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from stream_nb.engine.clock import CLOCK, FOREVER, advance
from stream_nb.engine.join import rules
from stream_nb.engine.join.arrivals import LABELLED, Arrivals
from stream_nb.engine.join.blocks import Blocks
from stream_nb.engine.join.classes import ClassCodes
from stream_nb.engine.join.context import (
    COUNTS,
    MOST_EFFECTS,
    NOBODY,
    PREDICTED,
    TOTALS,
    Context,
    Effects,
    Features,
    Parameters,
)
from stream_nb.engine.join.hashes import Digests
from stream_nb.engine.join.queue import (
    DEPTH,
    EARLY,
    ENTRY,
    GONE,
    LARGEST_BALANCE,
    WAITING,
    Queue,
    first_waiting,
    is_due,
)
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.join.tenants import with_tenant
from stream_nb.engine.stores.cache import Cache
from stream_nb.engine.stores.store import Change, pack, unpack
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Flags, Indexes, Structured, distinct
from stream_nb.model.snapshot import unpack as unpack_array
from stream_nb.settings.durations import parse_duration
from stream_nb.settings.engine import OWN_PREDICTION, EngineSettings
from stream_nb.table.times import NO_TIME
from stream_nb.values import class_name

_NONE = np.empty(0, np.int64)
_NO_CODES: Codes = np.empty(0, np.uint32)
_NO_FEATURES = Features(Digests(_NONE, _NO_CODES, _NO_CODES, _NO_CODES), _NONE)
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**60)]


class Plan(NamedTuple):
    """Steps that predict an event, learn it, or both. `context.py` says what a reference is."""

    subjects: Indexes  # references
    predicts: Flags
    labels: Classes  # positions in `classes`, NO_CLASS, or PREDICTED
    times: Indexes  # the events' own
    causes: Indexes  # references to the labels; NOBODY for a default
    classes: list[str]
    kept: Indexes = _NONE  # references to all that goes on waiting; NOBODY where no row is needed
    states: Structured = _NONE  # and what each of those is
    refusals: Indexes = _NONE  # a reference, why, and the class
    delays: Indexes = _NONE
    totals: Mapping[str, int] = {}
    conflict: int | None = None  # the hash of a field by which a labelled record was a new event


class Summary(msgspec.Struct):
    """The join in brief. Of a peer's shard this is all that is kept."""

    head: _Count = 0
    tail: _Count = 0
    waiting: _Count = 0
    balance: Annotated[int, msgspec.Meta(ge=-LARGEST_BALANCE, le=LARGEST_BALANCE)] = 0
    next_block: _Count = 0
    clock: bytes = b""
    format_1: tuple[int, int] | None = None
    """The count and checksum of waiting events that are still stored in format 1."""
    keyed_per_tenant: bool | None = None


class Join:
    """A store of the join's summary. `blocks` is that of the events themselves."""

    def __init__(self, settings: EngineSettings, cache: Cache) -> None:
        self.classes = ClassCodes(settings.limits.classes)
        self.queue = Queue.empty()
        self.blocks = Blocks(self.queue, cache)
        self.wait = parse_duration(settings.labels.wait)
        self.format_1: tuple[int, int] | None = None
        self.per_tenant = self.keyed_per_tenant = bool(settings.ids_per)
        """Whether ids are per tenant: by the settings, and in the keys that the queue holds."""
        self._settings = settings.labels
        self._evicted = self._oldest = 0
        self._changed, self._found = _NONE, np.empty(2 * DEPTH, np.int64)

    def __len__(self) -> int:
        """How many events and labels are waiting."""
        return self.format_1[0] if self.format_1 else self.queue.waiting

    @property
    def is_empty(self) -> bool:
        """Whether nothing waits, and no id is remembered."""
        return self.queue.head == self.queue.tail

    @property
    def nbytes(self) -> int:
        """What the queue takes, in memory and on disk."""
        return self.blocks.row_bytes + (self.queue.tail - self.queue.head) * ENTRY.itemsize

    @property
    def longest_wait(self) -> int:
        """The milliseconds of stream time for which the oldest event or label has waited."""
        queue = self.queue
        if not len(queue.entries):
            return 0
        self._oldest = first_waiting(queue, self._oldest, queue.tail)
        waiting = queue.read(np.arange(self._oldest, min(self._oldest + 1, queue.tail)))
        return max(
            [0, *(int(queue.clock["now"][0]) - since for since in waiting["since"].tolist())]
        )

    def is_due(self, now: int) -> bool:
        """Whether `expire` may have anything to do."""
        return not self.is_empty and (
            is_due(self.queue, now, self.wait) or self._evicted > self.queue.head
        )

    def pass_by(self, times: Indexes, labels: Classes, classes: list[str]) -> None:
        """Note events that need no join, since they cannot wait and nothing else does."""
        advance(self.queue.clock, times, self.wait)
        if (default := self._settings.silent_class) in classes:
            balance = self.queue.balance + np.count_nonzero(labels == classes.index(default))
            self.queue.header["balance"] = min(balance, LARGEST_BALANCE)

    def take(
        self,
        arrivals: Arrivals,
        digests: Callable[[Rows], Digests] | None = None,
        *,
        until: int = FOREVER,
        fallback: int = 0,
        relays: bool = False,
    ) -> Iterator[Plan]:
        """Usually one plan. Carry out each, and `keep` its rows, before asking for the next.

        `digests` are those of the arrivals' rows followed by the rows that it is given.
        """
        keys = with_tenant(arrivals.columns.keys, arrivals.columns.tenants.astype(np.uint64))
        columns = arrivals.columns._replace(keys=keys, labels=self.classes.codes(arrivals))
        progress, status = (0, 0), rules.NEEDS_PREDICTION
        while status == rules.NEEDS_PREDICTION:
            features = _NO_FEATURES
            if digests and not self._settings.has_updates and (columns.kinds == LABELLED).any():
                positions = distinct(rules.to_compare(self.queue, columns))
                features = Features(digests(self.blocks.read(positions)), positions)
            params = self._parameters(arrivals.events, until, fallback, relays)
            out = Effects.empty(len(arrivals) + 4 * MOST_EFFECTS)
            out.totals["next"], out.totals["ends"] = progress
            context = Context(self.queue, params, columns, features, out, self._found)
            self.queue.reserve(len(arrivals) - progress[0] + MOST_EFFECTS)
            while (status := rules.take_records(context)) == rules.NEEDS_ROOM:
                context = context._replace(out=context.out.doubled())
                self.queue.reserve(len(context.out.subjects))
            progress = out.totals["next"][0], out.totals["ends"][0]
            yield self._plan(context)

    def expire(self, now: int, most: int) -> tuple[Plan, bool]:
        """End up to `most` of the waits that are over by `now`, and say whether that was all."""
        most = min(most, 2 * (self.queue.tail - self.queue.head) + 1)
        self.queue.reserve(most)
        params, columns = self._parameters(0, now, 0, False), Arrivals.none().columns
        context = Context(
            self.queue, params, columns, _NO_FEATURES, Effects.empty(most), self._found
        )
        finished = rules.end_waits(context, now, most)
        return self._plan(context), finished

    def keep(self, rows: Rows) -> None:
        """Take the rows of a plan's `kept`, once it has been carried out."""
        if rows.size:
            self.blocks.add(rows)
        self.blocks.release(self._changed)

    def limit(self, most_bytes: int) -> None:
        """Have the oldest waits end early, until the rest take no more than this."""
        if self.nbytes > most_bytes:
            self._evicted = self.blocks.fitting(most_bytes)

    def entries(self, most: int) -> Iterator[Arrivals]:
        """All that the queue holds, in parts, as arrivals for another join."""
        positions = self._positions(GONE + 1)
        return (
            self._as_arrivals(positions[at : at + most]) for at in range(0, len(positions), most)
        )

    def give_up(self, most: int) -> Arrivals:
        """Take the oldest entries out of the queue."""
        queue, positions = self.queue, self._positions(GONE + 1)[:most]
        oldest = self._as_arrivals(positions)
        queue.header["waiting"] -= np.count_nonzero(oldest.columns.kinds >= WAITING)
        queue.header["head"] = positions[-1] + 1 if len(positions) else queue.tail
        self.blocks.release(_NONE)
        return oldest

    def rewrite(self, edit: Callable[[Arrivals], Arrivals]) -> None:
        """Change the entries in their places, and forget the classes that `edit` doesn't return."""
        queue, classes = self.queue, dict[str, int]()

        def rows_at(positions: Indexes) -> Rows:
            before = self._as_arrivals(positions)
            after, places = edit(before), positions - queue.base
            codes = [classes.setdefault(name, len(classes)) for name in after.classes]
            queue.entries["label"][places] = np.take([*codes, NO_CLASS], after.columns.labels)
            queue.entries["state"][places] = kinds = after.columns.kinds
            queue.entries["fingerprint"][places] = after.columns.fingerprints
            queue.entries["key"][places] = after.columns.keys
            ended = (before.columns.kinds >= WAITING) & (kinds < WAITING)
            queue.header["waiting"] -= np.count_nonzero(ended)
            return after.compact().carried

        self.blocks.rewrite(rows_at)
        self.classes.keep(classes)
        if self.keyed_per_tenant != self.per_tenant:
            self._link_anew()

    def early_labels(self, most: int) -> Arrivals:
        """Copies of the newest labels that wait for their events."""
        return self._as_arrivals(self._positions(EARLY)[-most:])

    def changes(self, whole: bool) -> Iterable[Change]:
        """The summary. Ask for the changes of `blocks` first."""
        q = self.queue
        summary = Summary(q.head, q.tail, q.waiting, q.balance, self.blocks.next_serial)
        summary.clock, summary.keyed_per_tenant = q.clock.tobytes(), self.keyed_per_tenant
        yield "summary", pack(summary)
        yield from self.classes.changes(whole)

    def restore(self, records: Mapping[str, bytes]) -> None:
        summary, header = unpack(records.get("summary"), Summary), self.queue.header
        if not summary.waiting <= summary.tail - summary.head < 2**32:
            raise DamagedError("the counts of the waiting events do not fit together")
        for name in ("head", "tail", "waiting", "balance"):
            header[name] = getattr(summary, name)
        header["base"] = header["indexed"] = summary.head
        self.blocks.next_serial, self.format_1 = summary.next_block, summary.format_1
        if summary.keyed_per_tenant is not None:
            self.keyed_per_tenant = summary.keyed_per_tenant
        if summary.clock:
            self.queue.clock[:] = unpack_array(summary.clock, CLOCK, 1)
        self.classes.restore(records)

    def _link_anew(self) -> None:
        """Chain each id's entries and index them, after their keys have changed."""
        queue = self.queue
        entries = queue.entries[queue.head - queue.base : queue.tail - queue.base]
        order = np.argsort(entries["key"], kind="stable")
        entries["back"] = 0
        entries["back"][order[1:]] = np.diff(order) * (np.diff(entries["key"][order]) == 0)
        queue.slots.resize(1, refcheck=False)  # With no room, `reserve` builds the index.
        queue.reserve(0)

    def _positions(self, least_state: int) -> Indexes:
        queue = self.queue
        states = queue.entries["state"][queue.head - queue.base : queue.tail - queue.base]
        return np.flatnonzero(states >= least_state) + queue.head

    def _as_arrivals(self, positions: Indexes) -> Arrivals:
        found, rows = self.queue.read(positions), self.blocks.read(positions)
        state, key, since, label = (found[name] for name in ("state", "key", "since", "label"))
        return Arrivals.of(state, key, since, label, self.classes.names, rows, found["fingerprint"])

    def _parameters(self, events: int, until: int, fallback: int, relays: bool) -> Parameters:
        settings, name = self._settings, class_name(self._settings.default)
        special = {None: NO_CLASS, OWN_PREDICTION: PREDICTED}
        default = self.classes.code(name) if name and name not in special else special[name]
        modes = settings.repeat == "last", settings.has_updates, self.per_tenant, relays
        now = events, self.queue.tail, max(until, NO_TIME), fallback, self._evicted
        return Parameters(self.wait, default, *modes, *now)

    def _plan(self, context: Context) -> Plan:
        out, queue, first = context.out, self.queue, context.params.first
        total = dict(zip(TOTALS.names or (), out.totals.item(), strict=True))
        self._changed = out.changes[: total["changes"]]
        # Entries that have left the queue again may have been overwritten.
        states = np.zeros(queue.tail - first, np.uint8)
        present = queue.entries["state"][
            max(first, queue.head) - queue.base : queue.tail - queue.base
        ]
        states[len(states) - len(present) :] = present
        steps = out.subjects, out.predicts, out.labels, out.times, out.causes
        return Plan._make(
            [
                *(column[: total["steps"]] for column in steps),
                self.classes.names,
                np.where(states >= WAITING, out.sources[: len(states)], NOBODY),
                states,
                out.refusals[: total["refusals"]],
                out.delays[: total["delays"]],
                {name: total[name] for name in COUNTS if total[name]},
                total["conflict"] if total["conflicting"] else None,
            ]
        )
