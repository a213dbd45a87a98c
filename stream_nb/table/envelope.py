"""Reading the parts of an event that are not features: its id, its label and its tenant."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Indexes
from stream_nb.settings.events import EventSettings
from stream_nb.table.coded import factorize
from stream_nb.table.columns import Column
from stream_nb.table.rejection import Faults, Reason, RejectedError
from stream_nb.values import as_json_type, class_name, fold, id_text

NO_TENANT = -1


class Labels(NamedTuple):
    """Each row's label as a position in `classes`. `given` has a value as it was passed."""

    classes: list[str]
    codes: Classes
    given: list[Any]


class Tenants(NamedTuple):
    """Each row's tenant as a position in `names`, or NO_TENANT. A name may repeat."""

    names: list[str]
    codes: Classes

    @classmethod
    def of(cls, names: Sequence[str | None]) -> Self:
        """The tenants of rows that each have a name, or none."""
        distinct, codes = factorize(names)
        return cls._named(distinct, codes)

    @classmethod
    def read(cls, column: Column, limit: int, faults: Faults) -> Self:
        """Tenants are compared as ids are, so that 7 and "7" are one."""
        distinct, codes = column.coded()
        faulty: Faults = {}
        values = read_ids(Column(lambda: distinct), limit, faulty, "tenant") or [None] * len(
            distinct
        )
        _blame(codes, faulty, faults)
        is_text = set(map(type, values)) == {str}
        return cls._named(values if is_text else list(map(id_text, values)), codes)

    @classmethod
    def _named(cls, names: list[Any], codes: Codes) -> Self:
        if all(names):
            return cls(names, codes.astype(np.int32))
        present = np.array(list(map(bool, names)))
        places = np.where(present, present.cumsum() - 1, NO_TENANT).astype(np.int32)
        return cls(list(filter(None, names)), places.take(codes))

    def take(self, rows: Indexes) -> Self:
        """Those of some rows."""
        return self._replace(codes=self.codes.take(rows))

    def extend(self, more: Self) -> Self:
        """With further rows."""
        codes = np.where(more.codes == NO_TENANT, more.codes, more.codes + len(self.names))
        return type(self)(self.names + more.names, np.append(self.codes, codes))

    def tolist(self) -> list[str | None]:
        """Each row's tenant."""
        return np.array([*self.names, None], object).take(self.codes).tolist()  # type: ignore[no-any-return]


def read_labels(column: Column, settings: EventSettings, limit: int, faults: Faults) -> Labels:
    """Name each row's class, as `events.missing` and `events.relabel` ask."""
    missing, renamed = settings.missing_labels, settings.renamed_classes
    distinct, codes = column.coded()
    positions: dict[str, int] = {}
    given: list[Any] = []
    position_of, faulty = [], {}
    for code, value in enumerate(distinct):
        name = class_name(value)
        if name is not None and (fault := _fault("label", value, name, limit)):
            faulty[code], name = fault, None
        if name in renamed:
            name = class_name(value := renamed[name])
        if name is None or (missing and fold(name) in missing):
            position_of.append(NO_CLASS)
            continue
        if name not in positions:
            positions[name] = len(given)
            given.append(value)
        position_of.append(positions[name])
    _blame(codes, faulty, faults)
    return Labels(list(positions), np.array(position_of, np.int32).take(codes), given)


def read_ids(column: Column, limit: int, faults: Faults, part: str = "id") -> list[Any] | None:
    """Each row's id as it was sent, or None if no row has one."""
    ids = column.values
    with suppress(msgspec.ValidationError, UnicodeEncodeError):
        msgspec.convert(ids, _short_strings(limit // 4))  # A character takes up to four bytes.
        "".join(ids).encode()
        return ids or None
    kinds = set(map(type, ids))
    if kinds == {type(None)}:
        return None
    if kinds == {int} and len(str(max(map(abs, ids)))) < limit:
        return ids
    ids = [value if type(value) is str else as_json_type(value) for value in ids]
    for row, value in enumerate(ids):
        if value is not None and (fault := _fault(part, value, value, limit)):
            faults.setdefault(row, fault)
            ids[row] = None
    return ids


def _blame(codes: Codes, faulty: Faults, faults: Faults) -> None:
    """Give each row the fault of its value."""
    if faulty:
        for row in np.flatnonzero(np.isin(codes, list(faulty))).tolist():
            faults.setdefault(row, faulty[int(codes[row])])


@cache
def _short_strings(longest: int) -> Any:
    return list[Annotated[str, msgspec.Meta(max_length=longest)]]


def _fault(part: str, value: Any, text: Any, limit: int) -> RejectedError | None:
    if isinstance(value, dict | list):
        return RejectedError(f"the {part} must be a string, a number or a boolean")
    if isinstance(value, float) and abs(value) == np.inf:
        return RejectedError(f"the {part} is an infinite number")
    if isinstance(value, str) and value != value.encode(errors="replace").decode():
        return RejectedError(f"the {part} is not valid Unicode")
    if len(str(text).encode(errors="replace")) > limit:
        message = f"the {part} is longer than limits.id_bytes ({limit:,})"
        return RejectedError(message, Reason.TOO_LARGE)
    return None
