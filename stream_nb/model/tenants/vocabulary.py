"""Numbers for the names of tenants, keys and classes, since kernels can't compare strings."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from stream_nb.model.arrays import Classes, Structured
from stream_nb.model.keys import group_of
from stream_nb.model.state import TOKEN
from stream_nb.model.statistics import PRIOR_KEY, ROLES, grown

UNNAMED = -1
NO_KEY, PRIOR = 0, 1
"""The numbers of the keys that every model has."""

NAME = np.dtype(
    [
        ("group", "i4"),  # a token's
        ("rank", "i4"),  # a class's place among all by name
        ("role", "u1"),  # a key's
        ("used", "?"),  # whether any tenant has been given room for it
    ]
)


def used_names(names: Sequence[str], codes: Classes) -> tuple[list[str], Classes]:
    """Only the names that some codes stand for, and the codes as places among those.

    >>> used_names(["a", "b", "c"], np.int32([2, UNNAMED, 2]))
    (['c'], array([ 0, -1,  0], dtype=int32))
    """
    used = np.zeros(len(names) + 1, np.bool_)
    used[codes] = True
    kept = np.flatnonzero(used[:-1])
    places = np.empty(len(used), np.int32)
    places[kept], places[UNNAMED] = np.arange(len(kept)), UNNAMED
    return [names[code] for code in kept.tolist()], places.take(codes)


class Names:
    """Each name's number is its place in `texts` and `rows`.

    >>> names = Names()
    >>> names.add(["acme", "zenith", "acme"]).tolist(), names.find(["zenith", "other"]).tolist()
    ([0, 1, 0], [1, -1])
    """

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.numbers: dict[str, int] = {}
        self.rows: Structured = np.zeros(0, NAME)
        self._free: list[int] = []
        self._new: list[int] = []

    def find(self, names: Sequence[str]) -> Classes:
        """Each name's number, or UNNAMED."""
        return np.fromiter(map(self.numbers.get, names, repeat(UNNAMED)), np.int32, len(names))

    def add(self, names: Sequence[str]) -> Classes:
        """Each name's number, given to it if need be."""
        numbers = self.find(names)
        if len(unnamed := np.flatnonzero(numbers == UNNAMED)):
            new = [names[at] for at in unnamed.tolist()]
            self._number(list(dict.fromkeys(new)))
            numbers[unnamed] = self.find(new)
        return numbers

    def name(self, numbers: Classes) -> list[str]:
        """The name of each number."""
        return list(map(self.texts.__getitem__, numbers.tolist()))

    def sweep(self) -> None:
        """Forget the new names that came to no use, so that only what is learned takes room."""
        new, self._new = np.array(self._new, np.int64), []
        for number in new[~self.rows["used"][new]].tolist():
            del self.numbers[self.texts[number]]
            self._free.append(number)

    def _number(self, names: list[str]) -> None:
        for name in names:
            if not self._free:
                self._free.append(len(self.texts))
                self.texts.append("")
            self.numbers[name] = number = self._free.pop()
            self.texts[number] = name
            self._new.append(number)
        self.rows = grown(self.rows, len(self.texts))


class KeyNames(Names):
    """A token's group is numbered with it."""

    def __init__(self) -> None:
        super().__init__()
        super()._number(["", PRIOR_KEY])
        self.rows["used"][:] = True

    def _number(self, names: list[str]) -> None:
        groups = list(map(group_of, names))
        super()._number([key for key in dict.fromkeys(groups + names) if key not in self.numbers])
        numbers, of_groups = self.find(names), self.find(groups)
        self.rows["role"][numbers], self.rows["group"][numbers] = TOKEN, of_groups
        self.rows["role"][of_groups] = [ROLES[group[0]] for group in groups]
        self.rows["group"][of_groups] = of_groups


class ClassNames(Names):
    """They are also ranked by name, which settles ties between them."""

    def _number(self, names: list[str]) -> None:
        super()._number(names)
        self.rows["rank"][self.find(sorted(self.numbers))] = np.arange(len(self.numbers))


class Vocabulary:
    """The names that the pools of one process share, so that they merge by number."""

    def __init__(self) -> None:
        self.tenants, self.keys, self.classes = Names(), KeyNames(), ClassNames()

    def sweep(self) -> None:
        """Forget the keys and classes that no tenant has learned."""
        self.keys.sweep()
        self.classes.sweep()
