"""Send events to the input topic: a file's rows, or any records at a steady rate."""

import io
import math
import sys
import time
from collections.abc import Sequence
from itertools import compress

import polars as pl

from consumers.kafka import Cluster
from consumers.topics import FRAMING_BYTES, ensure_topic, size_limit
from stream_nb.errors import UserError
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.files.declared_settings import declared_settings
from stream_nb.formats.files.reader import Reader
from stream_nb.settings.service import Settings
from stream_nb.settings.topics import TopicSettings
from stream_nb.table.events import Events
from stream_nb.values import id_text

SLICE_RECORDS = 10_000
SLICE_SECONDS = 0.005
CATCH_UP_SECONDS = 1.0
"""After a stall, no more than this much lost time is made up in a burst."""


class Sender:
    """Writes to the input topic, which it creates if need be, at most `rate` records a second."""

    def __init__(self, cluster: Cluster, topics: TopicSettings, rate: float | None = None) -> None:
        if rate is not None and not 0 < rate < math.inf:
            raise UserError("the rate must be a positive number of records a second")
        self.topic, self._rate = topics.input, rate
        ensure_topic(cluster, topics, self.topic)
        limit = size_limit(cluster, self.topic)
        self._writer = cluster.writer(limits=[limit])
        self.room = limit - FRAMING_BYTES
        """The most that a record's key and value may add up to."""
        self.sent = 0
        self.delivered = 0
        """How many of the records sent the broker has confirmed."""
        self._due = time.monotonic()

    def send(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> None:
        """Queue records as they fall due."""
        size = int(min((self._rate or math.inf) * SLICE_SECONDS + 1, SLICE_RECORDS))
        for first in range(0, len(values), size):
            some = values[first : first + size]
            if self._rate:
                now = time.monotonic()
                time.sleep(max(self._due - now, 0))
                slack = CATCH_UP_SECONDS if self.sent else 0
                self._due = max(self._due, now - slack) + len(some) / self._rate
            self._writer.send(self.topic, some, keys[first : first + size])
            self.sent += len(some)

    def flush(self) -> None:
        """Return once the broker has every record, or raise."""
        self._writer.flush()
        self.delivered = self.sent

    def close(self) -> None:
        """Drop whatever has not been flushed."""
        self._writer.close()


def produce(reader: Reader, sender: Sender, settings: Settings) -> None:
    """Send each row, keyed by its id so that an event and its late label share a partition.

    A row too large for the topic joins the reader's bad rows. JSON lines go as they are: the
    worker makes a dead letter of a bad one.
    """
    decoder = Decoder(settings.events, settings.limits)
    index = set(declared_settings(reader, settings.engine).events.ignore) - set(
        settings.events.ignore
    )
    for source, lines, rows, *_ in reader:
        if isinstance(rows, pl.DataFrame):
            rows = rows.drop(index, strict=False)
            values, events = _as_json(rows), decoder.from_frame(_envelope(rows, settings))
        else:
            values, events = rows, decoder.decode(rows)
        keys = _keys(events, len(values))
        if not sender.sent and len(events) and not events.labels.classes:
            reader.remarks.note(
                f"{source}: the first rows have nothing under {settings.events.label!r}; "
                "if the labels have another name, give it to the worker as events.label"
            )
        if (
            max(map(len, values), default=0) + max(map(len, filter(None, keys)), default=0)
            > sender.room
        ):
            fits = [
                len(v) + len(k or b"") <= sender.room for v, k in zip(values, keys, strict=True)
            ]
            for line in compress(lines, (not fit for fit in fits)):
                message = f"larger than the topic's max.message.bytes allows ({sender.room:,})"
                reader.remarks.reject(source, line, message)
            values, keys = list(compress(values, fits)), list(compress(keys, fits))
        sender.flush()  # The last chunk has been on its way while this one was read.
        sender.send(values, keys)
    sender.flush()


def _as_json(frame: pl.DataFrame) -> list[bytes]:
    """JSON has no infinity. The largest number stands in for it, and is rejected likewise."""
    largest, lines = sys.float_info.max, io.BytesIO()
    frame.with_columns(pl.col(pl.Float64).clip(-largest, largest)).write_ndjson(lines)
    return lines.getvalue().split(b"\n")[:-1]


def _envelope(frame: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The columns that hold the id and the label, or else any one column."""
    paths = f"{settings.events.id}.", f"{settings.events.label}."
    names = [name for name in frame.columns if any(p.startswith(f"{name}.") for p in paths)]
    return frame[names or frame.columns[:1]]


def _keys(events: Events, count: int) -> list[bytes | None]:
    """Each record's id. An array of events goes by its first."""
    if events.ids is None:
        return [None] * count
    texts = map(id_text, events.ids)
    keys = [text.encode(errors="replace") if text else None for text in texts]
    if len(keys) == count and events.in_array is None:
        return keys
    first = dict(zip(events.records.tolist()[::-1], keys[::-1], strict=True))
    return list(map(first.get, range(count)))
