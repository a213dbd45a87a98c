"""One line of what `check` reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """What was tried, how it went, and why."""

    about: str
    result: Literal["ok", "warning", "failed"]
    message: str
