"""Editing a model's tenants: their statistics, scores and flag budgets."""

from itertools import compress

import numpy as np

from stream_nb.evaluation.edits import edited_tenant_scores
from stream_nb.evaluation.tenant_scores import ROW
from stream_nb.model.edits.effects import ModelEffects
from stream_nb.model.edits.pools import PoolEdit
from stream_nb.model.edits.snapshots import edited_snapshot
from stream_nb.model.snapshot import unpack
from stream_nb.model.tenants.stored import StoredTenants


def edited_tenants(
    stored: StoredTenants, half_life: float | None, effects: ModelEffects
) -> StoredTenants:
    """Some whole tenants after an edit. One that has nothing left is left out."""
    edit, pooled = effects.edit, None
    if stored.pooled:
        effects.note(pool := PoolEdit(stored.pooled, edit))
        pooled = pool.result()
    separate = {
        name: after
        for name, snapshot in stored.separate.items()
        if (after := edited_snapshot(snapshot, half_life, effects, name)).learned
    }
    budgets = {
        name: edit.rekey(its) if edit.reaches(name) else its
        for name, its in stored.budgets.items()
        if not (edit.drops_tenant and edit.reaches(name))
    }
    scores = unpack(stored.scores, ROW, len(stored.names)).copy()
    reached = np.array([*map(edit.reaches, stored.names)], np.bool_)
    scores[reached] = edited_tenant_scores(scores[reached], edit)
    left = {*separate, *budgets, *(pooled.tenants if pooled else ())}
    stays = np.array([name in left for name in stored.names], np.bool_)
    names = list(compress(stored.names, stays))
    return StoredTenants(names, scores[stays].tobytes(), pooled, separate, budgets)
