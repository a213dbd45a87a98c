"""Durations, as the settings write them."""

import re

from stream_nb.errors import UserError

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|s|m|h|d|w) ?"


def parse_duration(text: str) -> int:
    """Milliseconds from a duration such as "7d", "1.5h" or "1m30s"."""
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART}){{1,6}}", spelled):
        raise UserError(f'{text!r} is not a duration; write one like "500ms", "30s", "2h" or "7d"')
    return round(sum(float(n) * _MILLISECONDS[unit] for n, unit in re.findall(_PART, spelled)))
