"""Answers: what is published about each prediction, by column, whatever the format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import islice, repeat
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.formats.parsed import to_json
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Floats, Indexes
from stream_nb.model.explanation import Explanation
from stream_nb.table.events import Events


@dataclass
class Predicted:
    """A model's predictions, one for each of the events' `rows`.

    A prediction knew only the first `known` of `classes`. It is NO_CLASS if it knew none or
    abstained. With tenants, each row has columns of its own, and `names` places them in `classes`.
    """

    model: str
    events: Events
    classes: list[str]
    rows: Indexes
    probabilities: Floats
    predicted: Classes
    known: Classes
    learned: Indexes
    explanations: list[Explanation | None] | None
    names: Classes | None
    missing: list[list[str] | None] | None = field(default=None, kw_only=True)
    """For each prediction that was only asked for, the derived features that it had no value of."""


@dataclass(frozen=True)
class Answers:
    """Each array or list has an item for each prediction. Only `top` probabilities are shown."""

    model: str
    classes: tuple[str, ...]
    label_names: tuple[str, ...]
    records: Indexes
    in_array: Flags
    ids: list[Any] | None
    predicted: Classes
    probabilities: Floats
    known: Classes
    labels: Classes
    learned: Indexes
    partition: int | None
    offsets: Indexes | None
    explanations: list[Explanation | None] | None
    kept: list[dict[str, Any]] | None
    top: int | None
    names: Classes | None
    """With tenants, the class of each probability."""
    tenants: list[str | None] | None
    missing: list[list[str] | None] | None = None

    @classmethod
    def of(
        cls,
        outcome: Predicted,
        partition: int | None = None,
        offsets: Sequence[int] | Indexes | None = None,
        keep: Sequence[str] = (),
        top: int | None = None,
    ) -> Self:
        """`offsets` has one for each record. `keep` are the paths of fields to echo."""
        events, rows = outcome.events, outcome.rows
        records, ids = events.records[rows], events.ids
        return cls(
            outcome.model,
            tuple(outcome.classes),
            tuple(events.labels.classes),
            records,
            np.frombuffer(bytes(events.in_array or len(events)), bool)[rows],
            list(map(ids.__getitem__, rows.tolist())) if ids and len(rows) < len(ids) else ids,
            outcome.predicted,
            outcome.probabilities,
            outcome.known,
            events.labels.codes[rows],
            outcome.learned,
            partition,
            None if offsets is None else np.asarray(offsets, np.int64)[records],
            outcome.explanations,
            _kept(events, rows, keep) if keep else None,
            top,
            outcome.names,
            None
            if outcome.names is None or not events.tenants
            else events.tenants.take(rows).tolist(),
            outcome.missing,
        )

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, some: slice) -> Self:
        columns = ((each.name, getattr(self, each.name)) for each in fields(self))
        cut: dict[str, Any] = {n: c[some] for n, c in columns if isinstance(c, list | np.ndarray)}
        return replace(self, **cut)

    def brief(self) -> Self:
        """Without the bulky parts."""
        return replace(self, explanations=None, kept=None, top=0)

    @property
    def abstained(self) -> Flags:
        """Whether the model knew some classes, and chose none."""
        abstained: Flags = (self.predicted == NO_CLASS) & (self.known > 0)
        return abstained

    def shown(self) -> tuple[Indexes, NDArray[np.integer], Floats]:
        """Where each prediction's probabilities start, their classes, and their values.

        They are in the order of the classes' names, or with `top`, the likeliest first.
        """
        if self.names is not None:
            return shown_by_row(self.classes, self.names, self.probabilities, self.top)
        in_order = np.array(
            sorted(range(len(self.classes)), key=self.classes.__getitem__), np.int32
        )
        values = self.probabilities.take(in_order, axis=1)
        classes = np.tile(in_order, (len(self), 1))
        if self.top is not None:
            likelihood = np.where(classes < self.known[:, None], values, -1)
            order = np.argsort(-likelihood, axis=1, kind="stable")[:, : self.top]
            classes, values = in_order[order], np.take_along_axis(values, order, axis=1)
        sizes = np.minimum(self.known, classes.shape[1])
        if sizes.min(initial=classes.shape[1]) < classes.shape[1]:
            known = classes < self.known[:, None]
            classes, values = classes[known], values[known]
        return np.concatenate([[0], sizes.cumsum()]), classes.ravel(), values.ravel()


def shown_by_row(
    classes: Sequence[str], names: Classes, probabilities: Floats, top: int | None = None
) -> tuple[Indexes, Classes, Floats]:
    """`Answers.shown`, for rows that each have classes of their own."""
    ranks = np.full(len(classes) + 1, len(classes))  # The last is that of NO_CLASS.
    ranks[sorted(range(len(classes)), key=classes.__getitem__)] = np.arange(len(classes))
    if top is None:
        order = ranks.take(names).argsort(axis=1)
    else:
        order = np.lexsort((ranks.take(names), -probabilities))[:, :top]
    order += np.arange(len(names))[:, None] * names.shape[1]
    cells = order[known := names.take(order) != NO_CLASS]
    return np.append(0, known.sum(axis=1).cumsum()), names.take(cells), probabilities.take(cells)


def by_name(
    classes: Sequence[str], starts: Indexes, names: NDArray[np.integer], values: Floats
) -> Iterator[dict[str, float]]:
    """Shown probabilities as a dict for each row."""
    pairs = zip(np.array(classes, object).take(names).tolist(), values.tolist(), strict=True)
    return map(dict, map(islice, repeat(pairs), np.diff(starts).tolist()))


def run_starts(values: NDArray[Any]) -> list[int]:
    """Where each run of equal values starts, and where the last one ends."""
    return [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)] if len(values) else []


def _kept(events: Events, rows: Indexes, paths: Sequence[str]) -> list[dict[str, Any]]:
    """Each row's values as JSON would carry them. A missing one is left out."""
    kept: list[dict[str, Any]] = [{} for _ in rows]
    for path in paths:
        if column := events.table.lookup(path):
            for its, row in zip(kept, rows.tolist(), strict=True):
                if (value := _as_json(column.values[row])) is not None:
                    its[path] = value
    return kept


def _as_json(value: Any) -> Any:
    try:
        return value if type(value) is str else msgspec.json.decode(to_json(value))
    except RecursionError, ValueError:
        return None
