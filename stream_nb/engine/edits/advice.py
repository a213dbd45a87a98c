"""The settings to change after an edit, lest the next events undo it."""

import json
from collections.abc import Iterator

from stream_nb.display import listed
from stream_nb.engine.edits.windows import is_dropped
from stream_nb.features.rules import Rules
from stream_nb.model.edits import Edit
from stream_nb.settings.engine import EngineSettings
from stream_nb.values import class_name


def advice(edit: Edit, settings: EngineSettings) -> Iterator[str]:
    """Nothing, if the settings agree with the edit already."""
    if edit.drops_tenant:
        yield f"Workers will learn {edit.tenant!r} anew from any of its events that they read later"
    elif edit.tenant:
        setting = "events.ignore" if edit.field else "events.relabel"
        yield (
            f"Workers will learn {_named(edit)} anew if {edit.tenant!r} sends it "
            f"again. Change its producer, since {setting} holds for all tenants"
        )
    elif edit.field:
        yield from _about_field(edit, edit.field, settings)
    else:
        yield from _about_classes(edit, settings)


def _about_field(edit: Edit, field: str, settings: EngineSettings) -> Iterator[str]:
    events = settings.events
    rules = (Rules(events, model, settings.limits) for model in settings.models.values())
    if field in events.derived:
        yield f"Workers will learn {field!r} anew. To prevent that, take it out of [derived]"
    elif any(each.treatment_by_name(field).leads_to_wanted for each in rules):
        remedy = f"set events.ignore = {_toml([*events.ignore, field])}"
        yield f"Workers will learn {field!r} anew. To prevent that, {remedy}"
    for name, feature in events.derived.items():
        if is_dropped(feature.field, events, edit) or is_dropped(feature.by, events, edit):
            yield (
                f"Windows will hold {field!r} anew for derived.{name}. To prevent that, take that "
                f"out of [derived]. To forget what it taught, run: model drop --field {name}"
            )


def _about_classes(edit: Edit, settings: EngineSettings) -> Iterator[str]:
    # A label is renamed only once, so those that became an old class need the new name too.
    before = {a: class_name(b) or "" for a, b in settings.events.renamed_classes.items()}
    coming = {name: name for name in sorted(edit.classes) if settings.events.is_label(name)}
    after = {a: edit.class_of(b) or "" for a, b in (coming | before).items()}
    if after != before:
        pairs = ", ".join(f"{_toml(a)} = {_toml(b)}" for a, b in after.items() if a != b)
        yield (
            f"Workers will learn {_named(edit)} anew if that label comes again. To prevent that, "
            f"set events.relabel = {{ {pairs} }}"
        )
    named = {"labels.default": [settings.labels.default], "labels.value": [settings.labels.value]}
    for name, model in settings.models.items():
        named[f"the thresholds of the model {name!r}"] = [*model.thresholds]
        named[f"the flag_rate of the model {name!r}"] = [*model.flag_rate]
    for setting, labels in named.items():
        for old in sorted(edit.classes.intersection(map(class_name, labels))):
            yield f"Change {setting}, where {old!r} is still named"


def _named(edit: Edit) -> str:
    return repr(edit.field) if edit.field else listed(map(repr, sorted(edit.classes)), 3)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
