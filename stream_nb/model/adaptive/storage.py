"""The tracker as plain data: the rows that belong to some slots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import DamagedError
from stream_nb.model.adaptive.tables import EDGES, Tables
from stream_nb.model.adaptive.training import forget_class
from stream_nb.model.arrays import Codes, Indexes
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.snapshot import unpack
from stream_nb.model.state import FEATURE, TOKEN
from stream_nb.model.statistics import Statistics

SIGNED = ("lead", "value", "excess", "mean", "log_height", "edges")
"""Every other field is a count, a share or a square."""


def _places(
    statistics: Statistics, slots: Indexes | Codes, columns: Codes | slice
) -> dict[str, Any]:
    """The index, into each table, of what these slots and classes hold."""
    entries = statistics.state.entries[slots]
    is_token = entries["role"] == TOKEN
    links = entries["link"][entries["role"] == FEATURE]

    def by_class(rows: NDArray[Any]) -> tuple[Any, ...]:
        return (rows, columns) if isinstance(columns, slice) else np.ix_(rows, columns)

    return {
        "head": slice(None),
        "classes": columns,
        "trust": slots[~is_token],
        "marks": by_class(slots[is_token]),
        "rulers": links,
        **dict.fromkeys(("bins", "bells", "slopes"), by_class(links)),
    }


def _opaque(table: NDArray[Any]) -> NDArray[Any]:
    """NumPy copies records field by field, but plain bytes many times faster."""
    return table.view(f"V{table.itemsize}")


def pack(tables: Tables, statistics: Statistics, slots: Indexes | Codes) -> dict[str, bytes]:
    """What the tracker knows of these slots."""
    places = _places(statistics, slots, slice(len(statistics.classes)))
    return {name: _opaque(getattr(tables, name))[at].tobytes() for name, at in places.items()}


def check(packed: Mapping[str, bytes], keys: Sequence[str], classes: int) -> Tables:
    """The packed rows of these keys, if the kernels can safely run on them."""
    tokens = sum(SEPARATOR in key for key in keys)
    numbers = sum(key[:1] == Kind.GAUSSIAN for key in keys)
    sizes = [(1,), (classes,), (len(keys) - tokens,), (tokens, classes), (numbers,)]
    sizes += [(numbers, classes)] * 3
    rows = Tables._make(
        unpack(packed.get(name, b""), like.dtype, *size, *like.shape[len(size) :])
        for name, like, size in zip(Tables._fields, Tables.empty(), sizes, strict=True)
    )
    if not (all(map(_is_possible, rows)) and _are_rulers(rows.rulers)):
        raise DamagedError("one of its adaptive tables holds an impossible number")
    return rows


def _is_possible(table: NDArray[Any]) -> bool:
    return all(
        np.isfinite(table[field]).all() and (field in SIGNED or (table[field] >= 0).all())
        for field in table.dtype.names or ()
    )


def _are_rulers(rulers: NDArray[Any]) -> bool:
    edges, sizes = rulers["edges"], rulers["size"]
    unused = np.arange(1, EDGES + 1) >= sizes[:, None]
    return bool((sizes <= EDGES).all() and ((edges[:, 1:] > edges[:, :-1]) | unused).all())


def store(
    tables: Tables, statistics: Statistics, slots: Codes, columns: Codes, rows: Tables
) -> None:
    """Overwrite these slots and classes with checked rows."""
    # A restart changes every row, but a commit holds only those that were learned since.
    restarts = tables.classes["restarts"][columns]
    for column in columns[restarts < rows.classes["restarts"]].tolist():
        forget_class(tables, column)
    for name, at in _places(statistics, slots, columns).items():
        _opaque(getattr(tables, name))[at] = _opaque(getattr(rows, name))
