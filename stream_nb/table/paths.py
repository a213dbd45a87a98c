"""Dotted paths, such as `device.os`. Their dots may be nesting, or part of a name.

>>> dig({"a.b": {"c": 1}}, "a.b.c"), list(leaves({"a": {"b": 1, "c": None}, "d": [2]}))
(1, ['a.b', 'd.0'])
"""

from collections.abc import Collection, Iterator
from typing import Any

from stream_nb.values import as_json_type

DEEPEST = 32
"""Settings name nothing deeper than this."""


def ancestors(path: object) -> list[str]:
    """The paths above a path, the nearest first."""
    parts = path.split(".", DEEPEST) if isinstance(path, str) else []
    return [".".join(parts[:depth]) for depth in range(len(parts) - 1, 0, -1)]


def overlap(names: Collection[Any]) -> bool:
    """Whether one of an object's names looks like a path under another, as `a.b` does by `a`."""
    dotted = (name for name in names if type(name) is str and "." in name)
    return any(above in names for name in dotted for above in ancestors(name))


def dig(event: Any, path: str) -> Any:
    """The value at a path, or None."""
    if not isinstance(event, dict):
        return None
    if path in event:
        return event[path]
    found = (dig(event[up], path[len(up) + 1 :]) for up in ancestors(path) if up in event)
    return next((value for value in found if value is not None), None)


def flattened(event: Any, depth: int = DEEPEST, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object's values by their paths. Arrays stay whole, as do objects below `depth`."""
    for name, value in event.items() if isinstance(event, dict) else ():
        if isinstance(value, dict) and depth:
            yield from flattened(value, depth - 1, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    """The path of each single value that is not missing."""
    if type(value) not in (str, dict):
        value = as_json_type(value)
    if isinstance(value, dict | list) and depth < DEEPEST:
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, f"{path}.{name}" if depth else str(name), depth + 1)
    elif value is not None and value == value and value != "":
        yield path
