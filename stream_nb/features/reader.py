"""A Reader gives events' features the meaning that one model's settings ask for."""

from collections.abc import Callable, Sequence
from math import hypot
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.features.columns import read_matrix, read_table
from stream_nb.features.field import Field
from stream_nb.features.rules import Rules
from stream_nb.features.times import timestamps_as_categories
from stream_nb.model.arrays import Floats
from stream_nb.model.batch import Batch
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.table.columns import Column, Table
from stream_nb.table.paths import overlap
from stream_nb.table.rejection import Faults
from stream_nb.values import LARGEST

MOST_REMEMBERED_BYTES = 64 * 2**20
NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64])


class Reading(NamedTuple):
    """A row for each event. The rows named in `faults` must be neither predicted nor learned."""

    batch: Batch
    faults: Faults


class _Shape(NamedTuple):
    """The fields of the last single event, and their keys if all can take numbers as they are."""

    names: tuple[Any, ...]
    fields: list[Field]
    get: Callable[[dict[Any, Any]], Sequence[Any]]
    number_keys: list[str] | None
    pack: Callable[..., bytes]


class Reader:
    """Reads events into a Batch, by one model's settings.

    What it remembers about fields only makes it faster, and is bounded.
    """

    def __init__(self, events: EventSettings, model: ModelSettings, limits: Limits) -> None:
        self.__setstate__(Rules(events, model, limits))

    def __getstate__(self) -> Rules:
        return self.rules

    def __setstate__(self, rules: Rules) -> None:
        self.rules, self._root = rules, Field(rules)
        self._shape = self._shape_of({})

    @property
    def root(self) -> Field:
        """The field that is the whole event."""
        if self._root.burden > MOST_REMEMBERED_BYTES:
            self._root = Field(self.rules)
        return self._root

    def keep_kinds(self, keys: Sequence[str]) -> None:
        """Read fields as the stored model with these keys did, where no setting says how."""
        self.rules.whole_timestamps |= timestamps_as_categories(keys)

    def read(self, table: Table) -> Reading:
        """Read many events."""
        faults: Faults = {}
        return Reading(read_table(self.root, table, faults), faults)

    def read_matrix(self, names: Sequence[Any], matrix: NDArray[Any]) -> Reading:
        """Read a numeric array, without copying it if that can be avoided."""
        fields = self.root.members(dict.fromkeys(names, 0))
        if any(not f.number_key or f.key != name for f, name in zip(fields, names, strict=True)):
            columns = dict(zip(names, map(Column.of, matrix.T), strict=True))
            return self.read(Table(len(matrix), columns))
        faults: Faults = {}
        return Reading(read_matrix(fields, matrix.astype(np.float64, copy=False), faults), faults)

    def read_one(self, event: dict[Any, Any]) -> tuple[list[str], Floats]:
        """The keys and values of one event's cells, or RejectedError.

        Numeric events of one shape share one list of keys, which callers may compare by identity.
        """
        names, fields, get, number_keys, pack = self._shape
        if tuple(event) != names:
            self._shape = _, fields, get, number_keys, pack = self._shape_of(event)
        items = get(event)
        try:
            if number_keys and NUMBERS.issuperset(map(type, items)) and hypot(*items) < LARGEST:
                return number_keys, np.frombuffer(bytearray(pack(*items)))
        except OverflowError:
            pass
        keys: list[str] = []
        values: list[float] = []
        for field, item in zip(fields, items):  # noqa: B905 - the check would cost a tenth
            field.read(item, keys, values)
        return keys, np.array(values, np.float64)

    def _shape_of(self, event: dict[Any, Any]) -> _Shape:
        if overlap(event):
            return _Shape(tuple(event), [self.root], lambda event: [event], None, bytes)
        fields = [field for field in self.root.members(event) if field.treatment.leads_to_wanted]
        keys = [f.number_key for f in fields if f.number_key and f.least and not f.screens]
        names = [field.key for field in fields]
        get = itemgetter(*names) if len(names) > 1 else lambda event: [event[n] for n in names]
        pack = Struct(f"{len(keys)}d").pack
        return _Shape(tuple(event), fields, get, keys if len(keys) == len(fields) else None, pack)
