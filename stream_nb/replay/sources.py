"""Files, frames, dicts and topics, each as consecutive parts of decoded events."""

import logging
import os
import time
from bisect import bisect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from stream_nb.engine import Source
from stream_nb.errors import TryLater, UserError
from stream_nb.formats.decoder import Decoder
from stream_nb.formats.files.chunk import Malformed
from stream_nb.formats.files.context import Fields
from stream_nb.formats.files.declared_settings import declared_settings
from stream_nb.formats.files.numbers import as_floats
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.reader import Input, Reader
from stream_nb.formats.registry import Registry
from stream_nb.model.arrays import Indexes
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.events import Events
from stream_nb.table.times import NO_TIME
from stream_nb.values import as_json_type

DICTS = 20_000
FEWEST_ROWS, MOST_ROWS, MOST_PROBABILITIES = 2_000, 1 << 16, 1 << 21
PATIENCE_SECONDS = 120
OFFSET_BITS = 48
"""A topic's record is placed by one number: its partition, shifted past its offset."""


Bytes = Sequence[bytes | None]


class TopicHistory(Protocol):
    """Batches of partitions, offsets, times in milliseconds, keys, values and headers."""

    fraction: float
    """The share that has been read."""
    ends: list[int]
    """Each partition's offset at which reading stops."""
    times_of: Callable[..., Indexes] | None
    """From values, keys and headers to the times by which to merge, if not the timestamps."""

    def __iter__(
        self,
    ) -> Iterator[tuple[Indexes, Indexes, Indexes, Bytes, Bytes, Sequence[Any]]]: ...


class Topic(NamedTuple):
    """A topic's past."""

    name: str
    records: TopicHistory
    registry: Registry | None = None


class Part(NamedTuple):
    """Consecutive events, where they are in the input, and the frame that held them, if any.

    `malformed` are the rows among them that could not be read.
    """

    events: Events
    source: Source
    frame: pl.DataFrame | None = None
    fraction: float | None = None
    malformed: Sequence[Malformed] = ()


