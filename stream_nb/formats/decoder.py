"""The one door through which records, dicts and frames become Events.

>>> decoder = Decoder(EventSettings(id="$key"), Limits())
>>> events = decoder.decode([b'{"x": 1, "label": "a"}', b"oops"], keys=[b"e1", b"e2"])
>>> events.ids, events.labels.classes, events.rejections[0].reason.value
(['e1'], ['a'], 'undecodable')
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stream_nb.errors import TryLater, UserError
from stream_nb.formats.custom import CustomFormat
from stream_nb.formats.envelopes import parse_connect, unwrap_changes
from stream_nb.formats.frames import frame_as_json, polars_table
from stream_nb.formats.metadata import KEY, Headers, Metadata, is_metadata
from stream_nb.formats.parsed import Format, Parsed, after, by_groups, gather, merge
from stream_nb.formats.records import JsonParser, parse_or_fault
from stream_nb.formats.registry import PREFIX_BYTES, Registry, file_format
from stream_nb.model.arrays import NO_CLASS
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits
from stream_nb.table.columns import Column, tabulate
from stream_nb.table.envelope import Labels, Tenants, read_ids, read_labels
from stream_nb.table.events import Events
from stream_nb.table.paths import dig
from stream_nb.table.rejection import Faults, Reason, RejectedError
from stream_nb.table.times import read_times
from stream_nb.values import as_json_type, class_name, id_text

if TYPE_CHECKING:
    import polars as pl

ARROW = b"\xff\xff\xff\xff"
"""How an Arrow IPC stream begins."""
_JSON, _OF_SCHEMA = b"{", b""
_OTHER_STARTS = b"\0", ARROW, b"{", b"["
"""A record that begins otherwise can only be of `events.schema`."""
_NOT_SET_UP = {
    b"\0": "it looks like a record of a Schema Registry; set schema_registry.url",
    b"Obj\x01": "it is an Avro file, not a record; send its rows with stream-nb produce",
    b"ARROW1": "it is in Arrow's file format; write its stream format",
}


class Decoder:
    """Finds events' ids, labels and times, and with `per` their tenants.

    Features get their meaning later, from a Reader.
    """

    def __init__(
        self,
        settings: EventSettings,
        limits: Limits,
        registry: Registry | None = None,
        per: str = "",
    ) -> None:
        self.settings, self.limits, self.registry, self.per = settings, limits, registry, per
        self._json: Format = parse_connect if settings.envelope else JsonParser().parse

    def without_features(self) -> Self:
        """A decoder that is faster, since it need find only ids, labels and times."""
        decoder, settings = copy(self), self.settings
        paths = tuple(dict.fromkeys(filter(None, (settings.id, settings.label, settings.time))))
        if not settings.envelope and "." not in "".join(paths):
            decoder._json = JsonParser(paths).parse
        return decoder

    @cached_property
    def custom(self) -> CustomFormat | None:
        """The user's function from a record's bytes to events, if the settings name one."""
        return CustomFormat(self.settings.decoder) if self.settings.decoder else None

    @cached_property
    def schema(self) -> Format | None:
        """Reads records with no prefix, if the settings name a schema for them."""
        return file_format(self.settings.schema) if self.settings.schema else None

    def decode(
        self,
        records: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        headers: Sequence[Headers | None] | None = None,
    ) -> Events:
        """Decode records of any format. A bad one is noted, and spoils no other.

        Raises TryLater if the registry, or something that the user's decoder needs, is away.
        """
        metadata = Metadata(keys, headers, self.registry, bool(self.settings.envelope))
        return self._decode(records, metadata, self._parse)

    def decode_lines(self, lines: Sequence[bytes]) -> Events:
        """Decode a file's lines: as JSON, unless the user has a decoder."""
        try:
            return self._decode(lines, Metadata(), self._json)
        except TryLater as cause:
            raise UserError(f"events.decoder can't go on for now: {cause}") from None

    def _decode(self, records: Sequence[bytes | None], metadata: Metadata, parse: Format) -> Events:
        limit = self.limits.record_bytes
        fitting: Sequence[Any] = records
        places: Sequence[int] = range(len(records))
        unfit = []
        if not _all_fit(records, limit):
            places = [at for at, r in enumerate(records) if r is not None and len(r) <= limit]
            others = sorted(set(range(len(records))).difference(places))
            fitting = list(map(records.__getitem__, places))
            unfit = [(others, gather([_unfit(records[at], limit) for at in others]))]
        parsed = self.custom.parse(fitting, places, metadata) if self.custom else parse(fitting)
        return self._events(merge([(places, parsed), *unfit]), records, metadata)

    def decode_json(self, records: Sequence[Any]) -> Events:
        """Decode JSON, whatever decoder or schema the settings name."""
        return self._events(self._json(records), records)

    def from_dicts(self, events: Sequence[dict[Any, Any]]) -> Events:
        """One record for each dict."""
        return self._events(Parsed.one_each(tabulate(events)))

    def from_frame(self, frame: pl.DataFrame) -> Events:
        """One record for each row."""
        parsed = Parsed.one_each(polars_table(frame))
        parsed.written = partial(frame_as_json, frame)
        return self._events(parsed)

    def _parse(self, records: Sequence[bytes]) -> Parsed:
        """JSON is looked at no further, unless some of it fails."""
        if not records or self._group(records[0]) == _JSON:
            parsed = self._parse_group(_JSON, records)
            failed = (records[r.record or 0] for r in parsed.rejections)
            if all(self._group(record) == _JSON for record in failed):
                return parsed
        first = self._group(records[0])
        if self.registry and len(first) == PREFIX_BYTES and (rest := after(first, records)):
            return by_groups(rest, [first] * len(rest), self._parse_group)
        if first == _OF_SCHEMA and not any(map(bytes.startswith, records, repeat(_OTHER_STARTS))):
            return by_groups(records, [first] * len(records), self._parse_group)
        groups = list(map(self._group, records))
        pairs = zip(groups, records, strict=True)
        rest = [r[PREFIX_BYTES:] if len(group) == PREFIX_BYTES else r for group, r in pairs]
        return by_groups(rest, groups, self._parse_group)

    def _group(self, record: bytes) -> bytes:
        """Names a record's format, by how it begins."""
        if record.startswith(b"\0") and self.registry and len(record) >= PREFIX_BYTES:
            return record[:PREFIX_BYTES]
        # Avro writes its least integers with the same four bytes, but goes on with an odd one.
        if record.startswith(ARROW) and int.from_bytes(record[4:5]) % 8 == 0:
            return ARROW
        if self.schema:
            is_json = record.startswith((b"{", b"[")) and _is_json(record)
            return _JSON if is_json else _OF_SCHEMA
        # JSON Schema's records need no registry to be read.
        is_prefixed = record.startswith(b"\0") and _is_json(record[PREFIX_BYTES:])
        return record[:PREFIX_BYTES] if is_prefixed else _JSON

    def _parse_group(self, group: bytes, records: Sequence[bytes]) -> Parsed:
        if group == ARROW:
            from stream_nb.formats.arrow import stream_format

            return stream_format()(records)
        if group == _OF_SCHEMA and self.schema:
            return self.schema(records)
        if len(group) == PREFIX_BYTES and self.registry:
            read: Format = self.registry.format(group) or self._json
            return read(records)
        parsed = self._json(records)
        for at, rejection in enumerate(parsed.rejections):
            if rejection.reason == Reason.UNDECODABLE:
                advice = _advice(records[rejection.record or 0])
                parsed.rejections[at] = rejection._replace(message=rejection.message + advice)
        return parsed

    def _events(
        self,
        parsed: Parsed,
        sent: Sequence[bytes | None] | None = None,
        metadata: Metadata = Metadata(),  # noqa: B008
    ) -> Events:
        settings, limit = self.settings, self.limits.id_bytes
        deleted: dict[int, Any] = {}
        if settings.envelope == "debezium" and sent is not None:
            parsed, deleted = unwrap_changes(parsed, settings)
        faults: Faults = {}
        size = parsed.table.size
        id_column, label_column, time_column = (
            _lookup(path, parsed, metadata, faults) if path else None
            for path in (settings.id, settings.label, settings.time)
        )
        ids = read_ids(id_column, limit, faults) if id_column else None
        if label_column:
            labels = read_labels(label_column, settings, limit, faults)
        else:
            labels = Labels([], np.full(size, NO_CLASS, np.int32), [])
        events = Events(parsed.table, ids, labels, faults, parsed.records, parsed.as_json, sent)
        events.rejections, events.skipped = parsed.rejections, parsed.skipped
        events.lookup = partial(_lookup, parsed=parsed, metadata=metadata, faults=faults)
        events.in_array = parsed.in_array.tolist() if parsed.in_array.any() else None
        events.envelope = settings.id, settings.label, settings.time or "", self.per
        if self.per:
            column = _lookup(self.per, parsed, metadata, faults) or Column(lambda: [None] * size)
            events.tenants = Tenants.read(column, limit, faults)
        if settings.time:
            time_column = time_column or Column.of(np.full(size, np.nan))
            events.times = read_times(time_column, settings.time, faults)
        if ids and label_column and settings.relabel:
            _refuse_void_labels(events, label_column, settings)
        if deleted or (parsed.skipped and sent):
            events.deletes = self._deletes(deleted, sent or (), metadata, settings.id, KEY)
            if self.per:
                events.deleted_tenants = self._deletes(deleted, sent or (), metadata, self.per)
        return events

    def _deletes(
        self,
        deleted: dict[int, Any],
        sent: Sequence[bytes | None],
        metadata: Metadata,
        path: str,
        *otherwise: str,
    ) -> dict[int, str]:
        """Each delete's value at a path. A tombstone's is the part of its key that is so named."""
        ids = {record: dig(row, path) for record, row in deleted.items()}
        tombstones = [record for record, value in enumerate(sent) if value is None]
        for source in [path] if is_metadata(path) else [f"{KEY}.{path}", *otherwise]:
            lacking = [record for record in (*deleted, *tombstones) if ids.get(record) is None]
            if lacking and (values := metadata.values(source)):
                ids |= {record: values[record] for record in lacking}
        usable = {r: v for r, v in ids.items() if not isinstance(v, dict | list | RejectedError)}
        texts = {record: id_text(as_json_type(usable[record])) for record in sorted(usable)}
        return {record: text for record, text in texts.items() if text}


