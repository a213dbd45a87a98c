"""The tenants of a saved model, each as a saved model of its own."""

import dataclasses
from collections.abc import Iterator, Mapping

from stream_nb.errors import UserError
from stream_nb.model.budget import Budget
from stream_nb.model.saved import SavedModel
from stream_nb.model.tenants.conversion import as_snapshot
from stream_nb.model.tenants.pool import Pool
from stream_nb.model.tenants.stored import StoredTenants
from stream_nb.model.tenants.vocabulary import Vocabulary
from stream_nb.settings.model import ModelSettings


class SavedTenants(Mapping[str, SavedModel]):
    """By name. A tenant's flag rates become the thresholds that they have come to."""

    def __init__(self, saved: SavedModel) -> None:
        if not saved.settings.per:
            raise UserError("the model has no tenants, since it was learned without model.per")
        self._saved, self.stored = saved, saved.tenants or StoredTenants([], b"")
        self._learned, self._pool = self.stored.learned, Pool(saved.settings, Vocabulary())
        if self.stored.pooled:
            self._pool.restore(self.stored.pooled)

    def __len__(self) -> int:
        return len(self._learned)

    def __iter__(self) -> Iterator[str]:
        return iter(self._learned)

    def __getitem__(self, tenant: str) -> SavedModel:
        if (snapshot := self.stored.separate.get(tenant)) is None:
            number = self._pool.vocabulary.tenants.numbers[tenant]
            snapshot, _ = as_snapshot(self._pool.whole(number))
        settings, budgets = self._saved.settings, self.stored.budgets.get(tenant, {})
        bars = {c: budgets.get(c, Budget()).threshold(r) for c, r in settings.flag_rate.items()}
        own = dataclasses.replace(
            settings, thresholds={**settings.thresholds, **bars}, flag_rate={}
        )
        return SavedModel(for_one_tenant(own), snapshot, self._saved.labels)

    def choose(self, tenant: str) -> SavedModel:
        """The tenant that a user has asked for."""
        if tenant not in self._learned:
            raise UserError(f"the model has learned nothing of the tenant {tenant!r}")
        return self[tenant]


def for_one_tenant(settings: ModelSettings) -> ModelSettings:
    """The settings of a model that sees only one tenant's events, and so ignores its name."""
    return dataclasses.replace(settings, per="", ignore=(*settings.ignore, settings.per))
