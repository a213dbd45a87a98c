"""Whether stored statistics mean the same under the present settings."""

from msgspec.msgpack import encode as pack

from stream_nb.errors import MisfitError
from stream_nb.features.rules import Rules, Treatment
from stream_nb.model.keys import field_of
from stream_nb.model.statistics import PRIOR_KEY
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings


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


def _kind(treatment: Treatment) -> str:
    if treatment.edges:
        return f"bins {[float(edge) for edge in treatment.edges]}"
    return "undeclared" if treatment.kind == "auto" else treatment.kind