def _refuse_void_labels(events: Events, column: Column, settings: EventSettings) -> None:
    """A late label that `relabel` makes no label would pass for an event without features."""
    void = {name for name in settings.renamed_classes if not settings.is_label(name)}
    distinct, codes = column.coded()
    is_void = np.array([class_name(value) in void for value in distinct], np.bool_)
    if len(rows := np.flatnonzero(is_void.take(codes))):
        for row in rows[events.has_only(rows)].tolist():
            message = f"events.relabel makes {distinct[codes[row]]!r} no label"
            events.faults.setdefault(row, RejectedError(message))


def _lookup(path: str, parsed: Parsed, metadata: Metadata, faults: Faults) -> Column | None:
    """A file has no keys or headers, so there a column can stand in for one."""
    column = parsed.table.lookup(path)
    if not is_metadata(path) or not (of_records := metadata.values(path)):
        return column
    values = list(map(of_records.__getitem__, parsed.records.tolist()))
    if set(map(type, values)) & {RejectedError, type(None)}:
        for row, value in enumerate(values):
            if isinstance(value, RejectedError):
                faults.setdefault(row, value)
            if value is None or isinstance(value, RejectedError):
                values[row] = column.values[row] if column else None
    return Column(lambda: values)


def _all_fit(records: Sequence[Any], limit: int) -> bool:
    with suppress(TypeError):  # A tombstone has no length.
        return max(map(len, records), default=0) <= limit
    return False


def _unfit(record: bytes | None, limit: int) -> RejectedError | None:
    if record is None:
        return None
    message = f"the record has {len(record):,} bytes, past limits.record_bytes ({limit:,})"
    return RejectedError(message, Reason.TOO_LARGE)


def _is_json(record: bytes) -> bool:
    return isinstance(parse_or_fault(record), dict | list)


def _advice(record: bytes) -> str:
    """What to set, for a record that is not JSON at all."""
    for beginning, advice in _NOT_SET_UP.items():
        if record.startswith(beginning):
            return f"; {advice}"
    is_like_json = record.lstrip()[:1] in (b"", b"{", b"[")
    return "" if is_like_json else "; for another format, set events.schema or events.decoder"
