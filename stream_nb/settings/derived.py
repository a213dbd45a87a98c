"""Features that are computed from an event's time, and from the events before it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from stream_nb.errors import UserError
from stream_nb.settings.durations import parse_duration

LONGEST_PAUSE = "30d"
"""The `over` of a `seconds_since` that gives none."""
LONGEST_WINDOW = "3650d"
_NEEDS = {
    "count": ("by", "over"),
    "sum": ("field", "by", "over"),
    "mean": ("field", "by", "over"),
    "seconds_since": ("by",),
    "hour": (),
    "weekday": (),
}


@dataclass(frozen=True)
class Derived:
    """One entry of the `[derived]` table.

    >>> spent = Derived(of="sum", field="amount", by="card_id", over="1h")
    >>> print(spent, spent.span)
    { of = "sum", field = "amount", by = "card_id", over = "1h" } 3600000
    """

    of: str
    field: str | None = None
    by: str | None = None
    over: str | None = None

    def __post_init__(self) -> None:
        if self.of not in _NEEDS:
            raise UserError(f"a derived feature is of {', '.join(_NEEDS)}, not {self.of!r}")
        for key in ("field", "by", "over"):
            needed, given = key in _NEEDS[self.of], getattr(self, key)
            if needed and not given:
                raise UserError(f'a derived feature of "{self.of}" needs the key {key}')
            if given is not None and not needed and (self.of, key) != ("seconds_since", "over"):
                raise UserError(f'a derived feature of "{self.of}" has no key {key}')
        if not 0 < self.span <= parse_duration(LONGEST_WINDOW):
            raise UserError(f"a window is over 1ms to {LONGEST_WINDOW}, not {self.over!r}")

    @classmethod
    def read(cls, name: str, given: object) -> Derived:
        """The feature of this name, which may be given as a dict."""
        if not re.fullmatch(r"[\w-]{1,100}", name):
            raise UserError(f"name a derived feature with letters, digits, _ and -, not {name!r}")
        if isinstance(given, Mapping) and (unknown := given.keys() - cls.__annotations__):
            raise UserError(f"derived.{name} takes of, field, by and over, not {min(unknown)}")
        try:
            return given if isinstance(given, cls) else msgspec.convert(given, cls)
        except msgspec.ValidationError as error:
            raise UserError(f"derived.{name}: {str(error).replace('`$.', '`')}") from None

    def __str__(self) -> str:
        pairs = (f'{key} = "{value}"' for key, value in vars(self).items() if value)
        return f"{{ {', '.join(pairs)} }}"

    @property
    def span(self) -> int:
        """How many milliseconds it looks back."""
        return parse_duration(self.over or LONGEST_PAUSE)

    @property
    def meaning(self) -> tuple[object, ...]:
        """What two spellings of one feature have in common."""
        return self.of, self.field, self.by, self.span
