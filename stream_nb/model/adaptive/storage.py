"""What the shards share as plain data, and how older snapshots become today's."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.lib.recfunctions import require_fields
from numpy.typing import NDArray

from stream_nb.errors import DamagedError
from stream_nb.model.adaptive.blend import BLEND, PLAIN, TRACKER, trusting
from stream_nb.model.adaptive.comoments import Comoments, Sums
from stream_nb.model.adaptive.conjunctions import MOST_ROWS, ROW, absorb
from stream_nb.model.adaptive.gaussians import Gaussians
from stream_nb.model.adaptive.layout import MOST_FIELDS, Layout
from stream_nb.model.adaptive.shared import Revision, Shared
from stream_nb.model.adaptive.tracker import tables
from stream_nb.model.arrays import Structured
from stream_nb.model.snapshot import LARGEST, LATEST, unpack


class StoredRevision(msgspec.Struct):
    learned: int
    layout: Layout
    gaussians: list[bytes]


class StoredShared(msgspec.Struct):
    """`classes` and `numbers` name the `sums`. A commit may leave out an unchanged revision."""

    blend: bytes
    rows: bytes = b""
    classes: list[str] = []
    numbers: list[str] = []
    sums: tuple[bytes, bytes, bytes] | None = None
    revision: StoredRevision | None = None


class Checked(NamedTuple):
    """A StoredShared that the kernels can safely run on."""

    blend: Structured
    rows: Structured
    comoments: Comoments | None
    revision: Revision | None


def size_in_bytes(slots: int, numbers: int, classes: int) -> int:
    """How much memory the experts need that grows with statistics of this shape."""
    together = classes * min(numbers, MOST_FIELDS) ** 2 * (8 + 4)
    return tables.size_in_bytes(slots, numbers, classes) + together


def pack(shared: Shared, comoments: Comoments, *, whole: bool) -> bytes:
    """All of it, or what changed since the last changes were packed."""
    rows, revision = shared.table.rows, shared.revision if whole or shared.unstored else None
    if whole:
        rows = rows[rows["version"] > 0]
    else:
        rows, shared.unstored = shared.take_written(), False
    return encode(shared.blend, rows, comoments, revision)


def encode(
    blend: Structured, rows: Structured, comoments: Comoments, revision: Revision | None
) -> bytes:
    """The stored form, which `check` reads."""
    stored = None
    if revision:
        learned, layout, gaussians = revision
        stored = StoredRevision(learned, layout, [a.astype("<f4").tobytes() for a in gaussians])
    weights, means, products = (sums.astype("<f8").tobytes() for sums in comoments.sums)
    sums = comoments.classes, comoments.numbers, (weights, means, products)
    return msgspec.msgpack.encode(StoredShared(blend.tobytes(), rows.tobytes(), *sums, stored))


def check(data: bytes) -> Checked:
    """What `pack` was given, unless it is damaged."""
    try:
        stored = msgspec.msgpack.decode(data, type=StoredShared)
    except ValueError as error:
        raise DamagedError(f"its adaptive tables are malformed: {error}") from None
    blend, rows = unpack(stored.blend, BLEND, 1), unpack(stored.rows, ROW, -1).copy()
    _require(_within(blend["weights"], -9, 9), _within(blend["pull"], -1e12, 1e12))
    _require(_within(blend["curvature"], -1e12, 1e12), (np.diag(blend["curvature"][0]) >= 0).all())
    _require(_within(rows["weights"], -1e9, 1e9), _within(rows["shares"], 0, 1.001))
    _require(*(_within(rows[name], 0, LATEST) for name in ("uses", "squares", "version")))
    _require(len(rows) <= MOST_ROWS, _within(blend["version"], 0, LATEST))
    comoments = _comoments(stored, stored.sums) if stored.sums else None
    return Checked(blend, rows, comoments, _revision(stored.revision) if stored.revision else None)


def store(shared: Shared, stored: Checked) -> None:
    """Take what is later in checked data."""
    if stored.revision:
        shared.take_revision(stored.revision)
    if stored.blend["version"][0] >= shared.blend["version"][0]:
        shared.blend[:] = stored.blend
    shared.comoments = stored.comoments or shared.comoments
    absorb(shared.table, stored.rows)
    shared.table.written[:] = False
    if shared.news is not None:
        waiting = sum(map(len, shared.news))
        shared.news = (
            [*shared.news, stored.rows] if waiting < MOST_ROWS > len(shared.news) else None
        )


def upgraded(local: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Today's form of what any model kept beside its statistics.

    A plain model has no tracker. In format 1 the tracker answered while its lead over the plain
    model was clear, and so the blend starts by following whichever of the two did.
    """
    if "shared" in local:
        return local
    if "head" not in local:
        return {"shared": msgspec.msgpack.encode(StoredShared(trusting(PLAIN, 1.5).tobytes()))}
    head = unpack(local["head"], _HEAD_1, 1)
    classes = unpack(local.get("classes", b""), _CLASS_1, -1)
    _require(_within(head["sharpness"], -10, 10))
    if head["lead"][0] >= 2 and head["returns"][0] >= 10:
        blend = trusting(TRACKER, 1.1)
    else:
        blend = trusting(PLAIN, min(1.5 * math.exp(head["sharpness"][0]), 9))
    return {
        **local,
        "head": require_fields(head, tables.HEAD).tobytes(),
        "classes": require_fields(classes, tables.CLASS).tobytes(),
        "tokens": local.get("marks", b""),
        "histograms": local.get("rulers", b""),
        "shared": msgspec.msgpack.encode(StoredShared(blend.tobytes())),
    }


