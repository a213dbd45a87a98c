"""The input of one run: its events in order, what was wrong with it, and the rows to write out."""

import difflib
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from stream_nb.display import printable
from stream_nb.engine import Engine, Outcome, Source
from stream_nb.errors import UserError
from stream_nb.formats import envelopes
from stream_nb.formats.files.chunk import SHOWN, BadRow, Remarks
from stream_nb.formats.files.context import Fields
from stream_nb.formats.files.destination import refuse_overwriting
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.prefetch import prefetch
from stream_nb.formats.files.reader import Reader
from stream_nb.formats.files.writer import Predictions, Rows, Writer, write_predictions
from stream_nb.model.arrays import Indexes
from stream_nb.model.saved import StrPath
from stream_nb.replay import sources
from stream_nb.replay.sources import OFFSET_BITS, Part, Topic
from stream_nb.settings.events import EventSettings
from stream_nb.table.events import Events
from stream_nb.table.paths import flattened
from stream_nb.table.rejection import Rejection

MOST_LISTED = 40


class Progress(NamedTuple):
    """How far a run has come. `fraction` is None for a pipe or a generator."""

    rows: int
    fraction: float | None
    accuracy: float | None = None


Listener = Callable[[Progress], object]


class Feed:
    """A run's input of any kind, as decoded parts. It can be iterated over once.

    `also` names further fields, whose spelling columns should take.
    """

    def __init__(
        self,
        data: Any,
        engine: Engine,
        reading: ReadOptions | None,
        *,
        keep_text: bool,
        also: Iterable[str] = (),
    ) -> None:
        self._settings = settings = engine.settings
        self._is_topic = isinstance(data, Topic)
        if isinstance(data, Reader):
            self._reader = data
        else:
            given = None if self._is_topic else sources.as_inputs(data)
            fields = Fields.of(settings.events, settings.models.values(), also)
            self._reader = Reader(given or [], reading, fields, floats=not keep_text)
        inputs = self._reader.inputs
        self._parts: Generator[Part]
        if inputs:
            known = list(engine.classes())
            self._parts = prefetch(sources.from_reader(self._reader, engine.decoder, known))
        elif self._is_topic:
            self._parts = prefetch(sources.from_topic(data, engine.decoder))
        else:
            self._parts = sources.from_dicts(data, engine.decoder)
        self._files = [os.fspath(p) for p in inputs if isinstance(p, str | os.PathLike)]
        self._rejected = Remarks()
        self._fields: list[str] = []
        self.names: list[str] = []
        """The files, or whatever else has been read."""
        self.rows = 0

    def __iter__(self) -> Iterator[Part]:
        skipped = 0
        for part in self._parts:
            if part.source.topic not in self.names:
                self.names.append(part.source.topic)
            if not self._fields and len(part.events):
                self._fields = _field_names(part.events)
            self.rows += len(part.events)
            skipped += part.events.skipped
            yield part
        if skipped:
            self.note(f"records that hold no event were skipped: {skipped:,}")

    def labelled(self, *, elsewhere: bool = False) -> Iterator[Part]:
        """The parts, with a refusal as soon as it is certain that the settings miss the label.

        Labels may come from `elsewhere`, and then no event need have one.
        """
        settings, most = self._settings.events, self._settings.limits.classes
        found = optional = elsewhere or self._settings.labels.default is not None
        for part in self:
            events, table = part.events, part.events.table
            needs_id = elsewhere or settings.id not in ("", EventSettings.id)
            lacks_id = needs_id and events.ids is None
            if lacks_id and (part.frame is not None or (elsewhere and self.rows == len(events))):
                self.require(settings.id, "--id", events)
            if part.frame is not None and self._settings.per:
                self.require(self._settings.per, "--per", events)
            may_follow = len(self._files) > 1 and table.lookup(settings.id) is not None
            if part.frame is not None and not (optional or may_follow):
                self.require(settings.label, "--label", events)
            if len(events.labels.classes) > most and not self._settings.ids_per:
                raise UserError(
                    f"{settings.label!r} has more than {most:,} different values (limits.classes); "
                    "the label must be a class, not an id or a measurement"
                )
            found |= bool(events.labels.classes)
            yield part
        if self._fields and not found:
            raise self._missing(f"no event has a value for {settings.label!r}", "--label")

    def require(self, name: str, flag: str, events: Events) -> None:
        """Refuse a table that lacks a column."""
        if events.table.lookup(name) is None:
            self._fields = _field_names(events)
            raise self._missing(f"there is no column {name!r}", flag, name)

    def reject(self, source: Source, rejections: Iterable[Rejection]) -> None:
        """Count what the engine has turned away."""
        for record, _, message, _, origin in rejections:
            name, place = (origin.topic, origin.offset) if origin else (source.topic, -1)
            if record is not None and source.offsets is not None:
                place = int(source.offsets[record])
            self._rejected.reject(name or "an event that waited", place, message)

    def note(self, message: str) -> None:
        """Say once how the input was understood."""
        self._rejected.note(message)

    def remarks(self) -> Remarks:
        """The bad rows of the reader and the engine together, in the input's order."""
        read, rejected = self._reader.remarks, self._rejected
        order = {name: number for number, name in enumerate(self.names)}
        first = sorted(read.first_bad + rejected.first_bad, key=lambda b: (order.get(b[0], 0), b))
        shown = [self._placed(bad) for bad in first[:SHOWN]]
        return Remarks(read.bad + rejected.bad, shown, read.empty, read.notes + rejected.notes)

    def require_events(self, count: int) -> None:
        """Refuse a run that had nothing to work on."""
        remarks, names = self.remarks(), ", ".join(self.names or self._files)
        if not count and remarks.bad:
            first = remarks.first_bad[0]
            hint = "; if that is no header, give --skip-lines or --columns" * (
                "header" in first.message
            )
            every = f"all {remarks.bad:,} rows are bad; the first"
            raise UserError(f"{every if remarks.bad > 1 else 'the only row is bad'}: {first}{hint}")
        if not count:
            raise UserError(f"there are no events in {names}" if names else "there are no events")

    @contextmanager
    def opened(self, predictions: StrPath | None, json: bool = False) -> Iterator[Writer | None]:
        """Gives a writer for the rows, if there is a path. However it ends, reading stops."""
        with ExitStack() as stack:
            stack.enter_context(closing(self._parts))
            refuse_overwriting(self._files, predictions)
            if predictions is None:
                yield None
            else:
                spelling, numbers = self._reader.spelling, self._reader.numbers
                yield stack.enter_context(write_predictions(predictions, spelling, numbers, json))

    def _placed(self, bad: BadRow) -> BadRow:
        if not self._is_topic or bad.line < 0:
            return bad if self._files else bad._replace(unit="row")
        partition, offset = divmod(bad.line, 1 << OFFSET_BITS)
        return BadRow(f"{bad.source}, partition {partition}", offset, bad.message, "offset")

    def _missing(self, problem: str, flag: str, name: str = "") -> UserError:
        fields = [self._reader.spelling.get(field, field) for field in self._fields]
        listed = ", ".join(field[:60] for field in fields[: MOST_LISTED - 1])
        if len(fields) >= MOST_LISTED:
            listed += f", … {fields[-1]}"
        advice = "".join(
            f" (did you mean {n!r}?)" for n in difflib.get_close_matches(name, fields, 1)
        )
        hint = ""
        if envelope := envelopes.advice(fields):
            hint = f"; {envelope}"
        elif self._files and any(re.fullmatch(r"[-\d.,]+|.{60,}", name) for name in fields):
            hint = "; if that is a row of data, name the columns with --columns"
        elif self._files and len(fields) == 1:
            hint = "; if those are several columns, give --separator"
        elif self._files and self.rows == 1 and not name:
            hint = '; if this one object is a whole table, save it by rows (orient="records")'
        return UserError(
            f"{self.names[-1]}: {problem}{advice}; give {flag} one of: {printable(listed)}" + hint
        )


def rows_of(part: Part, rows: Indexes) -> Rows:
    """Some of a part's events, as they were written."""
    if part.frame is not None:
        return part.frame if len(rows) == part.frame.height else part.frame[rows]
    return list(map(part.events.payloads.__getitem__, rows.tolist()))


def predictions_of(outcome: Outcome) -> Predictions:
    """What to write beside the rows that were predicted."""
    said = outcome.predicted, outcome.probabilities, outcome.known, outcome.explanations
    return Predictions(outcome.classes, *said, names=outcome.names)


def _field_names(events: Events) -> list[str]:
    rows = (events.table.row(row) for row in range(min(len(events), 20)))
    return list(dict.fromkeys(name for row in rows for name, _ in flattened(row, 3)))
