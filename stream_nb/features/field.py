"""A field of an event, and the cells that each of its values gives.

This is the definition of what a value means. Reading by columns is a shortcut to the same cells.
"""

import math
from bisect import bisect_right
from collections import Counter
from datetime import date, time
from functools import cached_property
from itertools import islice, pairwise
from operator import attrgetter
from typing import Any

from stream_nb.features.rules import Rules
from stream_nb.features.times import TIME_PARTS, hour_and_weekday
from stream_nb.features.words import PROSE_WORDS, is_prose, words
from stream_nb.model.keys import COUNT_PREFIX, Kind, feature_key, token_prefix
from stream_nb.table.paths import ancestors, leaves
from stream_nb.table.rejection import Reason, RejectedError
from stream_nb.values import (
    LARGEST,
    NOT_AVAILABLE,
    as_json_type,
    fold,
    number_name,
    parse_number,
    respell,
    storable,
)

REMEMBERED_STRINGS = 2_000
_TEXT = (str, date, time)
"""The types that JSON carries as strings."""
by_order = attrgetter("order")


class Field:
    """One place in the tree of an event's fields. Reading appends to `keys` and `values`."""

    def __init__(
        self,
        rules: Rules,
        parent: Field | None = None,
        key: object = "",
        beside: tuple[str, ...] = (),
    ) -> None:
        self.rules, self.key, self.beside = rules, key, beside
        """`beside` are the names of its siblings that its own dotted name begins with."""
        self.root: Field = parent.root if parent else self
        self.depth: int = parent.depth + 1 if parent else 0
        self.path: str = f"{parent.path}.{key}" if parent and parent.depth else str(key)
        self.order = "".join(chr(min(len(part), 255)) + part for part in self.path.split("."))
        """Sorts siblings by name, shorter first, which leaves an array's positions in order."""
        self._apart: list[str] = [self.path.removesuffix(str(key)) + name for name in beside]
        self._apart += parent._apart if parent else []
        self.treatment = treatment = rules.treatment(self.path, self._apart)
        self.children: dict[object, Field] = {}
        self._above = ancestors(key)
        self._has_dotted = False
        if parent and self._above:
            parent._has_dotted = True
        self.burden = 0
        """On the root: about how many bytes the tree is remembering."""
        self.root.burden += 1_500 + 6 * len(self.path)
        self._name = name = storable(treatment.name)
        self._category = token_prefix(Kind.CATEGORICAL, name)
        self.word_prefix = token_prefix(Kind.TEXT, name)
        self._strings: dict[str, str] = {}
        self.bin_keys = [self._category + span for span in _bin_names(treatment.edges)]
        self.number_key: str | None = None
        """The key of this field's numbers, if they are cells' values as they stand."""
        if treatment.wanted and treatment.kind in ("auto", "gaussian"):
            self.number_key = feature_key(Kind.GAUSSIAN, name)
        elif treatment.wanted and treatment.kind == "counts":
            self.number_key = COUNT_PREFIX + name
        self.least = 0.0 if treatment.kind == "counts" else -LARGEST
        self.screens = bool(rules.missing_numbers) or treatment[-2:] != (-math.inf, math.inf)
        """Whether some numbers count as missing."""
        self.prose_parts = 0
        """A string with this many parts between spaces, if above 0, is just its words."""
        if treatment.wanted and all(len(text.split()) < 2 for text in rules.missing_texts):
            self.prose_parts = {"auto": PROSE_WORDS, "text": 2}.get(treatment.kind, 0)

    def _child(self, key: object, beside: tuple[str, ...] = ()) -> Field:
        place = (Field, key, beside) if beside else key
        if (child := self.children.get(place)) is None:
            child = self.children[place] = Field(self.rules, self, key, beside)
        return child

    def members(self, keys: Any) -> list[Field]:
        """The fields under these keys, in the order in which they are read.

        A setting for `a` covers a field named `a.b`, unless `a` itself is there beside it.
        """
        limits = self.rules.limits
        if self.depth >= limits.depth:
            message = f"{self.path!r} is nested past limits.depth ({limits.depth})"
            raise RejectedError(message, Reason.TOO_LARGE)
        limit = "words" if self._holds_counts() else "features"
        if len(keys) > (most := getattr(limits, limit)):
            given = [k for k in keys if not _is_absent(keys[k])] if type(keys) is dict else keys
            if self._wants_more_than(most, given):
                message = f"{self.path or 'the event'!r} has {len(given):,} fields"
                raise RejectedError(f"{message}, past limits.{limit} ({most:,})", Reason.TOO_LARGE)
        try:
            fields = sorted(map(self.children.__getitem__, keys), key=by_order)
        except KeyError:
            fields = sorted(map(self._child, keys), key=by_order)
        if self._has_dotted:
            return [self._child(f.key, tuple(filter(keys.__contains__, f._above))) for f in fields]
        return fields

    def _wants_more_than(self, most: int, keys: Any) -> bool:
        paths = (f"{self.path}.{key}" if self.depth else str(key) for key in keys)
        wanted = (path for path in paths if self.rules.treatment(path).leads_to_wanted)
        return next(islice(wanted, most, None), None) is not None

    def _holds_counts(self) -> bool:
        return self.treatment.kind == "counts" or (not self.depth and bool(self.rules.model.counts))

    def read(self, value: Any, keys: list[str], values: list[float]) -> None:
        """Append a value's cells, or raise RejectedError."""
        kind = type(value)
        if kind is str:
            if key := self._strings.get(value):
                keys.append(key)
                values.append(1.0)
            elif self.treatment.wanted:
                self._read_string(value, keys, values)
        elif kind is float or kind is int:
            if self.number_key and self.least <= value <= LARGEST and not self.screens:
                keys.append(self.number_key)
                values.append(value)
            elif self.treatment.wanted:
                self._read_number(value, keys, values)
        elif value is None or not (self.treatment.leads_to_wanted or self is self.root):
            pass
        elif kind is dict:
            fields = self.members(value)
            if self._has_dotted and any(field.beside for field in fields):
                self._refuse_collision(value)
            for field in fields:
                field.read(value[field.key], keys, values)
        elif kind is list:
            self._read_array(value, keys, values)
        elif kind is bool:
            self.read("true" if value else "false", keys, values)
        else:
            self.read(as_json_type(value), keys, values)

    def _refuse_collision(self, value: dict[Any, Any]) -> None:
        for path, count in Counter(leaves(value, self.path, self.depth)).items():
            if count > 1 and self.rules.treatment(path, self._apart).wanted:
                raise RejectedError(f"two fields are named {path[:200]!r}, one of them by nesting")

    def _read_array(self, items: list[Any], keys: list[str], values: list[float]) -> None:
        if not all(item is None or isinstance(item, _TEXT) for item in items):
            for field in self.members(range(len(items))):
                field.read(items[field.key], keys, values)  # type: ignore[call-overload]
        elif self.treatment.wanted:
            tags = sorted(
                fold(item if type(item) is str else as_json_type(item))
                for item in items
                if item is not None
            )
            for tag in tags:
                if self.treatment.kind == "text":
                    self._read_string(tag, keys, values)
                elif tag not in self.rules.missing_texts and not self._read_time(tag, keys, values):
                    keys.append(self._category_key(tag))
                    values.append(1.0)

    def is_missing(self, number: Any) -> Any:
        """Whether the settings count a number, or each of an array of them, as missing."""
        missing = (number < self.treatment.low) | (number > self.treatment.high)
        for marker in self.rules.missing_numbers:
            missing = missing | (number == marker)
        return missing

    def _read_number(self, number: float, keys: list[str], values: list[float]) -> None:
        if number != number or self.is_missing(number):
            return
        name = self.treatment.name
        if abs(number) > LARGEST:
            raise RejectedError(f"the field {name!r} holds a number beyond 1e100")
        if number < self.least:
            raise RejectedError(f"the field {name!r} holds a negative count")
        if self.number_key:
            keys.append(self.number_key)
            values.append(number)
        elif self.bin_keys:
            keys.append(self.bin_keys[bisect_right(self.treatment.edges, number)])
            values.append(1.0)
        elif self.treatment.kind == "text":
            self._read_words(number_name(number), keys, values)
        else:
            keys.append(self._category + number_name(number))
            values.append(1.0)

    def _read_string(self, text: str, keys: list[str], values: list[float]) -> None:
        folded, kind = fold(text), self.treatment.kind
        if folded in self.rules.missing_texts:
            return
        number = parse_number(folded)
        if number is not None and (kind not in ("categorical", "text") or self.is_missing(number)):
            self._read_number(number, keys, values)
        elif kind == "text" or (kind == "auto" and is_prose(folded)):
            self._read_words(respell(folded), keys, values)
        elif kind in ("gaussian", "counts"):
            self._read_among_numbers(folded, keys, values)
        elif not self._read_time(folded, keys, values):
            keys.append(key := self._category_key(folded))
            values.append(1.0)
            if len(self._strings) < REMEMBERED_STRINGS and len(text) < 100:
                self._strings[text] = key
                self.root.burden += 400

    def _read_time(self, folded: str, keys: list[str], values: list[float]) -> bool:
        """Read a timestamp as two fields under this one. False if it is none."""
        is_open = self.treatment.kind == "auto" and self._name not in self.rules.whole_timestamps
        if not (is_open and (categories := hour_and_weekday(folded))):
            return False
        for prefix, category in zip(self._time_prefixes, categories, strict=True):
            if prefix:
                keys.append(prefix + category)
                values.append(1.0)
        return True

    @cached_property
    def _time_prefixes(self) -> list[str | None]:
        """Either part can be ignored by its name."""
        parts = (self.rules.treatment(f"{self.path}.{part}", self._apart) for part in TIME_PARTS)
        return [
            token_prefix(Kind.CATEGORICAL, storable(p.name)) if p.wanted else None for p in parts
        ]

    def _read_among_numbers(self, folded: str, keys: list[str], values: list[float]) -> None:
        if folded in ("true", "false"):
            self._read_number(float(folded == "true"), keys, values)
        elif self.treatment.kind == "counts" and not self.treatment.declared:
            if folded not in NOT_AVAILABLE:
                self._read_words(folded, keys, values)
        elif folded not in NOT_AVAILABLE:
            message = f"the field {self.treatment.name!r} must be a number, not {folded[:40]!r}"
            raise RejectedError(message)

    def _read_words(self, folded: str, keys: list[str], values: list[float]) -> None:
        prefix, found = self.word_prefix, words(folded)
        keys += [prefix + word for word in found]
        values += [1.0] * len(found)

    def _category_key(self, folded: str) -> str:
        return self._category + ("na" if folded in NOT_AVAILABLE else storable(respell(folded)))


def _bin_names(edges: Any) -> list[str]:
    """A bin includes its lower edge."""
    names = [number_name(float(edge)) for edge in edges]
    spans = [f"{low} to {high}" for low, high in pairwise(names)]
    return [f"under {names[0]}", *spans, f"{names[-1]} and over"] if names else []


def _is_absent(value: Any) -> bool:
    """A table gives a row these for the fields that only other rows have."""
    return value is None or (type(value) is float and value != value)
