"""Whether stored models and waiting events still fit the settings, once those have changed.

Each kind of a field has keys of its own, so workers that read it differently can share a model.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stream_nb.errors import MisfitError
from stream_nb.features.rules import Rules, Treatment
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.keys import COUNT_PREFIX, SEPARATOR, Kind, field_of
from stream_nb.model.state import FEATURE
from stream_nb.model.statistics import PRIOR_KEY, Statistics
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings

_KEYS = {
    "auto": "gct",
    "gaussian": "gc",
    "categorical": "c",
    "bins": "c",
    "text": "t",
    "counts": "nct",
}
"""The kinds of key that a field can give, by how it is declared."""


def changed_settings(
    name: str, stored: ModelSettings, keys: Sequence[str], rules: Rules
) -> set[str]:
    """What it means for a model that was learned as `stored` to go on by `rules`, in words."""
    fields = changed_fields(name, stored, keys, rules)
    return {f"{change}; it learns that field anew" for change in fields} | {
        f"the model {name!r} was learned with {setting} = {was!r}, and goes on with {now!r}"
        for setting in ("kind", "half_life", "per")
        if (was := getattr(stored, setting)) != (now := getattr(rules.model, setting))
    }


def changed_fields(
    name: str, stored: ModelSettings, keys: Sequence[str], rules: Rules
) -> list[str]:
    """The learned fields that `rules` read as another kind, in words."""
    before = Rules(EventSettings(derived=rules.events.derived), stored, rules.limits)
    fields = dict.fromkeys(field_of(key) for key in keys if key != PRIOR_KEY)
    treatments = ((f, before.treatment_by_name(f), rules.treatment_by_name(f)) for f in fields if f)
    return [
        f"the model {name!r} learned the field {field!r} as {_kind(was)}, "
        f"but the settings make it {_kind(now)}"
        for field, was, now in treatments
        if now.wanted and _kind(was) != _kind(now)
    ]


def needed_settings(stored: ModelSettings, now: ModelSettings) -> str:
    """The stored kinds of fields, as TOML, where the settings differ."""
    names = ("categorical", "text", "counts", "bins", "default_kind")
    toml = partial(json.dumps, ensure_ascii=False, separators=(", ", " = "))
    values = ((name, toml(getattr(stored, name)), toml(getattr(now, name))) for name in names)
    return " and ".join(f"{name} = {was}" for name, was, is_now in values if was != is_now)


def require_derived(stored: EventSettings, now: EventSettings) -> None:
    """Refuse settings that do not derive the features that a model has learned as it did."""
    for name, feature in stored.derived.items():
        is_same = name in now.derived and now.derived[name].meaning == feature.meaning
        if not is_same and name not in now.ignore:
            raise MisfitError(
                f"the model has learned the derived feature {name!r}; "
                f"it needs {name} = {feature} under [derived]"
            )


def fitting_cells(batch: Batch, rules: Rules) -> Batch:
    """Features that were read before, less any that the settings now ignore or read otherwise."""
    fields = [
        key if key.startswith(COUNT_PREFIX) else key.partition(SEPARATOR)[0] for key in batch.keys
    ]
    stale = {key for key in set(fields) if not _fits(key, rules)}
    if not stale:
        return batch
    starts, codes, values = batch.cells
    gone = np.array([key in stale for key in fields]).take(codes)
    keys = ["" if group in stale else key for group, key in zip(fields, batch.keys, strict=True)]
    return Batch(keys, Cells(starts, codes, np.where(gone, np.nan, values)))


def with_room_freed(limits: Limits, statistics: Statistics, rules: Rules) -> Limits:
    """The limits, raised by what the fields take that are now ignored.

    Those keep what they have learned, so that ignoring one by mistake loses nothing.
    """
    numbers = np.flatnonzero(statistics.state.entries["role"] == FEATURE).tolist()
    groups = [*(statistics.keys[slot] for slot in numbers), *statistics.tokens]
    ignored = [key for key in groups if key[1:] and not rules.treatment_by_name(key[1:]).wanted]
    slots = len(ignored) + sum(statistics.tokens[key] for key in ignored)
    gaussians = sum(key[0] == Kind.GAUSSIAN for key in ignored)
    rest = len(statistics.keys) - slots, statistics.gaussians - gaussians, len(statistics.classes)
    return replace(
        limits,
        features=limits.features + len(ignored),
        words=limits.words + sum(statistics.tokens[key] for key in ignored if key[0] == Kind.TEXT),
        model_bytes=limits.model_bytes + statistics.nbytes - statistics.bytes_for(*rest),
    )


def _fits(key: str, rules: Rules) -> bool:
    treatment = rules.treatment_by_name(field_of(key))
    return bool(key) and treatment.wanted and key[0] in _KEYS[treatment.kind]


def _kind(treatment: Treatment) -> str:
    if treatment.edges:
        return f"bins {[float(edge) for edge in treatment.edges]}"
    return "undeclared" if treatment.kind == "auto" else treatment.kind
