"""The settings that bear on a field, looked up by its dotted path."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.table.paths import ancestors
from stream_nb.values import fold, parse_number


class Treatment(NamedTuple):
    """How one field is read. `kind` is auto, gaussian, categorical, text, counts or bins."""

    name: str
    wanted: bool
    leads_to_wanted: bool
    kind: str
    declared: bool
    edges: Sequence[float]
    low: float
    high: float


class Rules:
    """Event and model settings, as they bear on reading features."""

    def __init__(self, events: EventSettings, model: ModelSettings, limits: Limits) -> None:
        self.events, self.model, self.limits = events, model, limits
        listed = {"categorical": model.categorical, "text": model.text, "counts": model.counts}
        self._kinds = {name: kind for kind, names in listed.items() for name in names}
        self._kinds |= dict.fromkeys(model.bins, "bins")
        self.unmet = {*self._kinds, *events.include, *events.ignore, *events.ranges}
        self.unmet = {*self.unmet, *model.include, *model.ignore} - {*events.derived, model.per}
        sources = {name for each in events.derived.values() for name in (each.by, each.field)}
        sources -= {events.id, events.time, model.per}
        self.unmet |= {n for n in sources if n and n.isidentifier() and not events.features}
        """The names in the settings that no event has had so far."""
        self.whole_timestamps: set[str] = set()
        """The fields whose timestamps stay categories, since a stored model has them so."""
        self.missing_texts = frozenset(fold(str(value)) for value in events.missing) | {"", "nan"}
        numbers = (
            parse_number(value.strip()) if isinstance(value, str) else float(value)
            for value in events.missing
            if not isinstance(value, bool)
        )
        self.missing_numbers = frozenset(number for number in numbers if number is not None)

    def treatment(self, path: str, apart: Collection[str] = ()) -> Treatment:
        """How to read the field at this path of the event. It is not under the paths `apart`."""
        events = self.events
        if path in (events.id, events.label, events.time, self.model.per or None):
            return _unwanted(path, leads_to_wanted=False)
        if events.features:
            prefix = events.features + "."
            if not path.startswith(prefix):
                return _unwanted(path, leads_to_wanted=prefix.startswith(path + "."))
            path, apart = path.removeprefix(prefix), [up.removeprefix(prefix) for up in apart]
        self.unmet.difference_update([path, *ancestors(path)])
        return self.treatment_by_name(path, apart)

    def treatment_by_name(self, name: str, apart: Collection[str] = ()) -> Treatment:
        """How to read a feature, named as the settings and the model name it."""
        events = self.events
        lineage = [name, *(above for above in ancestors(name) if above not in apart)]

        def covering(names: Collection[str]) -> str | None:
            return next(filter(names.__contains__, lineage), None)

        if covering(events.ignore) or covering(self.model.ignore):
            return _unwanted(name, leads_to_wanted=False)
        derived = events.derived.get(name)
        for include in (() if derived else events.include, self.model.include):
            if include and not covering(include):
                leads = any(included.startswith(name + ".") for included in include)
                return _unwanted(name, leads_to_wanted=leads)
        declared, ranged = covering(self._kinds), covering(events.ranges)
        kind = self._kinds[declared] if declared else self.model.default_kind
        if derived and not (declared and kind in ("categorical", "bins")):
            kind = "gaussian" if derived.by else "categorical"
        edges = tuple(self.model.bins.get(declared or "", ()))
        low, high = events.ranges[ranged] if ranged else (-math.inf, math.inf)
        return Treatment(name, True, True, kind, bool(declared), edges, low, high)


def _unwanted(name: str, *, leads_to_wanted: bool) -> Treatment:
    return Treatment(name, False, leads_to_wanted, "auto", False, (), -math.inf, math.inf)
