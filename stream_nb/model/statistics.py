"""Statistics: the kernels' arrays, and the names of their rows and columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_nb.model import welford
from stream_nb.model.arrays import Codes, Flags, Floats, Indexes, Structured
from stream_nb.model.compiled import inline
from stream_nb.model.key_index import JoinedKeys, KeyIndex
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.state import (
    CATEGORY_GROUP,
    COUNT_GROUP,
    ENTRY,
    FEATURE,
    HEAD,
    MOMENT,
    PRIOR_SLOT,
    TEXT_GROUP,
    TOKEN,
    UNKNOWN_SLOT,
    State,
)
from stream_nb.settings.model import ModelSettings

PRIOR_KEY = "prior"
ROLES: dict[str, int] = {
    Kind.GAUSSIAN: FEATURE,
    Kind.CATEGORICAL: CATEGORY_GROUP,
    Kind.TEXT: TEXT_GROUP,
    Kind.COUNTS: COUNT_GROUP,
}
KEY_BYTES = 160
"""About what Python needs to hold and look up one key."""

_SLOT_BYTES, _MOMENT_BYTES = KEY_BYTES + ENTRY.itemsize, MOMENT.itemsize


@inline
def bytes_for(slots: int, gaussians: int, classes: int) -> int:
    """About how much memory statistics of this shape need."""
    return slots * (_SLOT_BYTES + 8 * classes) + gaussians * classes * _MOMENT_BYTES


def empty_head(settings: ModelSettings) -> Structured:
    """The head of statistics that have learned nothing."""
    decay = 1 / settings.half_life if settings.half_life else 0.0
    return np.array([(0, 0, 0, 0, decay, settings.alpha, settings.text_alpha)], HEAD)


class Statistics:
    """All that a plain model has learned. Slots and classes are only ever added."""

    def __init__(self, settings: ModelSettings) -> None:
        self.keys = ["", PRIOR_KEY]
        self.slots = {key: slot for slot, key in enumerate(self.keys)}
        self._index = KeyIndex()
        self.classes: list[str] = []
        self.columns: dict[str, int] = {}
        self.tokens: Counter[str] = Counter()
        """The number of token slots in each group."""
        self.gaussians = 0
        self.extra_bytes: Callable[[int, int, int], int] | None = None
        """The memory that a model keeps beside statistics of a shape, as in `bytes_for`."""
        head = empty_head(settings)
        self.state = State(head, np.zeros(2, ENTRY), np.zeros((2, 1)), np.zeros((0, 1), MOMENT))
        self.state.entries["known"][PRIOR_SLOT] = True

    @property
    def learned(self) -> int:
        """How many events these statistics hold."""
        return int(self.state.head["learned"][0])

    @property
    def clock(self) -> int:
        """The time by which weights fade."""
        return int(self.state.head["clock"][0])

    @property
    def width(self) -> int:
        """The most columns of any sparse matrix that was learned."""
        return int(self.state.head["width"][0])

    @property
    def words(self) -> int:
        """How many tokens there are that are not categories."""
        return sum(size for group, size in self.tokens.items() if group[0] != Kind.CATEGORICAL)

    @property
    def features(self) -> int:
        """How many Gaussian features and groups of tokens there are."""
        return self.gaussians + len(self.tokens)

    @property
    def nbytes(self) -> int:
        """About how much memory the model needs."""
        return self.bytes_for(len(self.keys), self.gaussians, len(self.classes))

    def bytes_for(self, slots: int, gaussians: int, classes: int) -> int:
        """About how much memory the model would need with this shape."""
        extra = self.extra_bytes(slots, gaussians, classes) if self.extra_bytes else 0
        return bytes_for(slots, gaussians, classes) + extra

    def weights(self, slots: Indexes | list[int], columns: slice = slice(None)) -> Floats:
        """Each class's weight in these slots, faded to the present."""
        age = self.clock - self.state.entries["stamp"][slots]
        left = np.maximum(np.exp2(-age * self.state.head["decay"][0]), welford.FAINTEST)
        faded: Floats = self.state.weight[:, : len(self.classes)][slots, columns] * left[:, None]
        return faded

    def find(self, keys: Sequence[str]) -> Codes:
        """The slot of each key."""
        if type(keys) is JoinedKeys:
            return self._index.find(self.keys, keys)
        return np.fromiter(map(self.slots.get, keys, repeat(UNKNOWN_SLOT)), np.uint32, len(keys))

    def add_classes(self, names: Iterable[str]) -> Codes:
        """The column of each class, made if need be."""
        columns = [self.columns.setdefault(name, len(self.columns)) for name in names]
        if len(self.columns) > len(self.classes):
            self.classes = list(self.columns)
            self._fit_classes()
        return np.array(columns, np.uint32)

    def add_keys(self, keys: Sequence[str]) -> Codes:
        """The slot of each key, made if need be. A token's group is made with it."""
        first, roles, links = len(self.keys), [], []

        def add(key: str, role: int, link: int) -> None:
            self.slots[key] = len(self.keys)
            self.keys.append(key)
            roles.append(role)
            links.append(link)

        for key in keys:
            if key in self.slots:
                continue
            group, is_token, _ = key.partition(SEPARATOR)
            if group not in self.slots:
                role = ROLES[group[0]]
                add(group, role, self.gaussians if role == FEATURE else 0)
                self.gaussians += role == FEATURE
            if is_token:
                add(key, TOKEN, self.slots[group])
                self.tokens[group] += 1
        if roles:
            if len(self.keys) > len(self.state.entries) or self.gaussians > len(self.state.moments):
                self._reserve()
            self.state.entries["role"][first : len(self.keys)] = roles
            self.state.entries["link"][first : len(self.keys)] = links
        return self.find(keys)

    def truncate(self, slots: int, classes: int, width: int) -> None:
        """Take back the newest slots and classes, which must not have learned anything."""
        self._index = KeyIndex()
        for key in self.keys[slots:]:
            del self.slots[key]
            group, is_token, _ = key.partition(SEPARATOR)
            self.gaussians -= key[0] == Kind.GAUSSIAN
            self.tokens[group] -= bool(is_token)
        self.tokens = +self.tokens
        self.state.entries[slots:] = 0
        self.state.head["width"] = width
        del self.keys[slots:]
        self.classes = self.classes[:classes]
        self.columns = {name: column for column, name in enumerate(self.classes)}
        self._fit_classes()

    def clear(self, slots: Indexes) -> None:
        """Zero these slots, ready to be merged anew."""
        entries = self.state.entries[slots]
        self.state.weight[slots] = 0
        self.state.moments[entries["link"][entries["role"] == FEATURE]] = 0

    def merge(
        self, other: Statistics, slots: Codes | None = None, wanted: Flags | None = None
    ) -> None:
        """Add statistics that share this clock.

        A caller that merges again and again can pass the `slots` that the other's keys have
        here, and which slots are `wanted`. It then keeps the count of events itself.
        """
        columns = self.add_classes(other.classes)
        slots = self.add_keys(other.keys) if slots is None else slots
        head = self.state.head
        if wanted is None:
            wanted = np.ones(len(self.keys), np.bool_)
            head["learned"] += other.learned
        head["width"] = max(self.width, other.width)
        head["clock"] = max(self.clock, other.clock)
        welford.merge(self.state, other.state, slots, columns, wanted)

    def postpone(self, events: int) -> None:
        """Move the clock and every lesson later by the same amount, so that nothing fades."""
        self.state.head["clock"] += events
        self.state.entries["stamp"][: len(self.keys)] += events

    def settle(self, half_life: float | None) -> None:
        """Fade every weight to the present by this half-life, so that another can take over."""
        slots = slice(len(self.keys))
        weight, stamps = self.state.weight[slots], self.state.entries["stamp"][slots]
        if half_life:
            faded = weight * np.exp2((stamps - self.clock) / half_life)[:, None]
            weight[:] = np.where(weight > 0, faded.clip(welford.FAINTEST), 0)
        stamps[:] = self.clock
        self.state.entries["pending"][slots] = 2

    def _fit_classes(self) -> None:
        self._reserve()
        self.state.head["classes"] = len(self.classes)
        self.state.entries["pending"][: len(self.keys)] = 2

    def _reserve(self) -> None:
        head, entries, weight, moments = self.state
        self.state = State(
            head,
            grown(entries, len(self.keys)),
            grown(weight, len(self.keys), len(self.classes)),
            grown(moments, self.gaussians, len(self.classes)),
        )


def grown(array: NDArray[Any], *least: int) -> NDArray[Any]:
    """The array, or a zero-padded copy with room to spare, at least this long on its first axes."""
    shape = [
        has if has >= needs else max(needs, has + has // 4)
        for has, needs in zip(array.shape, least, strict=False)
    ]
    if tuple(shape) == array.shape[: len(shape)]:
        return array
    larger = np.zeros((*shape, *array.shape[len(shape) :]), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
