"""Tables that are kept as many files, as Spark, Hive and Arrow write them."""

import glob
import os
import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import msgspec
import polars as pl

from stream_nb.errors import UserError
from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.context import Context
from stream_nb.formats.files.opening import SUFFIXES, suffix

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def files_of(path: str) -> list[str]:
    """The files that a folder or a pattern stands for, in order. Any other path is one file."""
    if Path(path).name == "_SUCCESS":
        return []
    if not os.path.lexists(path):
        matches = _in_order(glob.glob(path, recursive=True))  # noqa: PTH207
        files = [
            file for match in matches if _is_data(Path(match).name) for file in files_of(match)
        ]
        return list(dict.fromkeys(files)) or [path]
    if not (folder := Path(path)).is_dir():
        return [path]
    if (folder / "_delta_log").exists():
        raise UserError(f"{path} is a Delta table, whose files hold old rows too; export it first")
    found = [
        file
        for file in folder.rglob("*")
        if all(map(_is_data, file.relative_to(folder).parts))
        and file.is_file()
        and file.stat().st_size
    ]
    tables = [file for file in found if suffix(file.name) in SUFFIXES] or found
    formats = {SUFFIXES.get(suffix(file.name)) for file in tables}
    if len(formats) != 1:
        problem = "files of several formats; name those to read" if formats else "no files"
        raise UserError(f"the folder {path} holds {problem}")
    return _in_order(list(map(str, tables)))


def partitions_of(path: str) -> dict[str, str | None]:
    """The columns that the folders above a part of a table stand for.

    >>> partitions_of("sales/year=2026/town=New%20York/part-0.parquet")
    {'year': '2026', 'town': 'New York'}
    """
    file = Path(path).absolute()
    if suffix(file.name) != ".parquet" and not re.match(r"part-|data_\d|\d+_\d", file.name):
        return {}
    names = list(takewhile(lambda name: "=" in name[1:], reversed(file.parent.parts)))
    pairs = (map(unquote, name.split("=", 1)) for name in reversed(names))
    return {key: None if value == NO_VALUE else value for key, value in pairs}


def with_partitions(chunk: Chunk, partitions: dict[str, str | None], context: Context) -> Chunk:
    """The rows with those of the partition columns that the file itself does not hold."""
    values = dict(zip(context.spell(list(partitions)), partitions.values(), strict=True))
    if isinstance(chunk.rows, list):
        start = msgspec.json.encode(values)[:-1]
        rows = [
            start + b"," * (row != b"{}") + row[1:] if row.startswith(b"{") else row
            for row in chunk.rows
        ]
        return chunk._replace(rows=rows)
    added = {n: pl.lit(value, pl.String) for n, value in values.items() if n not in chunk.rows}
    return chunk._replace(rows=chunk.rows.with_columns(**added))


def _is_data(name: str) -> bool:
    """Checksums, logs and markers of success are hidden by their first character."""
    return not name.startswith((".", "_")) or "=" in name


def _in_order(paths: list[str]) -> list[str]:
    """So that `month=9` comes before `month=10`."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))
