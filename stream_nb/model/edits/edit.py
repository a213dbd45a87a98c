"""What an edit asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import UserError
from stream_nb.model.arrays import NO_CLASS, Classes
from stream_nb.model.keys import field_of
from stream_nb.model.statistics import PRIOR_KEY
from stream_nb.values import class_name, id_text

SHARED = ""
"""In place of a tenant's name, which is never empty."""


class Renumbering(NamedTuple):
    """The classes after an edit, and each former class's column among them, or NO_CLASS."""

    classes: list[str]
    columns: Classes

    @classmethod
    def by(cls, class_of: Callable[[str], str | None], classes: Sequence[str]) -> Self:
        """A merged class takes the earlier place, as if it had been met then."""
        columns: dict[str, int] = {}
        names = map(class_of, classes)
        found = [NO_CLASS if n is None else columns.setdefault(n, len(columns)) for n in names]
        return cls(list(columns), np.array(found, np.int32))

    @property
    def sources(self) -> list[list[int]]:
        """For each class, the former columns that it is made of: two after a merge."""
        sources: list[list[int]] = [[] for _ in self.classes]
        for former, column in enumerate(self.columns.tolist()):
            if column != NO_CLASS:
                sources[column].append(former)
        return sources

    def of(self, labels: NDArray[Any]) -> Classes:
        """Former columns as present ones. NO_CLASS stays."""
        return np.append(self.columns, np.int32(NO_CLASS)).take(labels)

    def summed(self, table: NDArray[Any]) -> NDArray[Any]:
        """A table with a last axis of classes, in which those that merge are added."""
        total = np.zeros((*table.shape[:-1], len(self.classes)), table.dtype)
        for former in np.flatnonzero(self.columns != NO_CLASS):
            total[..., self.columns[former]] += table[..., former]
        return total


@dataclass(frozen=True)
class Edit:
    """A change to what was learned: for one `tenant`, or else for all.

    One of `classes` becomes `new`, or with None all of them are dropped. Or a `field` is, and all
    under it. With neither, the tenant is; and with `resets_shared`, so is all that models without
    tenants know.

    >>> Edit.rename("b", "a").renumber(["b", "c", "a"]).sources
    [[0, 2], [1]]
    >>> [Edit.drop_field("user").drops(key) for key in ("guser.age", "gusers")]
    [True, False]
    """

    classes: frozenset[str] = frozenset()
    new: str | None = None
    field: str | None = None
    tenant: str | None = None
    resets_shared: bool = False

    @classmethod
    def rename(cls, old: Any, new: Any, tenant: Any = None) -> Self:
        """Labels are spelled as in an event, so 1 and "1.0" are one class."""
        if _name(old) == _name(new):
            raise UserError(f"{old!r} and {new!r} are the same class already")
        return cls(frozenset([_name(old)]), _name(new), tenant=_tenant(tenant))

    @classmethod
    def drop_class(cls, *labels: Any, tenant: Any = None) -> Self:
        if not labels:
            raise UserError("name the class to drop")
        return cls(frozenset(map(_name, labels)), tenant=_tenant(tenant))

    @classmethod
    def drop_field(cls, field: str, tenant: Any = None) -> Self:
        if not field:
            raise UserError("name the field to drop")
        return cls(field=field, tenant=_tenant(tenant))

    @classmethod
    def drop_tenant(cls, tenant: Any, *, resets_shared: bool = False) -> Self:
        return cls(tenant=_tenant("" if tenant is None else tenant), resets_shared=resets_shared)

    @property
    def old(self) -> str:
        """The class that is renamed, or the first of those that are dropped."""
        return min(self.classes, default="")

    @property
    def drops_tenant(self) -> bool:
        """Whether a whole tenant goes."""
        return not (self.classes or self.field)

    def reaches(self, tenant: str) -> bool:
        """Whether a tenant's model is edited. One without tenants goes by SHARED."""
        return self.tenant in (None, tenant) or (self.resets_shared and tenant == SHARED)

    def class_of(self, name: str) -> str | None:
        """What becomes of a class, where the edit reaches."""
        return self.new if name in self.classes or self.drops_tenant else name

    def covers(self, field: str) -> bool:
        """Whether a field is dropped."""
        return self.field is not None and f"{field}.".startswith(f"{self.field}.")

    def drops(self, key: str) -> bool:
        """Whether a key belongs to a field that is dropped."""
        return key != PRIOR_KEY and self.covers(field_of(key))

    def renumber(self, classes: Sequence[str]) -> Renumbering:
        """What becomes of some classes."""
        return Renumbering.by(self.class_of, classes)

    def rekey[Value](self, by_class: Mapping[str, Value]) -> dict[str, Value]:
        """The old class's value goes to the new one, unless that has its own."""
        kept = {name: value for name, value in by_class.items() if self.class_of(name) == name}
        if self.new and self.old in by_class:
            kept.setdefault(self.new, by_class[self.old])
        return kept


def _name(label: Any) -> str:
    if (name := class_name(label)) is None:
        raise UserError(f"{label!r} is no name for a class")
    return name


def _tenant(tenant: Any) -> str | None:
    if tenant is not None and not id_text(tenant):
        raise UserError(f"{tenant!r} is no name for a tenant")
    return None if tenant is None else id_text(tenant)
