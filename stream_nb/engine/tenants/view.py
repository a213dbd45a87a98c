"""A model's tenants, each as the merge of its shards."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stream_nb.engine.models.flagging import busiest
from stream_nb.engine.models.learner_store import LearnerStore
from stream_nb.engine.models.view import View
from stream_nb.engine.tenants.part import Overwritten, TenantPart, unpooled
from stream_nb.evaluation.tenant_scores import TenantScore, TenantScores
from stream_nb.model.arrays import Classes, Indexes
from stream_nb.model.budget import Budget
from stream_nb.model.learner import Learner
from stream_nb.model.tenants.merging import Places
from stream_nb.model.tenants.pool import Pool
from stream_nb.model.tenants.stored import StoredTenants
from stream_nb.model.tenants.vocabulary import UNNAMED, Vocabulary

MOST_NOTED = 2**21
"""Past so many changed places, merging all anew is cheaper than listing them."""


class TenantView:
    """What `View` is to a single model. `parts` gives each shard's part as it is now.

    Call `refresh` before reading it.
    """

    def __init__(
        self, view: View, vocabulary: Vocabulary, parts: Callable[[], Mapping[str, TenantPart]]
    ) -> None:
        self.settings, self.reader = view.learner.settings, view.reader
        self.names = vocabulary.tenants
        self.pool = Pool(self.settings, vocabulary)
        self._separate: dict[int, View] = {}
        self._parts = parts
        self._changed: list[Places] = []
        self._noted, self._obsolete = 0, False

    @property
    def is_pooled(self) -> bool:
        """Whether the models are in the pool."""
        return self.settings.kind == "plain"

    @property
    def learned(self) -> Indexes:
        """How many events each tenant's model holds, by its number."""
        return sum((part.learned for part in self._parts().values()), 0 * self.pool.learned)

    @property
    def numbers(self) -> Classes:
        """The tenants that have a model."""
        return np.flatnonzero(self.learned).astype(np.int32)

    @property
    def nbytes(self) -> int:
        """About how much memory the merged models take."""
        return self.pool.nbytes + sum(v.learner.statistics.nbytes for v in self._separate.values())

    @property
    def most_classes(self) -> int:
        """Those of the tenant that has the most."""
        sizes = map(len, self._separate_classes().values())
        return max([int(self.pool.arena.heads["classes"].max(initial=0)), *sizes])

    @property
    def classes(self) -> list[str]:
        """Those that any tenant has."""
        if self.is_pooled:
            return list(self.pool.vocabulary.classes.numbers)
        return sorted(set().union(*self._separate_classes().values()))

    def note_change(self, shard: str, changed: Overwritten) -> None:
        """Some of a shard's tenants have been overwritten."""
        self._changed += changed.places
        self._noted += sum(len(places.keys) for places in changed.places)
        if self._obsolete or self._noted > MOST_NOTED:
            self._changed, self._obsolete = [], True
        for number in changed.slots.keys() & self._separate.keys():
            self._separate[number].note_change(shard, changed.slots[number])

    def note_loss(self) -> None:
        """A shard has gone, or has gone back in time."""
        self._obsolete = True
        self._separate.clear()

    def refresh(self) -> None:
        """Bring the pool up to date. A separate learner catches up when it is asked for."""
        if not (self._obsolete or self._changed):
            return
        pools = [part.pool for _, part in sorted(self._parts().items())]
        if self._obsolete:
            self.pool = Pool(self.settings, self.pool.vocabulary)
            self._changed = list(map(Pool.places, pools))
        self.pool.merge_anew(Places.union(self._changed), pools)
        self._changed, self._noted, self._obsolete = [], 0, False

    def stores(self, number: int) -> dict[str, LearnerStore]:
        """Each shard's part of a tenant's separate learner."""
        parts = self._parts().items()
        return {name: part.separate[number] for name, part in parts if number in part.separate}

    def separate(self, number: int) -> View:
        """A tenant's merged adaptive model."""
        if (view := self._separate.get(number)) is None:
            view = self._separate[number] = View(self.settings, self.reader)
            view.note_loss()
        if view.is_behind:
            view.refresh(self.stores(number))
        return view

    def learner(self, tenant: str) -> Learner | None:
        """A tenant's merged model, to look at. None if it has none."""
        if (number := self.names.numbers.get(tenant)) is None:
            return None
        if stores := self.stores(number):
            return self.separate(number).standalone(stores)
        return unpooled(self.pool, number) if self.pool.learned[number] else None

    def budgets(self, number: int) -> dict[str, Budget]:
        """A copy of a tenant's flag budgets, from the shard that has predicted most for it."""
        most = busiest(part.budgets.get(number, {}) for _, part in sorted(self._parts().items()))
        return {name: budget.copy() for name, budget in most.items()}

    def scores(
        self, tenant: str | None = None, counted: TenantScores | None = None
    ) -> list[TenantScore]:
        """Those of each tenant that has a model, or of this one if it has.

        They are the shards', unless the caller has `counted` its own.
        """
        numbers = self.numbers
        if tenant is not None:
            numbers = numbers[numbers == self.names.find([tenant])]
        names, learned = self.names.name(numbers), self.learned[numbers].tolist()
        return (counted or self._total_scores(numbers)).table(numbers, names, learned)

    def export(self) -> StoredTenants:
        """The merged models, to save."""
        numbers = self.numbers
        names, pooled = self.names.name(numbers), self.is_pooled
        learners = {} if pooled else {name: self.learner(name) for name in names}
        flagging = zip(names, numbers.tolist(), strict=True) if self.settings.flag_rate else ()
        return StoredTenants(
            names,
            self._total_scores(numbers).dump(numbers),
            self.pool.snapshot(numbers, whole=True) if pooled else None,
            {name: learner.snapshot() for name, learner in learners.items() if learner},
            {name: self.budgets(number) for name, number in flagging},
        )

    def most_classes_of(self, tenants: Sequence[str]) -> int:
        """The number of classes of the one among these that has the most."""
        numbers = self.names.find(tenants)
        numbers = numbers[numbers != UNNAMED]
        if self.is_pooled:
            return int(self.pool.arena.heads["classes"][numbers].max(initial=0))
        models = (self.separate(n).learner for n in numbers.tolist() if self.stores(n))
        return max((len(model.statistics.classes) for model in models), default=0)

    def _separate_classes(self) -> dict[int, set[str]]:
        classes: dict[int, set[str]] = {}
        for part in self._parts().values():
            for number, store in part.separate.items():
                classes.setdefault(number, set()).update(store.learner.statistics.classes)
        return classes

    def _total_scores(self, numbers: Classes) -> TenantScores:
        return TenantScores.total((part.scores for part in self._parts().values()), numbers)
