"""Which parts of an event are what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stream_nb.errors import UserError


@dataclass(frozen=True)
class EventSettings:
    """The `[events]` table. Names may be dotted paths, and cover what is under them."""

    id: str = "id"
    label: str = "label"
    include: Sequence[str] = ()
    ignore: Sequence[str] = ()
    features: str | None = None
    missing: Sequence[bool | float | str] = ()
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    decoder: str | None = None

    def __post_init__(self) -> None:
        if self.id == self.label != "":
            raise UserError(f"{self.id!r} cannot be both the id and the label")
        for name, bounds in self.ranges.items():
            if len(bounds) != 2 or not bounds[0] <= bounds[1]:
                raise UserError(f"the range of {name!r} must be [lowest, highest]")