class PartSizes:
    """Sizes parts by the classes met so far, so that their probabilities take bounded memory."""

    def __init__(self, classes: Iterable[str] = ()) -> None:
        self._classes = set(classes)
        self._size = FEWEST_ROWS

    def slices(self, total: int) -> Iterator[slice]:
        """Consecutive slices, each of the size that holds when it is asked for."""
        start = 0
        while start < total:
            yield slice(start, start := start + self._size)

    def noted(self, events: Events) -> Events:
        """The same events, whose classes now count."""
        if len(self._classes) < MOST_PROBABILITIES // FEWEST_ROWS:
            self._classes.update(events.labels.classes)
        self._size = min(
            max(MOST_PROBABILITIES // (len(self._classes) + 1), FEWEST_ROWS), MOST_ROWS
        )
        return events


def as_inputs(data: Any) -> list[Input] | None:
    """The files or frames that a Reader can take, or None if these are other events."""
    several = data if isinstance(data, list | tuple) and data else [data]
    if not all(isinstance(each, str | os.PathLike) or _is_frame(each) for each in several):
        return None
    return [_as_polars(each) if _is_frame(each) else each for each in several]


def require_times(data: Any, settings: EngineSettings) -> None:
    """Refuse to derive features for events that have no time."""
    if settings.events.derived and not (settings.events.time or isinstance(data, Topic)):
        raise UserError("[derived] features go by time, so name the events' time with --time")


def with_declarations(
    data: Any, settings: EngineSettings, reading: ReadOptions | None, *, keep_text: bool
) -> tuple[Any, EngineSettings]:
    """The data, opened for a Feed, and the settings with what its first rows declare."""
    if not (inputs := as_inputs(data)):
        return data, settings
    fields = Fields.of(settings.events, settings.models.values())
    reader = Reader(inputs, reading, fields, floats=not keep_text)
    return reader, declared_settings(reader, settings)


def from_reader(reader: Reader, decoder: Decoder, classes: Iterable[str] = ()) -> Iterator[Part]:
    """A reader's rows. A frame keeps its text, though its numbers are decoded as numbers."""
    sizes = PartSizes(classes)
    for name, lines, rows, malformed, typed in reader:
        for some in sizes.slices(len(lines) or 1):
            if isinstance(rows, list):
                frame, events = None, decoder.decode_lines(rows[some])
            else:
                frame = rows[some]
                numbers = as_floats(frame, reader.fields) if typed is None else typed[some]
                events = decoder.from_frame(numbers)
            cut = bisect(malformed, (lines[some.stop],)) if some.stop < len(lines) else None
            source, before = Source(name, 0, lines[some]), malformed[:cut]
            malformed = malformed[len(before) :]
            yield Part(sizes.noted(events), source, frame, reader.fraction, before)


def from_topic(topic: Topic, decoder: Decoder) -> Iterator[Part]:
    """A topic's records, with their own times."""
    sizes, decoder = (
        PartSizes(),
        Decoder(decoder.settings, decoder.limits, topic.registry, decoder.per),
    )

    def stated_times(*records: Any) -> Indexes:
        events, times = _patiently(decoder, *records), np.full(len(records[0]), NO_TIME)
        times[events.records] = NO_TIME if events.times is None else events.times
        return times

    topic.records.times_of = stated_times if decoder.settings.time else None
    for partitions, offsets, times, keys, values, headers in topic.records:
        places = partitions << OFFSET_BITS | offsets
        for some in sizes.slices(len(values)):
            events = sizes.noted(_patiently(decoder, values[some], keys[some], headers[some]))
            source = Source(topic.name, 0, places[some], times[some], None, partitions[some])
            yield Part(events, source, None, topic.records.fraction)


def _patiently(decoder: Decoder, *records: Any) -> Events:
    """Wait for a registry that is away, but not for ever."""
    deadline = None
    while True:
        try:
            return decoder.decode(*records)
        except TryLater as cause:
            if deadline is None:
                deadline = time.monotonic() + PATIENCE_SECONDS
                logging.getLogger(__name__).warning("Waiting to decode the topic: %s", cause)
            if time.monotonic() > deadline:
                raise UserError(f"{cause}; gave up after {PATIENCE_SECONDS} s") from None
            time.sleep(0.5)


def from_dicts(items: Iterable[Any], decoder: Decoder) -> Generator[Part]:
    """Dicts, or the pairs of features and label that River's data sets yield."""
    if isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise UserError(f"give paths, a frame or an iterable of dicts, not {type(items).__name__}")
    size = len(items) if isinstance(items, Sequence) else None
    events = (_as_event(item, decoder.settings.label) for item in items)
    done = 0
    for first in events:
        some = list(chain([first], islice(events, DICTS - 1)))
        source = Source("the events", offsets=np.arange(len(some)) + done + 1)
        done += len(some)
        yield Part(decoder.from_dicts(some), source, None, size and done / size)


def _as_event(item: Any, label: str) -> dict[Any, Any]:
    """A copy, since a generator may yield the same dict again with other values."""
    match item:
        case Mapping():
            return dict(item)
        case (Mapping() as features, target):
            return {**features, label: target}
    raise UserError(f"an event is a dict or a pair of a dict and a label, not {item!r:.60}")


def _is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def _as_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    import narwhals

    if not narwhals.dependencies.is_pandas_dataframe(data):
        frame: pl.DataFrame = narwhals.from_native(data).lazy().collect().to_polars()
        return frame
    if data.columns.has_duplicates:
        raise UserError(f"two columns are named {data.columns[data.columns.duplicated()][0]!r}")
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in data.items()])


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow for anything but numbers."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy())
    values = column.astype(object).where(column.notna(), None).tolist()
    plain = [value if type(value) is str else as_json_type(value) for value in values]
    if (series := pl.Series(name, plain, strict=False)).dtype == pl.Object:
        raise UserError(f"{name!r} mixes nested and plain values; pass the frame's rows as dicts")
    is_categorical = column.dtype == "category" and not series.dtype.is_nested()
    return series.cast(pl.String).cast(pl.Categorical) if is_categorical else series
