"""A pool: the plain models of many tenants, or the parts of them that one shard has taught."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
from msgspec.structs import replace

from stream_nb.model.arrays import Classes, Indexes
from stream_nb.model.outliers import Suspicion
from stream_nb.model.state import HEAD
from stream_nb.model.statistics import empty_head, grown
from stream_nb.model.tenants import merging, snapshot
from stream_nb.model.tenants.arena import TENANT, USAGE, Arena, compact
from stream_nb.model.tenants.merging import Places
from stream_nb.model.tenants.snapshot import PoolSnapshot
from stream_nb.model.tenants.vocabulary import Vocabulary
from stream_nb.settings.model import ModelSettings


class Pool:
    """Tenants go by their numbers in the vocabulary. A tenant without a block has no model."""

    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self.settings, self.vocabulary = settings, vocabulary
        self.suspicions: dict[int, dict[tuple[str, str], Suspicion]] = {}
        """Each tenant's recent wild readings, by key and class."""
        self._usage, self._data = np.zeros(1, USAGE), np.zeros(0, np.uint8)
        self._tenants, self._heads = np.zeros(0, TENANT), np.zeros(0, HEAD)

    @property
    def arena(self) -> Arena:
        """The arrays, with a row for each tenant that has a name."""
        vocabulary, had = self.vocabulary, len(self._heads)
        if had < (size := len(vocabulary.tenants.texts)):
            self._tenants, self._heads = grown(self._tenants, size), grown(self._heads, size)
            self._heads[had:] = empty_head(self.settings)
        names = vocabulary.keys.rows, vocabulary.classes.rows
        return Arena(self._usage, self._tenants, self._heads, self._data, *names)

    @property
    def learned(self) -> Indexes:
        """How many events each tenant's model holds."""
        learned: Indexes = self.arena.heads["learned"][: len(self.vocabulary.tenants.texts)]
        return learned

    @property
    def sizes(self) -> Indexes:
        """The bytes of each tenant's block."""
        tenants = self.arena.tenants
        sizes: Indexes = tenants["stop"] - tenants["start"]
        return sizes

    @property
    def nbytes(self) -> int:
        """About how much memory the models take."""
        return int(self._usage["live"][0])

    def make_room(self) -> None:
        """Provide the bytes that a kernel lacked. The array grows in place."""
        (end, live, wanted), self._usage["wanted"] = self._usage.item(), 0
        if wanted and end - live > live // 4:
            compact(self.arena, np.argsort(self._tenants["start"]))
            end = live
        if wanted and (size := (end + end // 8 + wanted + 2**16) // 8 * 8) > len(self._data):
            self._data.resize(size, refcheck=False)

    def snapshot(self, tenants: Classes, whole: bool) -> PoolSnapshot:
        """All that these tenants have learned, or what changed since their last snapshot."""
        tables = snapshot.take(self.arena, tenants, whole)
        stored, names = snapshot.encode(tables, tenants, self.vocabulary), self.vocabulary.tenants
        suspected = sorted(self.suspicions.keys() & tenants.tolist()) if self.suspicions else []
        each = ((names.texts[n], self.suspicions[n].items()) for n in suspected)
        return replace(stored, suspicions=[(t, *pair, s) for t, its in each for pair, s in its])

    def whole(self, number: int) -> PoolSnapshot:
        """All that one tenant has learned."""
        return self.snapshot(np.array([number], np.int32), whole=True)

    def restore(self, stored: PoolSnapshot) -> Places:
        """Overwrite what a snapshot holds, and say where that is. A damaged one changes nothing."""
        tables, vocabulary = snapshot.parse(stored), self.vocabulary
        tenants = vocabulary.tenants.add(stored.tenants)
        tables = tables._replace(keys=vocabulary.keys.add(stored.keys).take(tables.keys))
        names = vocabulary.classes.add(stored.classes).take(tables.columns["name"])
        cursors = np.zeros(5, np.int64)
        self._run(
            len(tenants), lambda at: snapshot.store(self.arena, tenants, tables, names, cursors, at)
        )
        for tenant, key, class_, suspicion in stored.suspicions:
            number = int(vocabulary.tenants.find([tenant])[0])
            self.suspicions.setdefault(number, {})[key, class_] = suspicion
        starts = np.append(0, tables.headings["slots"].cumsum(dtype=np.int64))
        return Places(tenants, starts, tables.keys)

    def places(self) -> Places:
        """Every key of every tenant."""
        return merging.all_places(self.arena)

    def merge_anew(self, places: Places, shards: Sequence[Self]) -> None:
        """Make these places the sum of the shards'. Nothing is ever subtracted."""
        merging.clear(self.arena, places)
        scratch = np.empty(len(self.vocabulary.classes.texts), np.int32)
        for shard in shards:
            self._run(len(places.tenants), partial(self._merge, shard, places, scratch))
            for number, theirs in shard.suspicions.items():
                mine = self.suspicions.setdefault(number, {})
                mine |= {k: s for k, s in theirs.items() if s.values >= mine.get(k, s).values}

    def remove(self, number: int) -> None:
        """Forget a tenant."""
        arena = self.arena
        tenant = arena.tenants[number]
        arena.data[tenant["start"] : tenant["stop"]] = 0
        self._usage["live"] -= tenant["stop"] - tenant["start"]
        arena.tenants[number], arena.heads[number] = 0, empty_head(self.settings)[0]
        self.suspicions.pop(number, None)

    def _merge(self, shard: Self, places: Places, scratch: Classes, first: int) -> int:
        return merging.merge(self.arena, shard.arena, places, scratch, first)

    def _run(self, size: int, kernel: Callable[[int], int]) -> None:
        """Take so many tenants through a kernel that stops whenever the arena is full."""
        at = 0
        while size and (at := kernel(at)) < size:
            self.make_room()
