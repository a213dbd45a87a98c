"""The numbers by which the join's entries hold their labels, and the limits on them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_nb.engine.join.arrivals import ANONYMOUS, LABELLED, Arrivals
from stream_nb.engine.stores.store import Change, pack, unpack
from stream_nb.model.arrays import NO_CLASS, Classes, Indexes

MOST_SHARED, MOST_IN_ALL = 2**15, 2**18
"""The classes that labels without a tenant can bring, and that all labels together can."""
_NONE = np.empty(0, np.int64)


class Admitted(NamedTuple):
    """Arrivals less the labels that are past a limit, and where among those given these were.

    Late labels are `refused`. Events that brought their own are `unlabelled`, and stay.
    """

    arrivals: Arrivals
    refused: Indexes = _NONE
    unlabelled: Indexes = _NONE


class ClassCodes:
    """Each tenant can bring `most_each` new classes, so that one's junk leaves room for others."""

    def __init__(self, most_each: int) -> None:
        self._most_each = most_each
        self._codes: dict[str, int] = {}
        self._owners: dict[str, int] = {}
        """The hash of the tenant that brought each class, or 0."""
        self._brought: Counter[int] = Counter()
        self._is_stored = True

    @property
    def names(self) -> list[str]:
        """The classes, in the order of their codes."""
        return list(self._codes)

    def code(self, name: str, tenant: int = 0) -> int:
        """A class's code, given to it if need be."""
        if name not in self._codes:
            self._codes[name], self._owners[name] = len(self._codes), tenant
            self._brought[tenant] += 1
            self._is_stored = False
        return self._codes[name]

    def codes(self, arrivals: Arrivals) -> Classes:
        """The code of each arrival's label."""
        codes = [self.code(name) if name else NO_CLASS for name in arrivals.classes]
        return np.array([*codes, NO_CLASS], np.int32).take(arrivals.columns.labels)

    def admit(self, arrivals: Arrivals) -> Admitted:
        """Give codes to new classes, in order, as far as they fit."""
        names, (kinds, _, _, labels, _, tenants, _) = arrivals.classes, arrivals.columns
        is_new = np.array([*(name not in self._codes for name in names), False])
        if not is_new.any():
            return Admitted(arrivals)
        past = np.zeros(len(arrivals), np.bool_)
        for at in np.flatnonzero(is_new.take(labels)).tolist():
            name, tenant = names[labels[at]], int(tenants[at])
            has_room = self._brought[tenant] < (self._most_each if tenant else MOST_SHARED)
            has_moved_here = kinds[at] < ANONYMOUS
            if has_moved_here or (has_room and len(self._codes) < MOST_IN_ALL):
                self.code(name, tenant)
            past[at] = name not in self._codes
        own = past & ((kinds == LABELLED) | (kinds == ANONYMOUS))
        columns = arrivals.columns._replace(
            kinds=np.where(own, ANONYMOUS, kinds), labels=np.where(own, NO_CLASS, labels)
        )
        classes = [name if name in self._codes else "" for name in names]
        kept = replace(arrivals, columns=columns, classes=classes).select(own | ~past)
        return Admitted(kept, np.flatnonzero(past & ~own), np.flatnonzero(own))

    def keep(self, names: Iterable[str]) -> None:
        """Have just these classes, with codes in this order."""
        self._take({name: self._owners.get(name, 0) for name in names})

    def changes(self, whole: bool) -> Iterable[Change]:
        if whole or not self._is_stored:
            self._is_stored = True
            yield "classes", pack(self._owners)

    def restore(self, records: Mapping[str, bytes]) -> None:
        if "classes" in records:
            self._take(unpack(records["classes"], dict[str, int]))
            self._is_stored = True

    def _take(self, owners: dict[str, int]) -> None:
        self._codes = {name: code for code, name in enumerate(owners)}
        self._owners, self._brought, self._is_stored = owners, Counter(owners.values()), False
