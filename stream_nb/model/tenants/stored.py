"""All that is stored of a model's tenants, in the state topic or in a file."""

import msgspec

from stream_nb.model.budget import Budget
from stream_nb.model.snapshot import Snapshot, unpack
from stream_nb.model.tenants.snapshot import HEADING, PoolSnapshot


class StoredTenants(msgspec.Struct, frozen=True):
    """Plain models are `pooled`, and adaptive ones `separate`. `scores` has a row for each name."""

    names: list[str]
    scores: bytes
    pooled: PoolSnapshot | None = None
    separate: dict[str, Snapshot] = {}
    budgets: dict[str, dict[str, Budget]] = {}

    @property
    def learned(self) -> dict[str, int]:
        """How many events each tenant's model holds."""
        learned = {name: snapshot.learned for name, snapshot in self.separate.items()}
        if self.pooled and self.pooled.tables:
            headings = unpack(self.pooled.tables[0], HEADING, len(self.pooled.tenants))
            learned |= zip(self.pooled.tenants, headings["learned"].tolist(), strict=True)
        return learned

    @property
    def keys(self) -> list[str]:
        """The keys that any tenant has."""
        parts = [*self.separate.values(), *filter(None, [self.pooled])]
        return list(dict.fromkeys(key for part in parts for key in part.keys))  # type: ignore[attr-defined]
