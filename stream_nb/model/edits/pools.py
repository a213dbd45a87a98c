"""Editing plain statistics, which become those of the edited history.

All tenants of a pool are edited at once, and a model without tenants is a pool of one.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.model import welford
from stream_nb.model.arrays import Flags, Floats, Indexes
from stream_nb.model.edits.edit import Edit
from stream_nb.model.keys import COUNT_PREFIX, Kind, group_of
from stream_nb.model.statistics import PRIOR_KEY
from stream_nb.model.tenants.snapshot import PoolSnapshot, Tables, parse


class PoolEdit:
    """One edit of a whole snapshot. A *cell* is one slot's weight for one column, of one tenant."""

    def __init__(self, stored: PoolSnapshot, edit: Edit) -> None:
        self._stored, self._edit, self._tables = stored, edit, parse(stored)
        headings, tenants = self._tables.headings, np.arange(len(stored.tenants))
        widths = headings["columns"].astype(np.int64)
        self._reached = np.array([*map(edit.reaches, stored.tenants)], np.bool_)
        self._column_tenants = tenants.repeat(widths)
        self._slot_tenants = tenants.repeat(headings["slots"])
        sizes = widths[self._slot_tenants]
        self._first_cells = sizes.cumsum() - sizes
        self._slots = np.arange(len(sizes)).repeat(sizes)
        shifts = (widths.cumsum() - widths)[self._slot_tenants] - self._first_cells
        self._columns = np.arange(len(self._slots)) + shifts.repeat(sizes)
        self._is_number = self._slots_with(lambda key: key[0] == Kind.GAUSSIAN)
        self._is_prior = self._slots_with(PRIOR_KEY.__eq__)
        self._is_dropped = self._slots_with(edit.drops) & self._reached[self._slot_tenants]

    @property
    def tenants(self) -> list[str]:
        """All that it had."""
        return self._stored.tenants

    def events(self) -> Counter[str]:
        """By class, where the edit reaches. Each is taken to have had its share by weight."""
        own, names = self._reached[self._column_tenants], self._tables.columns["name"]
        events = self._shares() * self._tables.headings["learned"][self._column_tenants]
        totals = np.bincount(names[own], events[own]).tolist()
        return Counter({self._stored.classes[n]: round(totals[n]) for n in np.unique(names[own])})

    def other_classes(self) -> list[str]:
        """Those of the tenants that the edit doesn't reach."""
        names = self._tables.columns["name"][~self._reached[self._column_tenants]]
        return _used(names, self._stored.classes)[0]

    def keys(self) -> list[str]:
        """Those of the tenants that it reaches."""
        return _used(self._tables.keys[self._reached[self._slot_tenants]], self._stored.keys)[0]

    def changed_tenants(self) -> list[str]:
        """Those that have what it names."""
        named = np.array([self._edit.class_of(name) != name for name in self._stored.classes], bool)
        by_class = self._column_tenants[named[self._tables.columns["name"]]]
        tenants = np.append(by_class, self._slot_tenants[self._is_dropped])
        return _used(tenants[self._reached[tenants]], self._stored.tenants)[0]

    def result(self) -> PoolSnapshot:
        """The edited pool, with no tenant that has nothing left, and no name that is not used."""
        tables = Tables._make(table.copy() for table in self._tables)
        classes, targets = self._rename(tables)
        self._merge(tables, targets)
        left = np.bincount(self._column_tenants, self._shares() * (targets >= 0), self._size)
        loses = np.bincount(self._column_tenants, targets < 0, self._size) > 0
        learned = tables.headings["learned"]
        learned[loses] = np.maximum(np.round(learned * left), left > 0)[loses]
        columns = (targets == np.arange(len(targets))) & (learned > 0)[self._column_tenants]
        slots = self._kept_slots(tables, columns) & (learned > 0)[self._slot_tenants]
        return self._select(tables, classes, columns, slots)

    @property
    def _size(self) -> int:
        return len(self._stored.tenants)

    def _slots_with(self, test: Callable[[str], bool]) -> Flags:
        return np.array([*map(test, self._stored.keys)], np.bool_).take(self._tables.keys)

    def _shares(self) -> Floats:
        """Each column's share of its tenant's prior."""
        cells, tenants = self._is_prior[self._slots], self._column_tenants
        prior = np.bincount(self._columns[cells], self._tables.weights[cells], len(tenants))
        totals = np.bincount(tenants, prior, self._size)
        shares: Floats = prior / np.where(totals > 0, totals, 1)[tenants]
        return shares

    def _rename(self, tables: Tables) -> tuple[list[str], Indexes]:
        """The names, and the column that each goes into: the earlier of two, or -1 for none."""
        classes, edit, names = self._stored.classes, self._edit, tables.columns["name"]
        places = {name: at for at, name in enumerate(dict.fromkeys([*classes, edit.new]))}
        after = [places.get(new, -1) if (new := edit.class_of(name)) else -1 for name in classes]
        own = self._reached[self._column_tenants]
        names[own] = np.array(after, np.int32).take(names[own])
        pairs = self._column_tenants * (len(places) + 1) + names
        _, firsts, which = np.unique(pairs, return_index=True, return_inverse=True)
        return [name or "" for name in places], np.where(names < 0, -1, firsts[which])

    def _merge(self, tables: Tables, targets: Indexes) -> None:
        """Weights and lessons add up. Means and variances merge by Chan's formula."""
        weights, moments = tables.weights, tables.moments.reshape(-1, 2)
        shifts = np.where(targets < 0, 0, targets - np.arange(len(targets)))
        moved = np.flatnonzero(shifts)
        tables.columns["lessons"][targets[moved]] += tables.columns["lessons"][moved]
        cells = np.flatnonzero((shifts != 0)[self._columns] & (weights > 0))
        steps, numeric = shifts[self._columns[cells]], self._is_number[self._slots[cells]]
        if numeric.any():
            own, step = cells[numeric], steps[numeric]
            rows = np.flatnonzero(self._is_number[self._slots]).searchsorted(own)
            both: Any = (
                weights[own + step],
                *moments[rows + step].T,
                weights[own],
                *moments[rows].T,
            )
            moments[rows + step] = np.column_stack(welford.combine(*both))
        weights[cells + steps] += weights[cells]

    def _kept_slots(self, tables: Tables, columns: Flags) -> Flags:
        """What only a dropped class had seen goes with it, or it would count in the smoothing."""
        seen, size, groups = tables.weights > 0, len(tables.keys), self._groups()
        had = np.bincount(self._slots[seen], minlength=size) > 0
        has = np.bincount(self._slots[seen & columns[self._columns]], minlength=size) > 0
        kept: Flags = ~self._is_dropped & (has | ~had) | self._is_prior
        # Counted fields share one group, whose total must become that of the others.
        counted = self._slots_with(lambda key: key.startswith(COUNT_PREFIX))
        stale = np.zeros(size, np.bool_)
        stale[groups[counted & self._is_dropped]] = True
        tables.weights[stale[self._slots]], kept[stale] = 0, False
        cells = np.flatnonzero((counted & kept & stale[groups])[self._slots])
        slots = self._slots[cells]
        ages = (tables.stamps[groups[slots]] - tables.stamps[slots]).clip(0)
        left = np.exp2(-ages * tables.headings["decay"][self._slot_tenants[slots]])
        totals = cells + self._first_cells[groups[slots]] - self._first_cells[slots]
        np.add.at(tables.weights, totals, tables.weights[cells] * left.clip(welford.FAINTEST))
        kept[groups[kept]] = True
        return kept

    def _groups(self) -> Indexes:
        """The slot of each token's group. Any other slot is its own."""
        places = {key: at for at, key in enumerate(self._stored.keys)}
        groups = np.array([places.get(group_of(key), at) for key, at in places.items()], np.int64)
        keys, firsts = self._tables.keys, self._slot_tenants * len(places)
        order = np.argsort(firsts + keys)
        found = (firsts + keys).searchsorted(firsts + groups[keys], sorter=order)
        return order.take(found, mode="clip")

    def _select(
        self, tables: Tables, classes: list[str], columns: Flags, slots: Flags
    ) -> PoolSnapshot:
        edit, headings, stays = self._edit, tables.headings, tables.headings["learned"] > 0
        widths = np.bincount(self._column_tenants[columns], minlength=self._size)
        headings["columns"] = headings["changed"] = widths
        for count, which in (("slots", slots), ("numbers", slots & self._is_number)):
            headings[count] = np.bincount(self._slot_tenants[which], minlength=self._size)
        cells = slots[self._slots] & columns[self._columns]
        keys, key_numbers = _used(tables.keys[slots], self._stored.keys)
        classes, tables.columns["name"][columns] = _used(tables.columns["name"][columns], classes)
        after = Tables(
            headings[stays],
            tables.columns[columns],
            key_numbers.astype("<i4"),
            tables.stamps[slots],
            tables.weights[cells],
            tables.moments.reshape(-1, 2)[cells[self._is_number[self._slots]]],
            tables.ranges[slots[self._is_number]],
        )
        tenants = _used(np.flatnonzero(stays), self._stored.tenants)[0]
        present = set(tenants)
        suspicions = [
            (tenant, key, class_, suspicion)
            for tenant, key, name, suspicion in self._stored.suspicions
            if tenant in present and not (edit.reaches(tenant) and edit.drops(key))
            if (class_ := edit.class_of(name) if edit.reaches(tenant) else name)
        ]
        return PoolSnapshot(tenants, keys, classes, [t.tobytes() for t in after], suspicions)


def _used(numbers: NDArray[Any], names: Sequence[str]) -> tuple[list[str], Indexes]:
    """The names that some numbers stand for, and each number's place among those."""
    used = np.zeros(len(names), np.bool_)
    used[numbers] = True
    return [names[at] for at in np.flatnonzero(used).tolist()], (used.cumsum() - 1).take(numbers)
