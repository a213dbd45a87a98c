"""What an edit finds and changes, in words."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

from stream_nb.display import listed, several
from stream_nb.errors import UserError
from stream_nb.model.edits.edit import SHARED, Edit
from stream_nb.model.edits.pools import PoolEdit
from stream_nb.model.keys import SEPARATOR, field_of
from stream_nb.model.statistics import PRIOR_KEY


@dataclass
class ModelEffects:
    """Of one named model, over all its shards."""

    edit: Edit
    classes: Counter[str] = field(default_factory=Counter)
    """The events that each class had before, where the edit reaches."""
    other_classes: set[str] = field(default_factory=set)
    """Those of the tenants that it doesn't reach."""
    keys: set[str] = field(default_factory=set)
    tenants: set[str] = field(default_factory=set)
    changed_tenants: set[str] = field(default_factory=set)
    scores: int = 0
    """The scored predictions of or for the edited classes."""

    def note(self, pool: PoolEdit) -> None:
        """Count some statistics as they were before the edit."""
        self.classes.update(pool.events())
        self.other_classes.update(pool.other_classes())
        self.keys.update(pool.keys())
        self.tenants.update(pool.tenants)
        self.changed_tenants.update(pool.changed_tenants())

    @property
    def fields(self) -> set[str]:
        """Those that it had, where the edit reaches."""
        return {field_of(key) for key in self.keys - {PRIOR_KEY}} - {""}

    def describe(self) -> str | None:
        """None if the model had nothing of the kind."""
        edit, tenants = self.edit, self.changed_tenants - {SHARED}
        if not (self.changed_tenants or self.scores):
            return None
        if edit.drops_tenant:
            what = f"dropped the tenant {edit.tenant!r}" if tenants else "reset"
            return f"{what} ({several(self.classes.total(), 'event')})"
        whose = f"the tenant {edit.tenant!r}" if edit.tenant else several(len(tenants), "tenant")
        what = self._of_field() if edit.field else self._of_classes()
        return f"{what}, for {whose}" if tenants else what

    def _of_field(self) -> str:
        fields = sorted(filter(self.edit.covers, self.fields))
        tokens = sum(SEPARATOR in key and self.edit.drops(key) for key in self.keys)
        values = f", with {several(tokens, 'value')}" * bool(tokens)
        return f"dropped the field{'s' * (len(fields) > 1)} {_names(fields)}{values}"

    def _of_classes(self) -> str:
        def counted(name: str) -> str:
            return f"{name!r} ({several(self.classes[name], 'event')})"

        scores = f", with {several(self.scores, 'scored prediction')}" * bool(self.scores)
        old, new = self.edit.old, self.edit.new
        if len(names := self.edit.classes) > 1:
            events = several(sum(map(self.classes.__getitem__, names)), "event")
            return f"dropped {_names(sorted(names & self.classes.keys()))} ({events}){scores}"
        if new is None:
            return f"dropped {counted(old)}{scores}"
        if new not in self.classes:
            return f"renamed {counted(old)} to {new!r}{scores}"
        return f"merged {counted(old)} into {counted(new)}{scores}"


@dataclass
class Effects:
    """They are gathered while an edit is made in memory, before anything is stored."""

    edit: Edit
    models: dict[str, ModelEffects] = field(default_factory=dict)
    waiting: int = 0
    """The waiting events and labels that changed, of which so many were `removed`."""
    removed: int = 0
    labels: set[str] = field(default_factory=set)
    """Those that the join held, where the edit reaches."""
    windows: int = 0
    """The windows' entries that changed."""

    def of(self, model: str) -> ModelEffects:
        return self.models.setdefault(model, ModelEffects(self.edit))

    @property
    def shared_models(self) -> list[str]:
        """Those that have learned anything without telling tenants apart."""
        return [name for name, model in self.models.items() if SHARED in model.tenants]

    def check(self) -> None:
        """Raise UserError if a name must be misspelt, or if a dropped tenant would stay."""
        edit, models = self.edit, self.models.values()
        tenants = {name for model in models for name in model.tenants} - {SHARED}
        found, fields = self.waiting or self.windows, {f for model in models for f in model.fields}
        classes = self.labels.union(*(model.classes for model in models))
        where = f"for the tenant {edit.tenant!r}, " * bool(edit.tenant)
        if edit.tenant and edit.tenant not in tenants and not (self.labels or found):
            raise UserError(_lacking("tenant", edit.tenant, tenants) + _WITHOUT * (not tenants))
        if lacking := edit.classes - classes:
            raise UserError(where + _lacking("class", min(lacking), classes))
        if edit.field and not (found or any(map(edit.covers, fields))):
            raise UserError(where + _lacking("field", edit.field, fields))
        if edit.drops_tenant and self.shared_models and not edit.resets_shared:
            raise UserError(
                f"a model that has learned without model.per cannot forget one tenant: "
                f"{_names(self.shared_models)}. To have it forget all that it learned so, add "
                "--reset-shared. Nothing was changed"
            )

    def lines(self) -> list[str]:
        """What has changed, which must be something."""
        self.check()
        lines, shared = [], self.shared_models * bool(self.edit.tenant)
        for name, model in self.models.items():
            otherwise = "has no tenants, and stays as it was" * (name in shared)
            lines.append(f"Model {name!r}: {model.describe() or otherwise or 'nothing to change'}")
        if self.waiting:
            counts = {"edited": self.waiting - self.removed, "removed": self.removed}
            done = (f"{verb} {count:,}" for verb, count in counts.items() if count)
            lines.append(f"Waiting events: {', '.join(done)}")
        if self.windows:
            lines.append(f"Windows: dropped {several(self.windows, 'value')}")
        return lines


_WITHOUT = "; no model has learned with model.per"


def _lacking(kind: str, name: str, known: set[str]) -> str:
    if close := get_close_matches(name, known, 1):
        return f"there is no {kind} {name!r}; did you mean {close[0]!r}?"
    return f"there is no {kind} {name!r}" + (f", only {_names(sorted(known))}" if known else "")


def _names(names: Iterable[str]) -> str:
    return listed(map(repr, names), 8)
