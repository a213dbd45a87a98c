"""A shard: all that one partition has taught, as a set of stores."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from stream_nb.engine.join.join import Join
from stream_nb.engine.models.learner_store import LearnerStore
from stream_nb.engine.stores.cache import Cache
from stream_nb.engine.stores.store import Change, Counts, Store, pack, unpack
from stream_nb.engine.tenants.part import Overwritten, TenantPart
from stream_nb.engine.windows.windows import Windows
from stream_nb.evaluation.scoreboard import Scoreboard
from stream_nb.model.arrays import Codes
from stream_nb.model.budget import Budget
from stream_nb.model.kinds import new_learner
from stream_nb.model.learner import Learner
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.tenants.stored import StoredTenants
from stream_nb.model.tenants.vocabulary import Vocabulary
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.model import ModelSettings

MODEL = "model/"
"""Before a model's name, the name of its store."""


class StoredShard(msgspec.Struct):
    """Each store's records: a checkpoint if `whole`, otherwise what changed since the last."""

    version: Literal[2]
    whole: bool
    stores: dict[str, dict[str, bytes]]

    def models(self) -> dict[str, StoredModel]:
        """What it holds of each named model."""
        stores = ((name, each) for name, each in self.stores.items() if name.startswith(MODEL))
        return {name.removeprefix(MODEL): StoredModel.of(records) for name, records in stores}


class StoredModel(msgspec.Struct):
    """One named model's part of a shard."""

    settings: ModelSettings
    snapshot: Snapshot
    scores: bytes
    budgets: dict[str, Budget] = {}
    tenants: StoredTenants | None = None

    @classmethod
    def of(cls, records: Mapping[str, bytes]) -> StoredModel:
        """Read a part's records."""
        return unpack(records.get("part"), cls)

    @property
    def keys(self) -> list[str]:
        """Those that it holds of the model and of its tenants."""
        own = self.snapshot.keys if self.snapshot.learned else []
        return own + self.tenants.keys if self.tenants else own


class Part(LearnerStore):
    """A store of one model's statistics and scores on one shard, and those of its tenants."""

    def __init__(self, learner: Learner, vocabulary: Vocabulary) -> None:
        super().__init__(learner)
        self.scoreboard = Scoreboard()
        self.tenants = TenantPart(learner.settings, vocabulary)

    @property
    def learned(self) -> int:
        """How many events have been learned here by the model that the settings ask for."""
        per = self.learner.settings.per
        return int(self.tenants.learned.sum()) if per else self.learner.statistics.learned

    def changes(self, whole: bool) -> Iterable[Change]:
        settings, scores = self.learner.settings, self.scoreboard.dump(whole)
        stored = StoredModel(
            settings, self.snapshot(whole), scores, self.budgets, self.tenants.dump(whole)
        )
        return [("part", pack(stored))]

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.take(StoredModel.of(records))

    def take(self, stored: StoredModel) -> tuple[Codes | None, Overwritten | None]:
        """Take stored changes, and say what they hold of the model and of its tenants."""
        self.scoreboard.apply(stored.scores)
        self.budgets, half_life = stored.budgets, stored.settings.half_life
        slots = self.overwrite(stored.snapshot, half_life)
        return slots, self.tenants.overwrite(stored.tenants, half_life) if stored.tenants else None


class Shard:
    """Its `shared` stores are followed by every worker. Its `owned` ones only its owner reads.

    `counts` has events by outcome, and `dead_letters` by reason. `parts` also keeps the stored
    models that the settings no longer name, so that taking a challenger out and putting it back
    loses nothing.
    """

    def __init__(self, settings: EngineSettings, vocabulary: Vocabulary | None = None) -> None:
        names, models = vocabulary or Vocabulary(), settings.models.items()
        self.parts = {name: Part(new_learner(model), names) for name, model in models}
        self.counts, self.dead_letters = Counts(), Counts()
        self.cache = Cache()
        """The latest value of each key of the owned stores that they don't hold in memory."""
        self.join = Join(settings, self.cache)
        self.windows = Windows(self.cache)

    @property
    def scoreboards(self) -> Mapping[str, Scoreboard]:
        """Each model's record on this shard."""
        return {name: part.scoreboard for name, part in self.parts.items()}

    @property
    def shared(self) -> dict[str, Store]:
        """The stores of the state topic, by name."""
        models = {MODEL + name: part for name, part in self.parts.items()}
        return {
            **models,
            "counts": self.counts,
            "dead letters": self.dead_letters,
            "join": self.join,
            "windows": self.windows,
        }

    @property
    def owned(self) -> list[Store]:
        """The stores of the waiting topic. Each has keys of its own there."""
        return [self.windows.blocks, self.join.blocks]  # The join deletes what is left over.

    @property
    def model_bytes(self) -> int:
        """About how much memory its parts of the models take."""
        return sum(
            part.learner.statistics.nbytes + part.tenants.nbytes for part in self.parts.values()
        )

    @property
    def has_pages(self) -> bool:
        """Whether a checkpoint goes on in the next dump."""
        return any(part.pages or part.tenants.pages for part in self.parts.values())

    def paginate(self, size: int) -> None:
        """Spread the next checkpoint over dumps of about `size` bytes. Learn nothing meanwhile."""
        for part in self.parts.values():
            part.paginate(size // len(self.parts))
            part.tenants.paginate(max(size // len(self.parts), 1))

    def changes(self, whole: bool) -> tuple[bytes, Iterator[Change]]:
        """What a commit writes: to the state topic, and to the waiting topic."""
        owned = [store.changes(whole) for store in self.owned]
        return self.dump(whole), (change for changes in owned for change in changes)

    def dump(self, whole: bool) -> bytes:
        """A checkpoint of the shared stores, or what changed in them since the last dump."""
        stores = {name: dict(store.changes(whole)) for name, store in self.shared.items()}
        return pack({"version": 2, "whole": whole, "stores": stores})
