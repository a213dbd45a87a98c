"""Write rows with their predictions appended, as CSV, TSV, JSON Lines or Parquet."""

import os
import shutil
import tempfile
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from stream_nb.errors import UserError
from stream_nb.formats.files.destination import (
    check_writable,
    give_name,
    is_stream,
    replacing,
    unnamed_file,
)
from stream_nb.formats.files.json_output import json_lines
from stream_nb.formats.files.opening import suffix
from stream_nb.formats.files.predictions import Predictions, Rows
from stream_nb.formats.files.table_output import Delimited, Parquet, TableOutput

__all__ = ["Predictions", "Rows", "Writer", "write_predictions"]

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


@contextmanager
def write_predictions(
    path: str | os.PathLike[str],
    spelling: Mapping[str, str] | None = None,
    numbers: Container[str] = (),
    json: bool = False,
) -> Iterator[Writer]:
    """Write the format that the extension names; without one, JSON for JSON or `json`, else CSV.

    Until the end, rows are kept in a file without a name, so a run that is killed leaves nothing.
    """
    extension = suffix(os.fspath(path))
    if extension and extension not in FORMATS:
        raise UserError(f"cannot write {path}: its name must end in one of {', '.join(FORMATS)}")
    format = "jsonl" if json else FORMATS.get(extension)
    if extension and FORMATS[extension] != format:
        raise UserError(f"--json writes JSON Lines, which does not suit the name {path}")
    spelling = {} if spelling is None else spelling
    if is_stream(path):
        with tempfile.TemporaryFile() as spool, replacing(path) as stream:
            yield (writer := Writer(format, spelling, numbers, spool, stream))
            writer.finish(stream)
    else:
        check_writable(path)
        with unnamed_file(path) as spool:
            yield (writer := Writer(format, spelling, numbers, spool))
            is_plain = Path(path).suffix.lower() == extension
            if not (is_plain and writer.is_spool_final and give_name(spool, path)):
                with replacing(path) as stream:
                    writer.finish(stream)


class Writer:
    """Takes rows and their predictions, a batch at a time.

    `spelling` has the name that each column had in the input, and `numbers` those that hold nothing
    else. JSON goes to `pipe` at once, if there is one. A table waits in `spool`, since a class or a
    field may first appear in its last row.
    """

    def __init__(
        self,
        format: str | None,
        spelling: Mapping[str, str],
        numbers: Container[str],
        spool: IO[bytes],
        pipe: IO[bytes] | None = None,
    ) -> None:
        self._format, self._spelling, self._spool, self._pipe = format, spelling, spool, pipe
        self._numbers = numbers
        self._table: TableOutput | None = None

    def write(self, rows: Rows, predictions: Predictions) -> None:
        """Add rows, each with its prediction."""
        if isinstance(rows, pl.DataFrame):
            rows = rows.rename(self._spelling, strict=False)
        self._format = self._format or ("jsonl" if isinstance(rows, list) else "csv")
        if self._format == "jsonl":
            (self._pipe or self._spool).write(json_lines(rows, predictions))
            return
        if self._table is None and self._format == "parquet":
            self._table = Parquet(self._spool)
        elif self._table is None:
            separator = "\t" if self._format == "tsv" else ","
            self._table = Delimited(self._spool, separator, self._numbers)
        self._table.add(rows, predictions)

    @property
    def is_spool_final(self) -> bool:
        """Whether the spool already holds just what `finish` would write."""
        return self._table is None or self._table.is_spool_final

    def finish(self, stream: IO[bytes]) -> None:
        """Write all that has waited."""
        self._spool.seek(0)
        if self._table:
            self._table.finish(stream)
        else:
            shutil.copyfileobj(self._spool, stream, 1 << 20)
