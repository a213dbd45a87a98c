"""A file's first rows, and what the library makes of each column."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stream_nb.app.wording import IGNORE, plainly
from stream_nb.engine import Engine
from stream_nb.errors import UserError
from stream_nb.formats.files.context import loosely
from stream_nb.formats.files.declared_settings import declared_settings
from stream_nb.formats.files.options import ReadOptions
from stream_nb.formats.files.reader import Reader
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of
from stream_nb.replay import configure
from stream_nb.replay.sources import from_reader
from stream_nb.table.paths import flattened
from stream_nb.values import storable

SAMPLE_ROWS = 1000
SAMPLE_CELLS = 200_000
USUAL_LABELS = ("label", "class", "target", "y")


@dataclass(frozen=True)
class Column:
    """A column's first values, their kinds from the commonest, and why it may be a poor feature."""

    name: str
    values: list[str]
    kinds: list[Kind]
    hint: str | None
    is_index: bool


@dataclass(frozen=True)
class Preview:
    """How a file begins. Nested objects are columns with dotted names."""

    path: Path
    reading: ReadOptions
    columns: list[Column]
    notes: list[str]

    @property
    def likely_label(self) -> int:
        """The position of a column that is named like a label, or else of the last."""
        names = [loosely(column.name) for column in self.columns]
        return next((names.index(name) for name in USUAL_LABELS if name in names), len(names) - 1)


def preview(path: Path, reading: ReadOptions) -> Preview:
    """Read the beginning of a file."""
    reader = Reader(path, reading)
    engine = Engine(declared_settings(reader, configure(id="", label="")))
    part = next(from_reader(reader, engine.decoder), None)
    if part is None or not len(part.events):
        causes = [*map(str, reader.remarks.first_bad)]
        causes += [f"{path}: {bad.message}" for bad in part.events.rejections] if part else []
        raise UserError(causes[0] if causes else f"{path}: there are no rows")
    if part.frame is None:  # Where labels come late, none may be among the first events.
        events = list(map(part.events.table.row, range(len(part.events))))
    else:
        events = part.frame.head(SAMPLE_ROWS).to_dicts()
    names = dict.fromkeys(name for event in events for name, _ in flattened(event))
    if len(names) < 2:
        raise UserError(
            f"{path} has {'one column' if names else 'no columns'}, so not both a label and a "
            "feature; if its fields were not told apart, give --separator"
        )
    if len(names) > (most := engine.settings.limits.features):
        raise UserError(f"{path} has {len(names):,} columns, and the limit is {most:,}")

    del events[min(SAMPLE_ROWS, SAMPLE_CELLS // len(names)) :]
    rows = [dict(flattened(event)) for event in events]
    given = engine.read(engine.decoder.from_dicts(events))
    engine.watch("", given, given.screened[0])
    found = filter(None, map(IGNORE.search, engine.hints()))
    hints = {json.loads(match[1]): match.string[: match.start()].rstrip("; ") for match in found}
    indexes = engine.settings.events.ignore
    hints |= dict.fromkeys(indexes, "A saved index is not a feature, unless you choose its kind")
    kinds = _kinds(given.batch, names)
    columns = [
        Column(
            name,
            [_text(row.get(name)) for row in rows],
            kinds.get(name, []),
            hints.get(name),
            name in indexes,
        )
        for name in names
    ]
    return Preview(path, reading, columns, list(map(plainly, reader.remarks.notes)))


def _text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)


def _kinds(batch: Batch, names: dict[str, None]) -> dict[str, list[Kind]]:
    """The kinds of each column's values. The elements of an array count for its column."""
    _, codes, values = batch.cells
    uses = np.bincount(codes[~np.isnan(values)], minlength=len(batch.keys)).tolist()
    counts: dict[str, Counter[Kind]] = defaultdict(Counter)
    columns = {storable(name): name for name in names}
    for key, count in zip(batch.keys, uses, strict=True):
        field = field_of(key)
        while field and field not in columns:
            field = field.rpartition(".")[0]
        if count:
            counts[columns.get(field, "")][Kind(key[0])] += count
    return {name: [kind for kind, _ in each.most_common()] for name, each in counts.items()}
