"""Editing a saved file: its models, the settings that name a class, and what it hands over."""

import dataclasses
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from stream_nb.engine.edits.tenants import edited_tenants
from stream_nb.engine.edits.waiting import WaitingEdit
from stream_nb.engine.edits.windows import edit_windows
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.join.queue import GONE
from stream_nb.engine.stores.cache import Cache
from stream_nb.engine.windows.windows import Windows
from stream_nb.model.edits import Edit
from stream_nb.model.edits.effects import Effects, ModelEffects
from stream_nb.model.edits.snapshots import edited_snapshot
from stream_nb.model.saved import Handover, SavedModel, SavedModels
from stream_nb.settings.events import EventSettings
from stream_nb.values import class_name


def edited_file(saved: SavedModels, edit: Edit) -> tuple[SavedModels, Effects]:
    """The file's contents after an edit, and what it changed."""
    effects, events = Effects(edit), EventSettings.stored(saved.events)
    models = {name: _edited_model(model, effects.of(name)) for name, model in saved.models.items()}
    handover = saved.handover and _edited_handover(saved.handover, events, effects)
    effects.check()
    saved = replace(saved, models=models, handover=handover)
    stale = [old for old, new in events.relabel.items() if class_name(new) in edit.classes]
    if stale and not edit.tenant:
        relabel = {**events.relabel, **dict.fromkeys(stale, edit.new or "")}
        saved = replace(saved, events=saved.events | {"relabel": relabel})
    return saved, effects


def _edited_model(model: SavedModel, effects: ModelEffects) -> SavedModel:
    """A renamed class keeps its threshold. A merged one has that of the class that stays."""
    model.learner()  # Restoring checks every number.
    edit, settings = effects.edit, model.settings
    snapshot = edited_snapshot(model.snapshot, settings.half_life, effects)
    tenants = model.tenants and edited_tenants(model.tenants, settings.half_life, effects)
    if not edit.tenant:  # All tenants have the same settings.
        by_class = Edit(edit.classes) if edit.new in effects.classes else edit
        thresholds, rates = (
            by_class.rekey({class_name(name) or name: value for name, value in table.items()})
            for table in (settings.thresholds, settings.flag_rate)
        )
        settings = dataclasses.replace(settings, thresholds=thresholds, flag_rate=rates)
    labels = {
        name: value
        for name, value in model.labels.items()
        if name in effects.other_classes or edit.class_of(name) == name
    }
    if edit.new and edit.old in model.labels and edit.new not in effects.classes:
        labels = _as_python_value(edit.new) | labels
    return replace(model, settings=settings, snapshot=snapshot, labels=labels, tenants=tenants)


def _edited_handover(handover: Handover, events: EventSettings, effects: Effects) -> Handover:
    parts = map(WaitingEdit(effects).edited, map(Arrivals.decode, handover.waiting))
    waiting = [part.select(part.columns.kinds != GONE).encode() for part in parts]
    (windows := Windows(Cache())).inherit(handover.windows)
    edit_windows(windows, events, effects)
    left = handover.events - effects.removed
    return replace(handover, events=left, waiting=waiting, windows=list(windows.parcels()))


def _as_python_value(name: str) -> dict[str, Any]:
    """A class that Python knew as a number or a bool stays one, if its new name is."""
    with suppress(msgspec.DecodeError):
        value = msgspec.json.decode(name, type=bool | int | float)
        if class_name(value) == name and abs(value) < 2**63:
            return {name: value}
    return {}
