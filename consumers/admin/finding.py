"""One line of what `check` reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    about: str
    result: Literal["ok", "warning", "failed"]
    message: str
