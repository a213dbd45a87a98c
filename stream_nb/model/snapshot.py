"""Statistics as plain data: all of them for a checkpoint, or some slots for a commit."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Codes, Floats, Indexes
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.state import FEATURE, PRIOR_SLOT, TOKEN
from stream_nb.model.statistics import PRIOR_KEY, ROLES, Statistics

LARGEST = 1e250
LATEST = 2**60


class Snapshot(msgspec.Struct, frozen=True):
    """The values, not the increments, of some slots. Arrays are little-endian.

    `weights` has a row for each key; `means` and `variances` have one for each Gaussian key.
    `local` holds what a model keeps beside its statistics.
    """

    learned: int
    clock: int
    width: int
    classes: list[str]
    keys: list[str]
    stamps: bytes
    weights: bytes
    means: bytes
    variances: bytes
    local: dict[str, bytes] = {}


def take(statistics: Statistics, slots: Indexes | None = None) -> Snapshot:
    """A snapshot of the given slots, or of all."""
    if slots is None:
        slots, keys = np.arange(PRIOR_SLOT, len(statistics.keys)), statistics.keys[PRIOR_SLOT:]
    else:
        keys = list(map(statistics.keys.__getitem__, slots.tolist()))
    state, columns = statistics.state, len(statistics.classes)
    entries = state.entries.take(slots)
    moments = state.moments[entries["link"][entries["role"] == FEATURE], :columns]
    return Snapshot(
        statistics.learned,
        statistics.clock,
        statistics.width,
        statistics.classes,
        keys,
        entries["stamp"].astype("<i8").tobytes(),
        state.weight.take(slots, axis=0)[:, :columns].astype("<f8", copy=False).tobytes(),
        moments["mean"].astype("<f8").tobytes(),
        moments["variance"].astype("<f8").tobytes(),
    )


def apply(statistics: Statistics, snapshot: Snapshot) -> Codes:
    """Overwrite the slots that a snapshot holds, and return them. A damaged one changes nothing."""
    _check_names(statistics, snapshot)
    size, columns = len(snapshot.keys), len(snapshot.classes)
    gaussians = sum(key[0] == Kind.GAUSSIAN for key in snapshot.keys)
    stamps = unpack(snapshot.stamps, "<i8", size)
    weights = _numbers(snapshot.weights, 0, size, columns)
    means = _numbers(snapshot.means, -1e101, gaussians, columns)
    variances = _numbers(snapshot.variances, 0, gaussians, columns)
    counters = snapshot.learned, snapshot.clock, snapshot.width
    in_time = ((stamps >= 0) & (stamps <= snapshot.clock)).all()
    if not (all(0 <= counter < LATEST for counter in counters) and in_time):
        raise DamagedError("its counters are out of range")

    statistics.add_classes(snapshot.classes)
    slots = statistics.add_keys(snapshot.keys)
    head, entries, weight, moments = statistics.state
    head["learned"], head["clock"], head["width"] = counters
    before = entries.take(slots)
    np.add.at(entries["size"], before["link"][(before["role"] == TOKEN) & ~before["known"]], 1)
    entries["stamp"][slots], entries["known"][slots], entries["pending"][slots] = stamps, True, 2
    weight[slots, :columns] = weights
    links = before["link"][before["role"] == FEATURE]
    moments["mean"][links, :columns], moments["variance"][links, :columns] = means, variances
    return slots


def unpack(data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """A read-only array over stored bytes, which must be just enough for the shape."""
    try:
        return np.frombuffer(data, dtype).reshape(shape)
    except ValueError:
        raise DamagedError("one of its tables has the wrong size") from None


def _numbers(data: bytes, least: float, *shape: int) -> Floats:
    numbers = unpack(data, "<f8", *shape).astype(np.float64, copy=False)
    if numbers.size and not (numbers.min() >= least and numbers.max() <= LARGEST):
        raise DamagedError("one of its tables holds an impossible number")
    return numbers


def _check_names(statistics: Statistics, snapshot: Snapshot) -> None:
    classes, keys = snapshot.classes, snapshot.keys
    if classes[: len(statistics.classes)] != statistics.classes or len(set(classes)) < len(classes):
        raise DamagedError("its classes do not follow from those before")
    if not are_keys(keys):
        raise DamagedError("its feature names are malformed")


def are_keys(keys: list[str]) -> bool:
    """Whether these are distinct keys that a model could have."""
    malformed = any(
        key[:1] not in ROLES or (key[0] == Kind.GAUSSIAN and SEPARATOR in key)
        for key in keys
        if key != PRIOR_KEY
    )
    return not malformed and len(set(keys)) == len(keys)
