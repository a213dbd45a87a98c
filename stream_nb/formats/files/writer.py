"""Write rows with their predictions appended."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
from xopen import xopen

from stream_nb.errors import UserError
from stream_nb.formats.files.header import no_pattern
from stream_nb.formats.files.numbers import PLAIN
from stream_nb.formats.files.opening import suffix

STANDARD_OUTPUT = "-"
FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
FORMULA = r"^(?:\s*[=@＝＋－＠]|\s*[-+][0-9.]*[^0-9.]|[\t\r])"  # noqa: RUF001

Rows = pl.DataFrame | list[dict[str, Any]]


class Predictions(NamedTuple):
    """For each row the index of its class (-1: none), and how many of the classes it knew."""

    classes: Sequence[str]
    predicted: NDArray[np.integer]
    probabilities: NDArray[np.float64]
    known: NDArray[np.integer]


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path at which no file can be made."""
    target = Path(path).resolve()
    if target.is_dir():
        raise UserError(f"cannot write {path}: it is a folder")
    if not (target.exists() or target.parent.is_dir()):
        raise UserError(f"cannot write {path}: there is no folder {Path(path).parent}")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes this path only once it is whole. "-" is standard output."""
    target = Path(path)
    if os.fspath(path) == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif target.exists() and not target.is_file():
        with target.open("wb") as device:
            yield device
    else:
        check_writable(path)
        target = target.resolve()
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with xopen(draft, "wb", threads=0) as stream:
                yield stream
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)


@contextmanager
def write_predictions(
    path: str | os.PathLike[str], spelling: Mapping[str, str] | None = None
) -> Iterator["Writer"]:
    """Write the format that the extension names; without one, JSON for JSON and otherwise CSV."""
    extension = suffix(os.fspath(path))
    if extension and extension not in FORMATS:
        raise UserError(f"cannot write {path}: its name must end in one of {', '.join(FORMATS)}")
    with ExitStack() as stack:
        stream = stack.enter_context(replacing(path))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        writer = Writer(
            stream, FORMATS.get(extension), folder, {} if spelling is None else spelling
        )
        yield writer
        writer.finish()


class Writer:
    """Appends `prediction`, and `probability_<class>` or in JSON `probabilities`.

    A name that the rows already use gets an underscore added. A table's parts wait on disk until
    the end, since a class or a field may first appear in the last row.
    """

    def __init__(
        self, stream: IO[bytes], format: str | None, folder: Path, spelling: Mapping[str, str]
    ) -> None:
        self._stream, self._format, self._folder, self._spelling = stream, format, folder, spelling
        self._parts = 0
        self._schema = pl.DataFrame()
        self._classes: set[str] = set()

    def write(self, rows: Rows, predictions: Predictions) -> None:
        """Add rows, each with its prediction."""
        if isinstance(rows, pl.DataFrame):
            rows = rows.rename(self._spelling, strict=False)
        self._format = self._format or ("jsonl" if isinstance(rows, list) else "csv")
        classes, predicted, probabilities, known = predictions
        chosen = pl.Series([*classes, None], dtype=pl.String)[predicted % (len(classes) + 1)]
        if self._format == "jsonl":
            encode = _dicts_as_json if isinstance(rows, list) else _frame_as_json
            self._stream.writelines(encode(rows, chosen, predictions))  # type: ignore[arg-type]
            return
        if isinstance(rows, list) or (
            self._format != "parquet" and any(dtype.is_nested() for dtype in rows.dtypes)
        ):
            rows = _flat(rows if isinstance(rows, list) else rows.to_dicts())
        self._schema = pl.concat([self._schema, rows.clear()], how="diagonal_relaxed")
        self._classes.update(classes)
        added = {"\n": chosen, "\r": pl.Series(known > 0)} | {
            f"\n\n{name}": pl.Series(column)
            for name, column in zip(classes, probabilities.T, strict=True)
        }
        part = pl.DataFrame(rows.to_dict() | added)
        part.write_ipc(self._folder / str(self._parts), compression="lz4")
        self._parts += 1

    def finish(self) -> None:
        """Write the table, now that its columns are known."""
        if not self._parts:
            return
        names = {"\n": _unused("prediction", self._schema.columns)} | {
            f"\n\n{name}": _unused(f"probability_{name}", self._schema.columns)
            for name in sorted(self._classes)
        }
        schema: dict[str, Any] = {
            **self._schema.schema,
            **dict.fromkeys(names, pl.Float64),
            "\n": pl.String,
        }
        shares = [
            pl.when("\r").then(pl.nth(at).fill_null(0))
            for at in range(len(schema) - len(self._classes), len(schema))
        ]
        parts = (
            pl.concat(
                [pl.LazyFrame(schema=schema), pl.scan_ipc(self._folder / str(part), glob=False)],
                how="diagonal_relaxed",
            )
            .with_columns(shares)
            .drop("\r")
            .rename(names)
            for part in range(self._parts)
        )
        if self._format == "parquet":
            pl.concat(parts, parallel=False).sink_parquet(self._stream)
            return
        separator = "\t" if self._format == "tsv" else ","
        for number, part in enumerate(parts):
            frame = part.collect()
            if number == 0:
                header = pl.DataFrame([frame.columns], orient="row")
                self._stream.write(_as_table(header, separator))
            self._stream.write(_as_table(frame, separator))


def _frame_as_json(rows: pl.DataFrame, chosen: pl.Series, said: Predictions) -> Iterator[bytes]:
    """A run of rows at a time, since the classes that were known are an object's keys."""
    rows = rows.with_columns(chosen.alias(_unused("prediction", rows.columns)))
    starts = [0, *(np.flatnonzero(np.diff(said.known)) + 1).tolist(), len(rows)]
    for start, stop in pairwise(starts if len(rows) else ()):
        columns = said.probabilities[start:stop, : said.known[start]].T
        shares = dict(zip(said.classes, columns, strict=False))
        added = pl.DataFrame(shares).to_struct() if shares else pl.Series([{}] * (stop - start))
        added = added.alias(_unused("probabilities", rows.columns))
        yield rows[start:stop].with_columns(added).write_ndjson().encode()


def _dicts_as_json(
    rows: list[dict[str, Any]], chosen: pl.Series, said: Predictions
) -> Iterator[bytes]:
    columns = rows, chosen.to_list(), said.probabilities.tolist(), said.known.tolist()
    yield msgspec.json.Encoder().encode_lines(
        {
            **row,
            _unused("prediction", row): name,
            _unused("probabilities", row): dict(zip(said.classes, shares[:count], strict=False)),
        }
        for row, name, shares, count in zip(*columns, strict=True)
    )


def _unused(name: str, taken: Sequence[str] | Mapping[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name


def _as_table(frame: pl.DataFrame, separator: str) -> bytes:
    texts = frame.with_columns(_as_text(cells) for cells in frame if cells.dtype == pl.String)
    return texts.write_csv(include_header=False, separator=separator).encode()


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
