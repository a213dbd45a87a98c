"""What files say about their own columns: which hold categories, and which a frame's index."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from stream_nb.formats.records import parse_json
from stream_nb.table.paths import flattened

FIRST_ROWS = 1_000
CODE = r"^\s*0[0-9]+\s*$"
FRACTION = r"^\s*[-+]?[0-9]*[.,][0-9]+\s*$"
PROSE = r"(?:\S+\s+){4}\S"
NO_CATEGORY = rf"^\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*$|{PROSE}"
"""Values that are read as numbers or as words, unless their column is categorical."""
INDEX = re.compile(r"|Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1|_row")
"""What pandas, Dask and R call a saved index that had no name."""


@dataclass
class Declarations:
    """What the files say about their columns.

    Filled while the first rows are read. `categorical` has a column's first code, if any.

    >>> declared = Declarations()
    >>> declared.find_codes(pl.DataFrame({"zip": ["80331", "01067"], "size": ["10", "0.5"]}))
    >>> declared.categorical
    {'zip': '01067'}
    """

    categorical: dict[str, str | None] = field(default_factory=dict)
    index: list[str] = field(default_factory=list)

    def add_categories(self, name: str, values: Iterable[str | None]) -> None:
        """Take a column whose type is categorical, if its values alone would not show that."""
        if pl.Series(values, dtype=pl.String).str.contains(NO_CATEGORY).any():
            self.categorical.setdefault(name, None)

    def find_codes(self, rows: pl.DataFrame | list[bytes]) -> None:
        """Take each column whose first rows have leading zeros, which no measurement has."""
        for column in self._text_columns(rows[:FIRST_ROWS]):
            codes = column.filter(column.str.contains(CODE))
            if len(codes) and not column.str.contains(f"{FRACTION}|{PROSE}").any():
                self.categorical.setdefault(column.name, codes[0])

    def _text_columns(self, rows: pl.DataFrame | list[bytes]) -> Iterator[pl.Series]:
        objects: list[Any] = []
        if isinstance(rows, list):
            # Where there can be no code, the first line shows all that matters: an index.
            for row in rows if re.search(rb'"0[0-9]', b"".join(rows)) else rows[:1]:
                with suppress(ValueError, RecursionError):
                    objects += parsed if isinstance(parsed := parse_json(row), list) else [parsed]
        else:
            texts = [column for column in rows if column.dtype == pl.String]
            if texts and pl.concat(texts).str.contains(CODE).any():
                yield from texts
            objects = pl.DataFrame([c for c in rows if c.dtype == pl.Struct]).to_dicts()
        columns: dict[str, list[str]] = {}
        for each in objects[:FIRST_ROWS]:
            for path, value in flattened(each, 7):
                if isinstance(value, str | int | float):
                    columns.setdefault(path, []).append(str(value))
        self.index += [n for n in columns if INDEX.fullmatch(n) and n not in self.index]
        for name, values in columns.items():
            if any(value.startswith("0") and value.isdigit() for value in values):
                yield pl.Series(name, values)
