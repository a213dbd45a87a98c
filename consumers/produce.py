"""Send events to the input topic: a file's rows, or any records at a steady rate."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from consumers.kafka import Cluster
from consumers.topics import FRAMING_BYTES, ensure_topic, size_limit
from stream_nb.errors import UserError
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.files.chunk import Remarks
from stream_nb.formats.files.declared_settings import declared_settings
from stream_nb.formats.files.reader import Reader
from stream_nb.formats.frames import frame_as_json
from stream_nb.settings.service import Settings
from stream_nb.settings.topics import TopicSettings
from stream_nb.table.envelope import read_ids
from stream_nb.table.events import Events
from stream_nb.table.times import FORMS, NO_TIME
from stream_nb.values import id_text

SLICE_RECORDS = 10_000
SLICE_SECONDS = 0.005
CATCH_UP_SECONDS = 1.0
"""After a stall, no more than this much lost time is made up in a burst."""


class Sender:
    """Writes to the input topic or the topic of `labels`, at most `rate` records a second.

    It creates the topic if need be: for `history`, one that keeps records however old they are.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: TopicSettings,
        rate: float | None = None,
        history: bool = False,
        labels: bool = False,
    ) -> None:
        if rate is not None and not 0 < rate < math.inf:
            raise UserError("the rate must be a positive number of records a second")
        if not (topic := topics.labels if labels else topics.input):
            raise UserError("--labels sends to topics.labels, which is not set")
        self.topic, self._rate = topic, rate
        ensure_topic(cluster, topics, self.topic, config={"retention.ms": "-1"} if history else {})
        self.config = cluster.topic_config(self.topic) if history else {}
        limit = size_limit(cluster, self.topic)
        self._writer = cluster.writer(limits=[limit])
        self.room = limit - FRAMING_BYTES
        """The most that a record's key and value may add up to."""
        self.sent = 0
        self.delivered = 0
        """How many of the records sent the broker has confirmed."""
        self._due = time.monotonic()

    def send(
        self, values: Sequence[bytes], keys: Sequence[bytes | None], times: Sequence[int] = ()
    ) -> None:
        """Queue records as they fall due."""
        size = int(min((self._rate or math.inf) * SLICE_SECONDS + 1, SLICE_RECORDS))
        for first in range(0, len(values), size):
            some = values[first : first + size]
            if self._rate:
                now = time.monotonic()
                time.sleep(max(self._due - now, 0))
                slack = CATCH_UP_SECONDS if self.sent else 0
                self._due = max(self._due, now - slack) + len(some) / self._rate
            span = slice(first, first + size)
            self._writer.send(self.topic, some, keys[span], times=times[span] or None)
            self.sent += len(some)

    def flush(self) -> None:
        """Return once the broker has every record, or raise."""
        self._writer.flush()
        self.delivered = self.sent

    def close(self) -> None:
        """Drop whatever has not been flushed."""
        self._writer.close()


def produce(reader: Reader, sender: Sender, settings: Settings, time: str | None = None) -> None:
    """Send each row, keyed by its id so that an event and its late label share a partition.

    Where windows go by one field, that is the key instead, as they need.
    `time` names the field to stamp records with. A row whose time is unreadable, or that is too
    large for the topic, joins the reader's bad rows. JSON lines otherwise go as they are: the
    worker makes a dead letter of a bad one.
    """
    by = _window_key(settings) if sender.topic == settings.topics.input else None
    decoder = Decoder(replace(settings.events, time=time), settings.limits)
    decoder = decoder if by else decoder.without_features()
    ignored = declared_settings(reader, settings.engine).events.ignore
    index = set(ignored) - set(settings.events.ignore)
    stamps = _Timestamps(time, sender, reader.remarks) if time else None
    for source, lines, rows, *_ in reader:
        if isinstance(rows, pl.DataFrame):
            rows = rows.drop(index, strict=False)
            values = frame_as_json(rows)
            events = decoder.from_frame(rows if by else _envelope(rows, decoder))
        else:
            values, events = rows, decoder.decode_lines(rows)
        if len(events) and not (sender.sent or events.labels.classes or settings.topics.labels):
            reader.remarks.note(
                f"{source}: the first rows have nothing under {settings.events.label!r}; "
                "if the labels have another name, give it to the worker as events.label"
            )
        texts = _window_keys(events, by, settings, reader.remarks) if by else events.id_texts
        keys = _keys(events, texts, len(values))
        times, bad = stamps.read(source, events, len(values)) if stamps else ([], {})
        bad |= _too_large(values, keys, sender.room)
        if bad:
            for record in sorted(bad):
                reader.remarks.reject(source, lines[record], bad[record])
            good = [record not in bad for record in range(len(values))]
            values, keys = list(compress(values, good)), list(compress(keys, good))
            times = list(compress(times, good))
        sender.flush()  # The last chunk has been on its way while this one was read.
        sender.send(values, keys, times)
    sender.flush()


