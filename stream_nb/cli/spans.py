"""The flags that choose some of a topic's records."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from cyclopts import Parameter

from consumers.history import Bound, parse_bound
from stream_nb.cli.options import Repeated
from stream_nb.errors import UserError
from stream_nb.settings.durations import parse_duration
from stream_nb.table.rejection import Reason


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Span:
    """Which records to take.

    Attributes:
        start: The first offset, a time such as 2026-03-01T09:30, or how long ago, such as 10m.
        stop: The offset or time before which to stop, or "now".
        reason: Only dead letters with this reason. May be repeated.
    """

    start: Annotated[str | None, Parameter(name="--from")] = None
    stop: Annotated[str | None, Parameter(name="--to")] = None
    reason: Repeated = ()

    def __post_init__(self) -> None:
        if unknown := set(self.reason) - set(Reason):
            raise UserError(f"there is no reason {min(unknown)!r}, only {', '.join(Reason)}")

    def bounds(self) -> tuple[Bound | None, Bound | None]:
        return _bound(self.start), _bound(self.stop)


EVERYTHING = Span()


def _bound(text: str | None) -> Bound | None:
    if text is None:
        return None
    if text == "now" or re.fullmatch(r"([\d.]+[a-z]+)+", text):
        now = datetime.now(UTC)
        ago = 0 if text == "now" else min(parse_duration(text), now.timestamp() * 1000)
        return now - timedelta(milliseconds=ago)
    return parse_bound(text)
