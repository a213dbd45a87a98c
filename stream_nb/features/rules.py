"""The settings that bear on a field, looked up by its dotted path."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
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
        """The names in the settings that no event has had so far."""
        self.missing_texts = frozenset(fold(str(value)) for value in events.missing) | {"", "nan"}
        numbers = (
            parse_number(value.strip()) if isinstance(value, str) else float(value)
            for value in events.missing
            if not isinstance(value, bool)
        )
        self.missing_numbers = frozenset(number for number in numbers if number is not None)

    def treatment(self, path: str) -> Treatment:
        """How to read the field at this path of the event."""
        events = self.events
        if _covering(path, (events.id, events.label, events.time or events.id)):
            return _unwanted(path, leads_to_wanted=False)
        if events.features:
            if not path.startswith(events.features + "."):
                return _unwanted(path, leads_to_wanted=path in _lineage(events.features))
            path = path.removeprefix(events.features + ".")
        self.unmet.difference_update(_lineage(path))
        return self.treatment_by_name(path)

    def treatment_by_name(self, name: str) -> Treatment:
        """How to read a feature, named as the settings and the model name it."""
        events = self.events
        if _covering(name, events.ignore):
            return _unwanted(name, leads_to_wanted=False)
        if events.include and not _covering(name, events.include):
            leads = any(included.startswith(name + ".") for included in events.include)
            return _unwanted(name, leads_to_wanted=leads)
        declared, ranged = _covering(name, self._kinds), _covering(name, events.ranges)
        kind = self._kinds[declared] if declared else self.model.default_kind
        edges = tuple(self.model.bins.get(declared or "", ()))
        low, high = events.ranges[ranged] if ranged else (-math.inf, math.inf)
        return Treatment(name, True, True, kind, bool(declared), edges, low, high)


def _unwanted(name: str, *, leads_to_wanted: bool) -> Treatment:
    return Treatment(name, False, leads_to_wanted, "auto", False, (), -math.inf, math.inf)


def _lineage(path: str) -> Iterator[str]:
    """A path, then each of its ancestors. Settings name nothing deeper than the 32nd."""
    yield path
    parts = path.split(".", 32)
    for depth in range(len(parts) - 1, 0, -1):
        yield ".".join(parts[:depth])


def _covering(path: str, names: Collection[str]) -> str | None:
    """The nearest of the names that is the path or is above it."""
    return next((above for above in _lineage(path) if above in names), None) if names else None
