"""The one door through which records, dicts and frames become Events."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.formats.frames import polars_table
from stream_nb.formats.records import JsonParser, Parse, Parsed, elements, parse_with, to_json
from stream_nb.model.arrays import NO_CLASS
from stream_nb.settings.events import EventSettings
from stream_nb.settings.functions import import_function
from stream_nb.settings.model import Limits
from stream_nb.table.columns import Column, Table, tabulate
from stream_nb.table.envelope import Labels, read_ids, read_labels
from stream_nb.table.events import Events
from stream_nb.table.rejection import Faults
from stream_nb.table.times import read_times

if TYPE_CHECKING:
    import polars as pl


class Decoder:
    """Finds events' ids and labels. Their features get their meaning later, from a Reader."""

    def __init__(self, settings: EventSettings, limits: Limits) -> None:
        self.settings, self.limits = settings, limits
        self._json = JsonParser()

    @cached_property
    def custom(self) -> Parse | None:
        """The user's function from a record's bytes to events, if the settings name one."""
        return (
            import_function("events.decoder", self.settings.decoder)
            if self.settings.decoder
            else None
        )

    def decode(self, records: Sequence[bytes | None]) -> Events:
        """Decode records. A bad one is noted and spoils no other."""
        if self.custom is None:
            return self.decode_json(records, self.limits.record_bytes)
        parsed = parse_with(self.custom, records, self.limits.record_bytes)
        return self._from_parsed(parsed, records, lambda: _rows_as_json(parsed.table))

    def decode_json(self, records: Sequence[Any], limit: int = sys.maxsize) -> Events:
        """Decode JSON, whatever decoder the settings name."""
        parsed = self._json.parse(records, limit)

        def as_json() -> Sequence[bytes]:
            if parsed.positions is None:
                return records
            split = cache(lambda record: elements(records[record]))
            positions = zip(*parsed.positions, strict=True)
            return [records[r] if place is None else split(r)[place] for r, place in positions]

        return self._from_parsed(parsed, records, as_json)

    def from_dicts(self, events: Sequence[dict[Any, Any]]) -> Events:
        """One record for each dict."""
        return self._from_table(tabulate(events), lambda: list(map(to_json, events)))

    def from_frame(self, frame: "pl.DataFrame") -> Events:
        """One record for each row."""
        return self._from_table(polars_table(frame), lambda: _frame_as_json(frame))

    def _from_table(self, table: Table, as_json: Callable[[], Sequence[bytes]]) -> Events:
        faults: Faults = {}
        id_column, label_column = table.lookup(self.settings.id), table.lookup(self.settings.label)
        ids = None if id_column is None else read_ids(id_column, self.limits.id_bytes, faults)
        if label_column is None:
            labels = Labels([], np.full(table.size, NO_CLASS, np.int32), [])
        else:
            labels = read_labels(label_column, self.settings, self.limits.id_bytes, faults)
        events = Events(table, ids, labels, faults, np.arange(table.size), as_json)
        events.envelope = self.settings.id, self.settings.label, self.settings.time or ""
        if name := self.settings.time:
            column = table.lookup(name)
            events.times = read_times(
                column or Column.of(np.full(table.size, np.nan)), name, faults
            )
        return events

    def _from_parsed(
        self, parsed: Parsed, sent: Sequence[bytes | None], as_json: Callable[[], Sequence[bytes]]
    ) -> Events:
        events = self._from_table(parsed.table, as_json)
        events.sent, events.rejections, events.skipped = sent, parsed.rejections, parsed.skipped
        if parsed.positions:
            records, places = parsed.positions
            events.records = np.array(records, np.int64)
            if places.count(None) < len(places):
                events.in_array = [place is not None for place in places]
        return events


def _rows_as_json(table: Table) -> list[bytes]:
    return list(map(to_json, table.rows()))


def _frame_as_json(frame: "pl.DataFrame") -> list[bytes]:
    import polars as pl

    exact = frame.with_columns(pl.col(pl.Float32).cast(pl.Float64))
    return exact.write_ndjson().encode().split(b"\n")[:-1]
