"""How to read a file, where the file itself does not say. Imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from stream_nb.errors import UserError

Format = Literal["csv", "tsv", "jsonl", "parquet", "excel", "arff", "avro"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read files.

    Attributes:
        format: The files' format. By default their names and first bytes tell.
        encoding: The text encoding. By default UTF-8, UTF-16 or Windows-1252, whichever fits.
        separator: The character between fields, or "tab". By default the first rows tell.
        decimal: The decimal mark, for numbers such as 1,234 that can be read two ways.
        skip_lines: The number of lines above the header. By default titles are recognised.
        columns: Column names with commas between them, for a file that has no header.
        sheet: The worksheet. By default the first that has the label column.
        numeric: Columns to read as numbers though the file has them as codes or categories.
    """

    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal["point", "comma"] | None = None
    skip_lines: int | None = None
    columns: str | None = None
    sheet: str | None = None
    numeric: str | None = None

    def __post_init__(self) -> None:
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError, UnicodeError:
            raise UserError(f"--encoding: {self.encoding!r} is not a text encoding") from None
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise UserError(f"--separator must be one ASCII character or 'tab', not {mark!r}")
        if self.skip_lines is not None and self.skip_lines < 0:
            raise UserError("--skip-lines cannot be negative")
