"""The tracker as plain data: the rows that belong to some slots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import DamagedError
from stream_nb.model.adaptive.tracker.prototypes import FIRST_TRUST
from stream_nb.model.adaptive.tracker.restart import forget_class
from stream_nb.model.adaptive.tracker.tables import EDGES, NEAR, PROTOTYPES, Tables
from stream_nb.model.arrays import Codes, Indexes
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.snapshot import LARGEST, LATEST, unpack
from stream_nb.model.state import FEATURE, TOKEN
from stream_nb.model.statistics import Statistics

RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("mean", "excess", "centres"), (-1.001, 1.001)),
    **dict.fromkeys(("value", "log_height"), (-1e9, 1e9)),
    "edges": (-1e101, 1e101),
    "mean_weight": (0, LARGEST),
    "size": (0, EDGES),
    "placed": (0, PROTOTYPES),
}
"""What the kernels can safely run on. Every other field is a count, a share or a square."""


def pack(tables: Tables, statistics: Statistics, slots: Indexes | Codes) -> dict[str, bytes]:
    """What the tracker knows of these slots."""
    places = _places(statistics, slots, slice(len(statistics.classes)))
    return {name: _opaque(getattr(tables, name))[at].tobytes() for name, at in places.items()}


def check(packed: Mapping[str, bytes], keys: Sequence[str], classes: int) -> Tables:
    """The packed rows of these keys, unless they are damaged."""
    tokens = sum(SEPARATOR in key for key in keys)
    numbers = sum(key[:1] == Kind.GAUSSIAN for key in keys)
    shapes = {
        "head": (1,),
        "classes": (classes,),
        "trust": (len(keys) - tokens, 4),
        "tokens": (tokens, classes),
        "histograms": (numbers,),
        "bins": (numbers, EDGES + 2, classes),
        "bells": (numbers, 2, classes),
        "centres": (numbers, classes, PROTOTYPES),
    }
    tables = {
        name: unpack(packed.get(name, b""), like.dtype, *shapes[name])
        for name, like in Tables.empty()._asdict().items()
    }
    rows = Tables(**tables)
    if not (all(map(_is_in_range, tables, rows)) and _is_consistent(rows)):
        raise DamagedError("one of its adaptive tables holds an impossible number")
    return rows


def store(
    tables: Tables, statistics: Statistics, slots: Codes, columns: Codes | slice, rows: Tables
) -> None:
    """Overwrite these slots and classes with checked rows."""
    # A restart changes every row, but a commit holds only those that were learned since.
    restarted = tables.classes["restarts"][columns] < rows.classes["restarts"]
    for column in np.arange(len(tables.classes))[columns][restarted].tolist():
        forget_class(tables, column)
    for name, at in _places(statistics, slots, columns).items():
        _opaque(getattr(tables, name))[at] = _opaque(getattr(rows, name))


def _places(
    statistics: Statistics, slots: Indexes | Codes, columns: Codes | slice
) -> dict[str, Any]:
    """The index, into each table, of what these slots and classes hold."""
    entries = statistics.state.entries[slots]
    is_token = entries["role"] == TOKEN
    links = entries["link"][entries["role"] == FEATURE]

    def by_class(rows: NDArray[Any], *between: int) -> tuple[Any, ...]:
        if isinstance(columns, slice):
            return rows, *map(slice, between), columns
        return np.ix_(rows, *map(np.arange, between), columns)

    return {
        "head": slice(None),
        "classes": columns,
        "trust": slots[~is_token],
        "tokens": by_class(slots[is_token]),
        "histograms": links,
        "bins": by_class(links, EDGES + 2),
        "bells": by_class(links, 2),
        "centres": by_class(links),
    }


def _opaque(table: NDArray[Any]) -> NDArray[Any]:
    """NumPy copies records field by field, but plain bytes many times faster."""
    return table.view(f"V{table.itemsize}")


def _is_in_range(name: str, table: NDArray[Any]) -> bool:
    fields = {field: table[field] for field in table.dtype.names or ()} or {name: table}
    for field, numbers in fields.items():
        least, most = RANGES.get(field, (0, LATEST))
        if numbers.size and not least <= float(numbers.min()) <= float(numbers.max()) <= most:
            return False
    return True


def _is_consistent(rows: Tables) -> bool:
    edges, head = rows.histograms["edges"], rows.head[0]
    unused = np.arange(1, EDGES + 1) >= rows.histograms["size"][:, None]
    return bool(
        ((edges[:, 1:] > edges[:, :-1]) | unused).all()
        and (head["returns"] == 0 or np.count_nonzero(rows.classes["last"]) > 1)
        and (rows.trust["value"][:, NEAR] > -FIRST_TRUST).all()
    )