_HEAD_1 = np.dtype([*tables.HEAD.descr, ("lead", "<f8"), ("sharpness", "<f4"), ("squares", "<f4")])
_CLASS_1 = np.dtype([*tables.CLASS.descr[:3], ("wildness", "<f8"), *tables.CLASS.descr[3:]])


def _comoments(stored: StoredShared, data: tuple[bytes, bytes, bytes]) -> Comoments:
    shape = len(stored.classes), len(stored.numbers)
    shapes = shape, shape, (*shape, shape[1])
    sums = Sums._make(
        unpack(d, "<f8", *s).astype(np.float64) for d, s in zip(data, shapes, strict=True)
    )
    _require(_within(sums.weights, 0, LATEST), _within(sums.means, -1e101, 1e101))
    _require(_within(sums.products, -LARGEST, LARGEST))
    return Comoments(stored.classes, stored.numbers, sums)


def _revision(stored: StoredRevision) -> Revision:
    layout = stored.layout
    numbers, fields = len(layout.numbers), layout.numbers + layout.categories
    _require(len(layout.centres) == len(layout.scales) == numbers <= MOST_FIELDS)
    _require(len(set(fields)) == len(fields) <= 2 * MOST_FIELDS, 0 <= layout.salt < 2**32)
    _require([key[:1] for key in fields] == ["g"] * numbers + ["c"] * len(layout.categories))
    _require(_within(np.array(layout.centres), -1e102, 1e102), 0 <= stored.learned < LATEST)
    _require(_within(np.array(layout.scales), 0, 1e102))
    _require(_within(np.array([*layout.founders.values()]), 0.1, 1e3))
    empty = Gaussians.empty(numbers, len(layout.classes))
    _require(len(stored.gaussians) == len(empty))
    for array, data in zip(empty, stored.gaussians, strict=True):
        array[:] = unpack(data, "<f4", *array.shape)
        _require(_within(array, -1e9, 1e9))
    return Revision(stored.learned, layout, empty)


def _within(numbers: NDArray[Any], least: float, most: float) -> bool:
    return not numbers.size or least <= float(numbers.min()) <= float(numbers.max()) <= most


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise DamagedError("one of its adaptive tables holds an impossible number")
