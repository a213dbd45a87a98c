"""Rows and their predictions as one table, whose columns are known only at the end."""

import io
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from typing import IO, Any, NamedTuple

import msgspec
import polars as pl
from polars.io.plugins import register_io_source

from stream_nb.formats.files.context import no_pattern
from stream_nb.formats.files.numbers import PLAIN
from stream_nb.formats.files.predictions import Predictions, Rows, unused
from stream_nb.formats.records import parse_json

FORMULA = r"^(?:\s*[=@＝＋－＠]|\s*[-+][0-9.]*[^0-9.]|[\t\r])"  # noqa: RUF001
ADDED = "\ufdd0"
"""A non-character, which begins the name of an added column until the table is written."""
PROBABILITY = ADDED + "probability_"
ORDER = ("prediction", "probability", "probabilities", "explanation", "error")


class Segment(NamedTuple):
    """A batch in the spool: its size in bytes, and its columns."""

    size: int
    columns: list[str]


class TableOutput(ABC):
    """Appends `prediction`, `probability_<class>`, and any `explanation` and `error`."""

    is_spool_final = False

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._segments: list[Segment] = []
        self._empty = pl.DataFrame()
        """No rows, and every column so far."""

    def add(self, rows: Rows, said: Predictions) -> None:
        """Encode a batch with the columns so far, which are most often the final ones."""
        unknown = pl.Series(said.known == 0).arg_true()
        added = {ADDED + "prediction": said.chosen()}
        if (by_row := said.by_row()) is not None:
            added[ADDED + "probabilities"] = by_row
        else:
            for name, column in zip(said.classes, said.probabilities.T, strict=True):
                added[PROBABILITY + name] = pl.Series(column).scatter(unknown, None)
        if said.explanations:
            added[ADDED + "explanation"] = said.explained()
        if said.errors:
            added[ADDED + "error"] = pl.Series(said.errors, dtype=pl.String)
        frame = pl.DataFrame(self._as_frame(rows).to_dict() | added)
        both = pl.concat([self._empty, frame.clear()], how="diagonal_relaxed")
        self._empty = both[sorted(both.columns, key=_place)]
        self._append(self._widened(frame))

    def _append(self, frame: pl.DataFrame) -> None:
        size = self._spool.write(self._encode(frame))
        self._segments.append(Segment(size, self._empty.columns))

    @abstractmethod
    def finish(self, stream: IO[bytes]) -> None:
        """Write the table from the start of the spool."""

    @abstractmethod
    def _encode(self, frame: pl.DataFrame) -> bytes: ...

    def _as_frame(self, rows: Rows) -> pl.DataFrame:
        return _flat(list(map(parse_json, rows))) if isinstance(rows, list) else rows

    def _widened(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With all columns. A class that came later had no probability, in a row that had any."""
        present = set(frame.columns)
        if len(present) == self._empty.width:
            return pl.DataFrame([frame[name] for name in self._empty.columns])
        known = [frame[name].is_not_null() for name in present if name.startswith(PROBABILITY)]
        gap = pl.Series([None]).new_from_index(0, frame.height)
        zero = pl.select(pl.when(known[0]).then(0.0)).to_series() if known else gap
        return pl.DataFrame(
            {
                name: frame[name] if name in present else (gap, zero)[name.startswith(PROBABILITY)]
                for name in self._empty.columns
            }
        )

    def _names(self) -> list[str]:
        columns = self._empty.columns
        return [unused(name[1:], columns) if name.startswith(ADDED) else name for name in columns]


class Parquet(TableOutput):
    """A column whose type changes from batch to batch gets one that holds all its values."""

    def finish(self, stream: IO[bytes]) -> None:
        names = dict(zip(self._empty.columns, self._names(), strict=True))

        def batches(*_: object) -> Iterator[pl.DataFrame]:
            for size, _columns in self._segments:
                frame = self._widened(pl.read_ipc(self._spool.read(size)))
                yield pl.concat([self._empty, frame], how="vertical_relaxed").rename(names)

        register_io_source(batches, schema=self._empty.rename(names).schema).sink_parquet(stream)

    def _encode(self, frame: pl.DataFrame) -> bytes:
        return frame.write_ipc(None, compression="lz4").getvalue()


class Delimited(TableOutput):
    """CSV or TSV, in which no text can be run as a spreadsheet's formula."""

    def __init__(self, spool: IO[bytes], separator: str, numbers: Container[str]) -> None:
        super().__init__(spool)
        self._separator, self._numbers = separator, numbers
        self._header_size = 0

    def finish(self, stream: IO[bytes]) -> None:
        self._spool.seek(self._header_size)
        stream.write(self._header())
        for size, columns in self._segments:
            text = self._spool.read(size)
            if columns != self._empty.columns:
                text = self._encode(self._widened(self._decode(text, columns)))
            stream.write(text)

    def _append(self, frame: pl.DataFrame) -> None:
        if not self._segments:
            self._header_size = self._spool.write(self._header())
        super()._append(frame)
        self.is_spool_final = self._segments[0].columns == frame.columns

    def _header(self) -> bytes:
        names = pl.DataFrame([self._names()], orient="row")
        return self._encode(names.select(pl.all().name.prefix(ADDED)))

    def _as_frame(self, rows: Rows) -> pl.DataFrame:
        frame = super()._as_frame(rows)
        return _flat(frame.to_dicts()) if any(kind.is_nested() for kind in frame.dtypes) else frame

    def _encode(self, frame: pl.DataFrame) -> bytes:
        worded = [c for c in frame if c.dtype == pl.String and c.name not in self._numbers]
        texts = frame.with_columns(map(_as_text, worded))
        texts.write_csv(output := io.BytesIO(), include_header=False, separator=self._separator)
        return output.getvalue()

    def _decode(self, text: bytes, columns: list[str]) -> pl.DataFrame:
        # Polars would take some first bytes for a byte-order mark or for compression.
        first = (self._separator * (len(columns) - 1) + "\n").encode()
        schema = dict.fromkeys(columns, pl.String)
        return pl.read_csv(
            first + text, has_header=False, schema=schema, separator=self._separator
        )[1:]


def _place(name: str) -> tuple[int, str]:
    """The rows' own columns keep their order, and the added ones follow."""
    return (ORDER.index(name[1:].partition("_")[0]), name) if name.startswith(ADDED) else (-1, "")


def _as_text(cells: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell that begins like a formula; an apostrophe keeps it text."""
    if not len(risky := cells.str.contains(FORMULA).arg_true()):
        return cells
    risky = risky.filter(~cells.gather(risky).str.contains(PLAIN))
    return cells.clone().scatter(risky, "'" + cells.gather(risky))


def _flat(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """Objects as String columns, with whatever is not a string in JSON."""

    def text(value: Any) -> str | None:
        plain = value is None or isinstance(value, str)
        return value if plain else msgspec.json.encode(value).decode()

    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame(
        {
            no_pattern(name): pl.Series([text(row.get(name)) for row in rows], dtype=pl.String)
            for name in names
        }
    )