class _Timestamps:
    """Records' timestamps. A row without a time gets that of the row before it, or else after."""

    def __init__(self, field: str, sender: Sender, remarks: Remarks) -> None:
        self._field, self._sender, self._remarks = field, sender, remarks
        self._last: int | None = None

    def read(self, source: str, events: Events, count: int) -> tuple[list[int], dict[int, str]]:
        """A timestamp for each record, and the reason for each that can have none."""
        times = np.full(count, NO_TIME)
        bad = {
            int(events.records[row]): str(f) for row, f in events.faults.items() if FORMS in str(f)
        }
        if events.times is not None:
            times[events.records[::-1]] = events.times[::-1]  # An array goes by its first event.
        for record in np.flatnonzero((times < 0) & (times != NO_TIME)).tolist():
            bad[record] = f"{self._field!r} is before 1970, where Kafka's time begins"
        known = times >= 0
        if self._last is None and count:
            if not known.any():
                raise UserError(f"{source}: --time: {self._field!r} must hold {FORMS}")
            self._last = int(times[known][0])
            self._check_topic(int(times[known].min()))
        places = np.maximum.accumulate(np.where(known, np.arange(count), -1))
        stamps: list[int] = np.append(times, self._last or 0)[places].clip(1).tolist()
        self._last = stamps[-1] if stamps else self._last
        return stamps, bad

    def _check_topic(self, oldest: int) -> None:
        topic, config = self._sender.topic, self._sender.config
        if config.get("message.timestamp.type") == "LogAppendTime":
            raise UserError(f"--time: {topic} stamps its records itself (message.timestamp.type)")
        if 0 <= int(config.get("retention.ms", -1)) < time.time() * 1000 - oldest:
            self._remarks.note(
                f"some records are older than the retention.ms of {topic}, so the broker may "
                "delete them within minutes; set it to -1 to keep them"
            )


def _too_large(values: list[bytes], keys: list[bytes | None], room: int) -> dict[int, str]:
    if max(map(len, values), default=0) + max(map(len, filter(None, keys)), default=0) <= room:
        return {}
    sizes = (len(value) + len(key or b"") for value, key in zip(values, keys, strict=True))
    message = f"larger than the topic's max.message.bytes allows ({room:,})"
    return {record: message for record, size in enumerate(sizes) if size > room}


def _envelope(frame: pl.DataFrame, decoder: Decoder) -> pl.DataFrame:
    """The columns that hold the id, the label and the time, or else any one column."""
    settings = decoder.settings
    paths = f"{settings.id}.", f"{settings.label}.", f"{settings.time}."
    names = [name for name in frame.columns if any(p.startswith(f"{name}.") for p in paths)]
    return frame[names or frame.columns[:1]]


def _window_key(settings: Settings) -> str | None:
    """The field that all windows go by, if there is just one."""
    fields = {each.by for each in settings.events.derived.values() if each.by}
    return fields.pop() if len(fields) == 1 else None


def _window_keys(events: Events, by: str, settings: Settings, remarks: Remarks) -> list[str | None]:
    """Each row's value of `by`, or else its id."""
    from stream_nb.engine.windows.lookups import column_of  # The engine is slow to import.

    values = read_ids(column_of(events, by, settings.engine), settings.limits.id_bytes, {})
    texts = list(map(id_text, values or [None] * len(events)))
    if not all(texts):
        remarks.note(
            f"records are keyed by {by!r}, and those without it by their ids; with several "
            f"partitions, a late label needs {by!r} too, or a topic of its own"
        )
    return [text or id_ for text, id_ in zip(texts, events.id_texts, strict=True)]


def _keys(events: Events, texts: list[Any], count: int) -> list[bytes | None]:
    """Each record's key, from the rows'. An array goes by its first, and a deletion by its id."""
    keys: list[bytes | None] = (
        list(map(str.encode, texts)) if all(texts) else [text and text.encode() for text in texts]
    )
    if len(keys) == count and events.in_array is None:
        return keys
    first = dict(zip(events.records.tolist()[::-1], keys[::-1], strict=True))
    first |= {record: text.encode() for record, text in events.deletes.items()}
    return list(map(first.get, range(count)))
