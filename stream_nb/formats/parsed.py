"""What a format makes of some records: a table of events, and the fate of the other records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, repeat
from operator import eq
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.model.arrays import Flags, Indexes
from stream_nb.table.columns import Table, stack, tabulate
from stream_nb.table.rejection import Reason, RejectedError, Rejection
from stream_nb.values import as_json_type


@dataclass
class Parsed:
    """Records as a table.

    `records` has each row's record, in order; `in_array`, whether that held several events.
    """

    table: Table
    records: Indexes
    in_array: Flags
    rejections: list[Rejection] = field(default_factory=list)
    skipped: int = 0
    written: Callable[[], Sequence[bytes]] | None = None
    """Each event's own JSON, if that is what it came as."""

    @classmethod
    def one_each(cls, table: Table) -> Self:
        """Records that each held one event."""
        return cls(table, np.arange(table.size), np.zeros(table.size, bool))

    def as_json(self) -> Sequence[bytes]:
        """Each event as JSON."""
        return self.written() if self.written else list(map(to_json, self.table.rows()))

    def take(self, rows: Indexes, events: Sequence[dict[Any, Any]]) -> Self:
        """Some of the rows, which now hold these events."""
        chosen = {"records": self.records[rows], "in_array": self.in_array[rows]}
        return replace(self, table=tabulate(events), written=None, **chosen)  # type: ignore[arg-type]

    def values(self, count: int) -> list[Any]:
        """For each of so many records: its event, its RejectedError, or None."""
        found: dict[int | None, Any] = dict(
            zip(self.records.tolist(), self.table.rows(), strict=True)
        )
        found |= {r.record: RejectedError(r.message, r.reason) for r in self.rejections}
        return list(map(found.get, range(count)))


Format = Callable[[Sequence[bytes]], Parsed]
"""Reads records. What it makes of one never depends on the others."""


def to_json(event: Any) -> bytes:
    """An event, or what stood in for one, as JSON."""
    return msgspec.json.encode(event, enc_hook=as_json_type)


def not_an_object(value: Any) -> RejectedError:
    """The fault of a value that stands where an event should."""
    kind = "null" if value is None else type(value).__name__
    return RejectedError(f"an event must be an object, not {kind}", Reason.NOT_AN_OBJECT)


def gather(
    results: Sequence[Any],
    event: type = dict,
    tabulate: Callable[[Any], Table] = tabulate,
    elements: Callable[[int], Sequence[bytes]] | None = None,
) -> Parsed:
    """Sort out what each record held: an event, a list of them, None to skip it, or its fault.

    `elements` gives the items of a record's array as they were written.
    """
    if all(issubclass(kind, event) for kind in set(map(type, results))):
        return Parsed.one_each(tabulate(results))
    events: list[Any] = []
    sizes, in_array = np.ones(len(results), np.int64), np.zeros(len(results), bool)
    rejections: list[Rejection] = []
    skipped = 0
    for record, result in enumerate(results):
        if isinstance(result, event):
            events.append(result)
        elif result is None or (isinstance(result, list) and not result):
            sizes[record], skipped = 0, skipped + 1
        elif isinstance(result, list):
            if not all(issubclass(kind, event) for kind in set(map(type, result))):
                raw = elements(record) if elements else [repr(item).encode() for item in result]
                rejections += (
                    Rejection(record, Reason.NOT_AN_OBJECT, str(not_an_object(item)), its)
                    for item, its in zip(result, raw, strict=True)
                    if not isinstance(item, event)
                )
                result = [item for item in result if isinstance(item, event)]
            events += result
            sizes[record], in_array[record] = len(result), True
        else:
            fault = result if isinstance(result, RejectedError) else not_an_object(result)
            rejections.append(Rejection(record, fault.reason, str(fault)))
            sizes[record] = 0
    records = np.arange(len(results)).repeat(sizes)
    return Parsed(tabulate(events), records, in_array[records], rejections, skipped)


def merge(parts: Sequence[tuple[Sequence[int], Parsed]]) -> Parsed:
    """Groups of a batch's records, each with their positions in it, in the batch's order again."""
    if len(parts) == 1:
        return parts[0][1]
    records = np.concatenate([np.asarray(at, np.int64)[part.records] for at, part in parts])
    in_array = np.concatenate([part.in_array for _, part in parts])
    rejections = [
        rejection._replace(record=at[rejection.record or 0])
        for at, part in parts
        for rejection in part.rejections
    ]
    rejections.sort(key=lambda rejection: rejection.record or 0)
    tables = [part.table for _, part in parts if part.table.size]
    order = np.argsort(records, kind="stable")

    def in_order(pieces: Any) -> list[Any]:
        return list(map(list(chain.from_iterable(pieces)).__getitem__, order.tolist()))

    mixed = (np.diff(records) < 0).any()
    table = tabulate(in_order(map(Table.rows, tables))) if mixed else stack(tables)
    skipped = sum(part.skipped for _, part in parts)
    written = cache(lambda: in_order(part.as_json() for _, part in parts))
    return Parsed(table, records[order], in_array[order], rejections, skipped, written)


def by_groups(
    records: Sequence[Any], groups: Sequence[Any], read: Callable[[Any, list[Any]], Parsed]
) -> Parsed:
    """Have `read` take each group's records together. Its RejectedError rejects them all."""
    places: dict[Any, Any] = {}
    if len(set(groups)) == 1:
        places[groups[0]] = range(len(records))
    else:
        for place, group in enumerate(groups):
            places.setdefault(group, []).append(place)
    parts = []
    for group, at in places.items():
        try:
            some = list(records if len(places) == 1 else map(records.__getitem__, at))
            parts.append((at, read(group, some)))
        except RejectedError as fault:
            parts.append((at, gather([fault] * len(at))))
    return merge(parts) if parts else gather([])


def after(prefix: bytes, records: Sequence[bytes]) -> list[bytes] | None:
    """What follows a prefix, if every record has it."""
    rest = list(map(bytes.removeprefix, records, repeat(prefix)))
    return None if any(map(eq, rest, records)) else rest


def isolating(read: Format, name: str) -> Format:
    """A format from a library that raises for a whole batch: halving it finds the bad records."""

    def parse(records: Sequence[bytes]) -> Parsed:
        try:
            return read(records)
        except KeyboardInterrupt, SystemExit:
            raise
        except BaseException as error:  # A panic in Rust is no Exception.
            if len(records) <= 1:
                return gather([undecodable(name, error)])
        half = len(records) // 2
        return merge(
            [
                (range(half), parse(records[:half])),
                (range(half, len(records)), parse(records[half:])),
            ]
        )

    return parse


def undecodable(name: str, error: BaseException) -> RejectedError:
    """The fault of a record on which a library raised."""
    if isinstance(error, RejectedError):
        return error
    cause = "it ends too soon" if isinstance(error, EOFError) else " ".join(str(error).split())
    cause = cause[:200].encode(errors="replace").decode() or type(error).__name__
    return RejectedError(f"not valid {name}: {cause}", Reason.UNDECODABLE)
