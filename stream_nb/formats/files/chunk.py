"""What a reader yields, and what it has to say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

SHOWN = 10


class Malformed(NamedTuple):
    """A row that does not fit its table, and whatever cells could be made out in it."""

    line: int
    message: str
    cells: Sequence[str | None]


class Chunk(NamedTuple):
    """Consecutive rows of one file: a frame, or for JSON each line's bytes, untouched.

    `lines` counts from 1: the line on which a row starts, or its row in a sheet or Parquet file.
    `malformed` are the rows among these that had to be left out. `typed` is the frame with
    Float64 for each column of text in which that changes no value's meaning.
    """

    source: str
    lines: NDArray[np.int64]
    rows: pl.DataFrame | list[bytes]
    malformed: Sequence[Malformed] = ()
    typed: pl.DataFrame | None = None

    @property
    def frame(self) -> pl.DataFrame:
        """The rows of a table."""
        assert isinstance(self.rows, pl.DataFrame)
        return self.rows

    def without(self, rows: list[int], malformed: list[Malformed]) -> Chunk:
        """A table less some of its rows, with the reasons for those that are bad."""
        if not rows:
            return self
        kept = np.delete(np.arange(len(self.lines)), rows)
        malformed = sorted([*self.malformed, *malformed])
        return Chunk(self.source, self.lines[kept], self.frame[kept], malformed)


class BadRow(NamedTuple):
    """A row that was left out, and why."""

    source: str
    line: int
    message: str
    unit: str = "line"

    @property
    def place(self) -> str:
        """Where it is, as far as that is known."""
        return f"{self.source}, {self.unit} {self.line}" if self.line >= 0 else self.source

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


@dataclass
class Remarks:
    """Every bad row counted, the first few kept, and notes on how the input was understood."""

    bad: int = 0
    first_bad: list[BadRow] = field(default_factory=list)
    empty: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        """The notes, and then the first bad rows."""
        return [*self.notes, *map(str, self.first_bad)]

    def reject(self, source: str, line: int, message: str) -> None:
        """Count a bad row."""
        self.bad += 1
        if len(self.first_bad) < SHOWN:
            self.first_bad.append(BadRow(source, int(line), message))

    def note(self, message: str) -> None:
        """Say something once."""
        if message not in self.notes and len(self.notes) < 2 * SHOWN:
            self.notes.append(message)
