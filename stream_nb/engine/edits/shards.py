"""Editing an engine's shards in memory. A checkpoint of each then stores the edit."""

from collections.abc import Callable
from functools import partial

from stream_nb.engine.edits.tenants import edited_tenants
from stream_nb.engine.edits.waiting import WaitingEdit
from stream_nb.engine.edits.windows import edit_windows
from stream_nb.engine.join.arrivals import Arrivals
from stream_nb.engine.shards.shard import Part
from stream_nb.engine.shards.shards import Shards
from stream_nb.evaluation.edits import edited_scores
from stream_nb.evaluation.tenant_scores import ANOTHER, OTHER
from stream_nb.model.edits import Edit
from stream_nb.model.edits.edit import SHARED
from stream_nb.model.edits.effects import Effects, ModelEffects
from stream_nb.model.edits.snapshots import edited_snapshot
from stream_nb.model.kinds import new_learner

PAGE_BYTES = 16 << 20
"""Tenants are edited so many bytes at a time."""
Pulse = Callable[[], None]


def edit_shards(engine: Shards, edit: Edit, pulse: Pulse = lambda: None) -> Effects:
    """Edit every model, also those that the settings no longer name, and all that waits.

    If the effects' `check` fails, the engine must not be used or stored.
    """
    effects, events, shards = Effects(edit), engine.settings.events, engine.shards.values()
    for shard in shards:
        for name, part in shard.parts.items():
            shard.parts[name] = _edited_part(part, effects.of(name), pulse)
    # Only now is it known which classes are one tenant's alone.
    for shard in shards:
        for name, part in shard.parts.items():
            _edit_scores(part, effects.of(name))
        edit_windows(shard.windows, events, effects)
        waiting = WaitingEdit(effects, ignored=_leaves_fingerprints(engine, edit))
        shard.join.rewrite(partial(_edited_entries, waiting, pulse))
    for view in engine.views.values():
        view.note_loss()
    for tenants in engine.tenants.values():
        tenants.note_loss()
    return effects


def _edited_part(part: Part, effects: ModelEffects, pulse: Pulse) -> Part:
    """Its scoreboard is yet to be edited."""
    settings, edit = part.learner.settings, effects.edit
    after, half_life = Part(new_learner(settings), part.tenants.pool.vocabulary), settings.half_life
    after.overwrite(edited_snapshot(part.learner.snapshot(), half_life, effects), half_life)
    after.budgets = edit.rekey(part.budgets) if edit.reaches(SHARED) else part.budgets
    after.scoreboard = part.scoreboard
    part.tenants.paginate(PAGE_BYTES)
    while part.tenants.pages and (page := part.tenants.dump(whole=True)):
        after.tenants.overwrite(edited_tenants(page, half_life, effects), half_life)
        pulse()
    pulse()
    return after


def _edit_scores(part: Part, effects: ModelEffects) -> None:
    """The scoreboard doesn't tell tenants apart, so a class that others have too stays there."""
    edit, board = effects.edit, part.scoreboard
    stays = effects.other_classes | ({OTHER, ANOTHER} if effects.other_classes else set())
    scores = board.scores()
    others = [name in stays or name not in edit.classes for name in scores.classes]
    effects.scores += scores.scored - int(scores.confusion[others][:, others].sum())
    dump = board.dump(whole=True)
    board.apply(edited_scores(dump, lambda name: name if name in stays else edit.class_of(name)))


def _leaves_fingerprints(engine: Shards, edit: Edit) -> bool:
    """Whether a producer's retry will be read without the dropped field, unlike its first try."""
    rules = engine.views[engine.settings.champion].reader.rules
    if not edit.field or edit.field in rules.events.derived:
        return False
    return not rules.treatment_by_name(edit.field).leads_to_wanted


def _edited_entries(waiting: WaitingEdit, pulse: Pulse, entries: Arrivals) -> Arrivals:
    pulse()
    return waiting.edited(entries)
