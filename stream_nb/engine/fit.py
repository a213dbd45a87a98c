"""Whether stored statistics mean the same under the present settings."""

import numpy as np
from msgspec.msgpack import encode as pack

from stream_nb.errors import MisfitError
from stream_nb.features.rules import Rules, Treatment
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.keys import COUNT_PREFIX, SEPARATOR, field_of
from stream_nb.model.statistics import PRIOR_KEY
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings

_KEYS = {
    "auto": "gct",
    "gaussian": "gc",
    "categorical": "c",
    "bins": "c",
    "text": "t",
    "counts": "nct",
}
"""The kinds of key that a field can give, by how it is declared."""


def check_fit(
    name: str, stored: ModelSettings, now: ModelSettings, keys: list[str], rules: Rules
) -> None:
    """Raise MisfitError if a model, learned as `stored`, cannot go on as `now`, read by `rules`.

    Smoothing, thresholds, and fields that are new or now ignored may all change.
    """
    if pack(stored) == pack(now):
        return
    for setting in ("kind", "half_life"):
        was, is_now = getattr(stored, setting), getattr(now, setting)
        if was != is_now:
            raise MisfitError(
                f"the model {name!r} was learned with {setting} = {was!r}, "
                f"but the settings say {is_now!r}"
            )
    before = Rules(EventSettings(), stored, rules.limits)
    for field in dict.fromkeys(field_of(key) for key in keys if key != PRIOR_KEY):
        was, is_now = before.treatment_by_name(field), rules.treatment_by_name(field)
        if field and is_now.wanted and _kind(was) != _kind(is_now):
            raise MisfitError(
                f"the model {name!r} learned the field {field!r} as {_kind(was)}, "
                f"but the settings make it {_kind(is_now)}"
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


def _fits(key: str, rules: Rules) -> bool:
    treatment = rules.treatment_by_name(field_of(key))
    return bool(key) and treatment.wanted and key[0] in _KEYS[treatment.kind]


def _kind(treatment: Treatment) -> str:
    if treatment.edges:
        return f"bins {[float(edge) for edge in treatment.edges]}"
    return "undeclared" if treatment.kind == "auto" else treatment.kind
