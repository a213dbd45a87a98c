"""Settings by their short names, as keyword arguments and flags give them."""

import difflib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import msgspec

from stream_nb.errors import UserError
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings

LISTS = ("include", "ignore", "missing", "categorical", "text", "counts")
EVENT_KEYS = [field.name for field in fields(EventSettings)]
MODEL_KEYS = [field.name for field in fields(ModelSettings)]


def configure(settings: EngineSettings | None = None, /, **choices: Any) -> EngineSettings:
    """Settings with keys of `[events]` and `[model]` replaced. `model` names the model's kind.

    >>> configure(label="class", model="adaptive").models["default"].kind
    'adaptive'
    """
    settings = settings or EngineSettings()
    if "model" in choices:
        choices["kind"] = choices.pop("model")
    events = {key: choices.pop(key) for key in EVENT_KEYS if key in choices}
    champion = changed(settings.models[settings.champion], choices, EVENT_KEYS)
    models = {**settings.models, settings.champion: champion}
    return replace(settings, events=changed(settings.events, events), models=models)


def changed[Table: (EventSettings, ModelSettings)](
    table: Table, changes: Mapping[str, Any], others: list[str] | None = None
) -> Table:
    """A table with some keys replaced and checked. `others` are further names to suggest."""
    values: dict[str, Any] = asdict(table)
    for key, value in changes.items():
        if key not in values:
            nearest = difflib.get_close_matches(key, [*values, *(others or ())], 1, 0)
            raise UserError(f"unknown setting {key}; did you mean {nearest[0]}?")
        values[key] = [value] if key in LISTS and isinstance(value, str | int | float) else value
    try:
        plain = msgspec.to_builtins(values, enc_hook=_as_plain, str_keys=True)
        return msgspec.convert(plain, type(table))
    except msgspec.ValidationError as error:
        raise UserError(str(error).replace("`$.", "`")) from None


def _as_plain(value: Any) -> Any:
    """NumPy's values, pandas' indexes and ranges."""
    return value.tolist() if hasattr(value, "tolist") else list(value)
