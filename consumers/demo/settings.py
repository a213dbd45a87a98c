"""The demo's settings, and those of them that its user may change."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from stream_nb.errors import UserError
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.loading import load_settings
from stream_nb.settings.service import Settings

OPEN = re.compile(r"(model|http|worker|export)\.|challengers$|events\.(ignore|include)$")
"""The demo has its own broker, topics and events, which other settings would not fit."""


def demo_settings(http: HttpSettings, flags: Mapping[str, str] = {}) -> Settings:
    """A plain champion and an adaptive challenger, unless the flags say otherwise.

    >>> demo_settings(HttpSettings(), {"model.half_life": "500"}).model.half_life
    500.0
    """
    name = "plain" if flags.get("model.kind", "plain") == "plain" else "champion"
    usual = {"model.name": name, "challengers": '[{"name": "adaptive", "kind": "adaptive"}]'}
    given = load_settings(Path(os.devnull), usual | dict(flags))
    if fixed := [key for key in flags if not OPEN.match(key)]:
        raise UserError(
            f"the demo has its own {fixed[0]}; it takes the settings of model, challengers, "
            "http, worker and export, and events.ignore and events.include"
        )
    # Variables that are meant for a real worker must not reach the demo.
    tables: dict[str, dict[str, object]] = {}
    for key in {"model.name", *flags} - {"challengers"}:
        table, setting = key.split(".")[:2]
        tables.setdefault(table, {})[setting] = getattr(getattr(given, table), setting)
    tables["http"] = vars(http) | tables.get("http", {})
    return Settings.model_validate({**tables, "challengers": given.challengers})
