"""Dropping a tenant's events, or a field's values, from the windows."""

from stream_nb.engine.join.hashes import hash_ids
from stream_nb.engine.windows.windows import Windows
from stream_nb.model.edits import Edit
from stream_nb.model.edits.effects import Effects
from stream_nb.settings.events import EventSettings


def edit_windows(windows: Windows, events: EventSettings, effects: Effects) -> None:
    """Windows by a dropped field lose their events, and those that sum it lose its values."""
    edit = effects.edit
    if edit.classes:
        return
    tenant = int(hash_ids([edit.tenant])[0]) if edit.tenant else None
    for by, history in windows.histories.items():
        if edit.drops_tenant or is_dropped(by, events, edit):
            effects.windows += history.drop_entries(tenant)
        elif fields := [name for name in history.needs.fields if is_dropped(name, events, edit)]:
            effects.windows += history.drop_values(fields, tenant)
    windows.blocks.purge()


def is_dropped(name: str | None, events: EventSettings, edit: Edit) -> bool:
    """Whether `[derived]` names a dropped field, as a feature or by its whole path."""
    return bool(
        name and (edit.covers(name) or edit.covers(name.removeprefix(f"{events.features}.")))
    )
