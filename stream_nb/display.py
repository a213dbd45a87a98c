"""Values as text for people to read: in messages, tables and pages.

>>> several(1, "row"), several(1200, "class", "classes"), percent(0.256), listed("abcd", 2)
('1 row', '1,200 classes', '25.6%', 'a, b and 2 more')
"""

import json
from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out control characters, so that data can't forge a line or drive a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def quoted(text: str) -> str:
    """Text as a string of TOML, for advice on a setting."""
    return json.dumps(text, ensure_ascii=False)


def percent(share: float | None) -> str:
    """A share for people to read."""
    return "-" if share is None else f"{share:.1%}"


def several(count: int, one: str, many: str = "") -> str:
    """A count with its noun."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    """A length of time, roughly."""
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def listed(names: Iterable[str], most: int) -> str:
    """The first few names, and how many more there are."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
