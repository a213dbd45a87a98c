"""The model that a visitor has trained or opened."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import tomli_w

from stream_nb.errors import UserError
from stream_nb.estimators.classifiers import from_saved
from stream_nb.evaluation.standings import saved_scores
from stream_nb.features.reader import Reader
from stream_nb.model.keys import Kind, field_of
from stream_nb.model.saved import SavedModels
from stream_nb.model.saved_tenants import SavedTenants
from stream_nb.settings.engine import DEFAULT_MODEL
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings

FILE_NAME = "model.nb"
UNSEEN: dict[str, str] = {
    Kind.GAUSSIAN: "the model has learned no numbers here",
    Kind.TEXT: "the model knows none of these words",
}
CONFIG_HEAD = f"""\
# Settings that run this model as a worker. Name your brokers and topics below, then:
#   stream-nb model import {FILE_NAME}    (optional: start from what the model has learned)
#   stream-nb worker

[kafka]
bootstrap_servers = "localhost:9092"
group = "stream-nb"

[topics]
input = "events"
output = "predictions"

"""


class Model:
    """One of a file's models, by default the champion. `example` is an event to start from.

    If it has `tenants`, all but `saved` and the settings are those of one `tenant`.
    """

    def __init__(
        self,
        title: str,
        file: SavedModels,
        name: str | None = None,
        example: Mapping[str, str] = {},
    ) -> None:
        chosen = file.choose(name)
        self.title, self.example = title, example
        self.saved = SavedModels({DEFAULT_MODEL: chosen}, file.events)
        self.events, self.settings = EventSettings.stored(file.events), chosen.settings
        self._reader = Reader(self.events, self.settings, Limits())
        self._reader.keep_kinds(chosen.keys)
        if not chosen.learned:
            raise UserError(f"{title} has learned nothing")
        scores = saved_scores(chosen.tenants) if chosen.tenants else []
        self.tenants = {each.tenant: each for each in sorted(scores, key=lambda t: -t.learned)}
        """The largest first."""
        first = example.get(self.settings.per)
        self._show(first if first in self.tenants else next(iter(self.tenants), None))

    def of_tenant(self, tenant: str) -> Self:
        """The same model, as it serves another tenant."""
        other = copy.copy(self)
        other._show(tenant)
        return other

    def _show(self, tenant: str | None) -> None:
        self.tenant, shown = tenant, self.saved.choose()
        if tenant is not None:
            shown = SavedTenants(shown).choose(tenant)
        self.classifier = from_saved(SavedModels({DEFAULT_MODEL: shown}, self.saved.events))
        self.summary, self._keys = self.classifier.summary(), set(shown.keys)
        known = dict.fromkeys(filter(None, map(field_of, shown.keys)))
        ordered = dict.fromkeys([*self.example, *self.summary.features, *known])
        self.fields = [name for name in ordered if name in known]
        """What an event may have, in the order of the file's columns where that is known."""

    def without_evidence(self, event: dict[str, str]) -> dict[str, str]:
        """The fields whose values can speak for no class, each with the cause."""
        causes = {}
        for path, value in event.items():
            name = path.removeprefix(f"{self.events.features}.") if self.events.features else path
            keys, _ = self._reader.read_one({path: value})
            if value.strip() and (cause := self._cause(name, keys)):
                causes[name] = cause
        return causes

    def _cause(self, name: str, keys: list[str]) -> str | None:
        if not keys:
            return "the value counts as missing"
        if self._keys.isdisjoint(keys):
            return UNSEEN.get(keys[0][0], "the model has never seen this value")
        parts = [each.features.get(name, {}) for each in self.summary.classes.values()]
        moments = [(part["mean"], part["variance"]) for part in parts if "mean" in part]
        if keys[0][0] == Kind.GAUSSIAN and len(moments) == 1:
            return "only one class has had a number here"
        if keys[0][0] == Kind.GAUSSIAN and moments and set(moments) == {(moments[0][0], 0)}:
            return "it was the same in every row that the model learned"
        return None

    def config(self) -> str:
        """A worker's config.toml. It has the label, the kind, and whatever is not the default."""
        tables: dict[str, dict[str, Any]] = {
            "events": {"label": self.events.label} | _changed(self.events, EventSettings()),
            "model": {"kind": self.settings.kind} | _changed(self.settings, ModelSettings()),
        }
        for name, feature in tables["events"].pop("derived", {}).items():
            tables.setdefault("derived", {})[name] = {k: v for k, v in feature.items() if v}
        return CONFIG_HEAD + tomli_w.dumps(tables)


def _changed(table: Any, default: Any) -> dict[str, Any]:
    usual = asdict(default)
    return {key: value for key, value in asdict(table).items() if value not in (usual[key], [])}
