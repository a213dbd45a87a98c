"""One tenant of a pool as a model of its own, and back."""

import numpy as np
from msgspec.msgpack import encode
from msgspec.structs import replace

from stream_nb.model.arrays import Structured
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.learner import Learner
from stream_nb.model.outliers import RANGE, StoredRanges
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.state import PRIOR_SLOT
from stream_nb.model.tenants.snapshot import COLUMN, HEADING, PoolSnapshot, Tables, parse


def as_snapshot(stored: PoolSnapshot) -> tuple[Snapshot, float | None]:
    """The whole of a snapshot's one tenant, and the half-life by which it has faded."""
    [heading], columns, keys, stamps, weights, moments, ranges = parse(stored)
    names = [stored.keys[key] for key in keys.tolist()]
    classes = [stored.classes[name] for name in columns["name"].tolist()]
    local = {}
    if columns["lessons"].any():
        lessons = np.zeros(len(classes), RANGE)
        lessons["values"] = columns["lessons"]
        ranged = [key for key in names if key[0] == Kind.GAUSSIAN]
        ranged += [SEPARATOR + name for name in classes]
        suspicions = [each[1:] for each in stored.suspicions]
        rows = ranges.tobytes() + lessons.tobytes()
        local["ranges"] = encode(StoredRanges(ranged, rows, suspicions))
    arrays = (array.tobytes() for array in (stamps, weights, moments[::2], moments[1::2]))
    counters = int(heading["learned"]), int(heading["clock"]), 0
    half_life = 1 / float(heading["decay"]) if heading["decay"] else None
    return Snapshot(*counters, classes, names, *arrays, local), half_life  # type: ignore[call-arg, arg-type]


def as_pooled(tenant: str, learner: Learner) -> PoolSnapshot:
    """A model's statistics, as those of a tenant."""
    statistics, ranges = learner.statistics, learner.screen and learner.screen.ranges
    numbers = [key for key in statistics.keys[PRIOR_SLOT:] if key[0] == Kind.GAUSSIAN]
    ranged = numbers + [SEPARATOR + name for name in statistics.classes]
    places = ranges.find(ranged) if ranges else None
    rows = ranges.rows[places] if ranges else np.zeros(len(ranged), RANGE)
    suspicions = [(tenant, *pair, s) for pair, s in ranges.suspicions.items()] if ranges else []
    pool = pool_of(tenant, Learner.snapshot(learner), statistics.state.head["decay"][0], rows)
    return replace(pool, suspicions=suspicions)


def pool_of(
    tenant: str, plain: Snapshot, decay: float = 0, ranges: Structured | None = None
) -> PoolSnapshot:
    """A whole snapshot, as a tenant's. `ranges` has a row for each number, then for each class."""
    width, numbers = len(plain.classes), sum(key[0] == Kind.GAUSSIAN for key in plain.keys)
    rows = np.zeros(numbers + width, RANGE) if ranges is None else ranges
    columns = np.zeros(width, COLUMN)
    columns["name"], columns["lessons"] = np.arange(width), rows["values"][numbers:]
    columns["changed"] = True
    shape = width, width, len(plain.keys), numbers
    tables = Tables(
        np.array([(plain.learned, plain.clock, decay, *shape)], HEADING),
        columns,
        np.arange(len(plain.keys), dtype=np.int32),
        np.frombuffer(plain.stamps, "<i8"),
        np.frombuffer(plain.weights),
        np.column_stack([np.frombuffer(plain.means), np.frombuffer(plain.variances)]),
        rows[:numbers],
    )
    return PoolSnapshot([tenant], plain.keys, plain.classes, [table.tobytes() for table in tables])
