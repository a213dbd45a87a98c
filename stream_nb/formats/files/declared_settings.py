"""Add what files declare about their columns to the settings, where those leave it open."""

from collections.abc import Iterable
from dataclasses import replace

from stream_nb.display import listed
from stream_nb.formats.files.chunk import SHOWN
from stream_nb.formats.files.context import loosely
from stream_nb.formats.files.reader import Reader
from stream_nb.settings.engine import EngineSettings
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import ModelSettings


def declared_settings(reader: Reader, settings: EngineSettings) -> EngineSettings:
    """The settings with the first rows' categories and without their index. Notes say so.

    >>> import polars as pl
    >>> reader = Reader(pl.DataFrame({"": [1, 0], "zip": ["01067", "80331"]}))
    >>> settings = declared_settings(reader, EngineSettings())
    >>> settings.events.ignore, settings.models["default"].categorical
    (['column_1'], ['zip'])
    """
    reader.peek()
    events, champion = settings.events, settings.models[settings.champion]
    index = [
        n for n in dict.fromkeys(reader.fields.declared.index) if _is_open(n, events, champion)
    ]
    if index and not (events.include or events.features):
        events = replace(events, ignore=[*events.ignore, *index])
        reader.remarks.note(
            f"left out, as a saved index or row names: {listed(map(repr, index), SHOWN)}; "
            "to use it as a feature, save it as an ordinary column with a name"
        )
    models = {name: _with_categories(reader, events, m) for name, m in settings.models.items()}
    return replace(settings, events=events, models=models)


def _with_categories(reader: Reader, events: EventSettings, model: ModelSettings) -> ModelSettings:
    numeric = [loosely(name) for name in (reader.options.numeric or "").split(",")]
    prefix = f"{events.features}." if events.features else ""
    found = {
        name.removeprefix(prefix): code
        for name, code in reader.fields.declared.categorical.items()
        if name.startswith(prefix)
        and loosely(name) not in numeric
        and _is_open(name.removeprefix(prefix), events, model)
    }
    if not found or model.default_kind != "auto":
        return model
    code = next(filter(None, found.values()), None)
    by_type = ["the file's own types"] * (None in found.values())
    reasons = " and ".join(by_type + [f"codes such as {code!r}"] * bool(code))
    reader.remarks.note(
        f"read as categories, because of {reasons}: {listed(map(repr, found), SHOWN)}; "
        "a worker needs model.categorical for that; name any that are measurements in --numeric"
    )
    return replace(model, categorical=[*model.categorical, *found])


def _is_open(name: str, events: EventSettings, model: ModelSettings) -> bool:
    """Whether a column is a feature, and the settings do not say of which kind."""
    kinds = [*model.categorical, *model.text, *model.counts, *model.bins, *events.ranges]
    settled = [events.id, events.label, events.time or "", model.per, *events.ignore, *kinds]
    return not _is_under(name, settled) and _is_under(name, events.include or [name])


def _is_under(name: str, paths: Iterable[str]) -> bool:
    return any(name == path or name.startswith(f"{path}.") for path in paths)
