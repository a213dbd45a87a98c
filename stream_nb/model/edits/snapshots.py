"""Editing one model: its statistics, and what it keeps beside them."""

import numpy as np
from msgspec.msgpack import encode
from msgspec.structs import replace

from stream_nb.model import outliers
from stream_nb.model.edits.edit import SHARED, Edit
from stream_nb.model.edits.effects import ModelEffects
from stream_nb.model.edits.pools import PoolEdit
from stream_nb.model.keys import SEPARATOR
from stream_nb.model.snapshot import Snapshot, unpack
from stream_nb.model.statistics import PRIOR_KEY
from stream_nb.model.tenants.conversion import as_snapshot, pool_of

_EMPTY = Snapshot(0, 0, 0, [], [PRIOR_KEY], bytes(8), b"", b"", b"")


def edited_snapshot(
    snapshot: Snapshot, half_life: float | None, effects: ModelEffects, tenant: str = SHARED
) -> Snapshot:
    """A whole snapshot, of a model or of a shard's part of one, after an edit."""
    if not snapshot.learned:
        return snapshot
    edit = effects.edit
    effects.note(pool := PoolEdit(pool_of(tenant, snapshot, 1 / (half_life or np.inf)), edit))
    if not edit.reaches(tenant):
        return snapshot
    if not (result := pool.result()).tenants:
        return replace(_EMPTY, width=snapshot.width)
    after, local = as_snapshot(result)[0], {}
    keys = set(after.keys)
    if "ranges" in snapshot.local:
        local["ranges"] = encode(_ranges(outliers.parse(snapshot.local["ranges"]), edit, keys))
    if "head" in snapshot.local:
        from stream_nb.model.edits import adaptive  # Most models never load those kernels.

        kept = np.array([key in keys for key in snapshot.keys], np.bool_)
        weights = unpack(snapshot.weights, "<f8", len(kept), len(snapshot.classes))
        prior = weights[snapshot.keys.index(PRIOR_KEY)]
        local |= adaptive.edited(snapshot, edit, kept, prior, after.learned)
    return replace(after, width=snapshot.width, local=local)


def _ranges(stored: outliers.StoredRanges, edit: Edit, keys: set[str]) -> outliers.StoredRanges:
    """A number keeps its range, and a merged class has the lessons of both."""
    rows = unpack(stored.rows, outliers.RANGE, len(stored.names))
    ranges = outliers.Ranges()
    for name, row in zip(stored.names, rows, strict=True):
        if name in keys:
            places = ranges.find([name])
            ranges.rows[places] = row
        elif name[0] == SEPARATOR and (class_ := edit.class_of(name[1:])) is not None:
            places = ranges.find([SEPARATOR + class_])
            ranges.rows["values"][places] += row["values"]
    for key, name, suspicion in stored.suspicions:
        if key in keys and (class_ := edit.class_of(name)) is not None:
            ranges.suspicions[key, class_] = suspicion
    return ranges.dump()
