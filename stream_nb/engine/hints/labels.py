"""Hints about labels that are likely not the classes that were meant."""

import re
from collections.abc import Iterator
from itertools import islice

from stream_nb.display import quoted
from stream_nb.values import NOT_AVAILABLE, fold, number_name, parse_number

MOST_CODES, MOST_FRACTIONS = 30, 6
"""More numbers than this among the classes, or more fractions, suggest a measurement."""
MOST_PAIRS = 5
MISSING_MARKS = NOT_AVAILABLE | {"#n/a", "<na>", "nan", "\\n"}


def about_labels(classes: list[str], *, together: bool = True) -> Iterator[str]:
    """Hints about classes that are spelled two ways, mean no label, or are measurements.

    Those of several tenants are not `together`: each may spell or number its own as it likes.

    >>> [hint.partition(",")[0] for hint in about_labels(["Spam", "spam", "ham"])]
    ["the labels 'Spam' and 'spam' differ only in spelling"]
    """
    first: dict[str, str] = {}
    plainest = sorted(classes, key=lambda name: (len(name.encode()), name.isupper()))
    twins = {n: other for n in plainest if (other := first.setdefault(loosely(n), n)) != n}
    if twins and together:
        name, other = next(iter(twins.items()))
        pairs = (f"{quoted(old)} = {quoted(new)}" for old, new in islice(twins.items(), MOST_PAIRS))
        yield (
            f"the labels {other!r} and {name!r} differ only in spelling, and are learned as two "
            f"classes; if they are one, set events.relabel = {{ {', '.join(pairs)} }}"
        )
    if mark := next((name for name in classes if fold(name) in MISSING_MARKS), None):
        yield (
            f"the label {mark!r} is learned as a class; if it means that there is no label, "
            f"set events.missing = [{quoted(mark)}]"
        )
    numbers = [number for number in map(parse_number, classes) if number is not None]
    many = together and len(numbers) > MOST_CODES
    if many or sum(not n.is_integer() for n in numbers) > MOST_FRACTIONS:
        yield (
            "the labels are many different numbers, like a measurement, and each is learned as a "
            "class of its own; use a label that names a class, or group the numbers into ranges"
        )


def loosely(label: str) -> str:
    """A label without what tools and typists vary: case, punctuation, and a number's form."""
    folded = fold(label).strip("'\"").rstrip(".!")
    number = parse_number({"true": "1", "false": "0"}.get(folded, folded.replace(",", ".")))
    return re.sub(r"[\s_]+", " ", folded) if number is None else number_name(number)
