"""Which parts of an event are what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import msgspec

from stream_nb.errors import DamagedError, UserError
from stream_nb.settings.derived import Derived
from stream_nb.values import class_name, fold


@dataclass(frozen=True)
class EventSettings:
    """The `[events]` table. Names may be dotted paths, and cover what is under them."""

    id: str = "id"
    label: str = "label"
    time: str | None = None
    include: Sequence[str] = ()
    ignore: Sequence[str] = ()
    features: str | None = None
    missing: Sequence[bool | float | str] = ()
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    decoder: str | None = None
    schema: str | None = None
    envelope: Literal["connect", "debezium"] | None = None
    relabel: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    derived: Mapping[str, Derived] = field(default_factory=dict)
    """The `[derived]` table. It is kept here since it is part of how every model reads events."""

    def __post_init__(self) -> None:
        for name in ("include", "ignore", "missing"):
            if isinstance(getattr(self, name), str):
                raise UserError(f"events.{name} is a list, such as [{getattr(self, name)!r}]")
        if self.id == self.label != "":
            raise UserError(f"{self.id!r} cannot be both the id and the label")
        if self.decoder and self.schema:
            raise UserError("set events.decoder or events.schema, not both")
        for name, bounds in self.ranges.items():
            if len(bounds) != 2 or not bounds[0] <= bounds[1]:
                raise UserError(f"the range of {name!r} must be [lowest, highest]")
        if self.derived:  # Python callers may give each as a dict.
            derived = {n: Derived.read(n, each) for n, each in self.derived.items()}
            object.__setattr__(self, "derived", derived)
        for name, each in self.derived.items():
            if self.label and self.label in (each.field, each.by):
                raise UserError(f"derived.{name} would give away the label {self.label!r}")
            if source := next(filter(self.derived.__contains__, (each.field, each.by)), None):
                raise UserError(f"derived.{source} hides a field that derived.{name} needs")

    @classmethod
    def stored(cls, table: Mapping[str, Any]) -> Self:
        """The settings that a saved model holds."""
        try:
            return msgspec.convert(table, cls)
        except msgspec.ValidationError as error:
            raise DamagedError(f"the model's event settings are damaged: {error}") from None

    @property
    def missing_labels(self) -> set[str]:
        """The folded class names that mean no label."""
        return {fold(class_name(value) or "") for value in self.missing}

    def is_label(self, value: Any) -> bool:
        """Whether a value of the label's field names a class."""
        name = class_name(value)
        name = class_name(self.renamed_classes.get(name, name))
        return name is not None and fold(name) not in self.missing_labels

    @property
    def renamed_classes(self) -> dict[str | None, Any]:
        """The label that takes the place of each class that `relabel` names."""
        return {name: new for old, new in self.relabel.items() if (name := class_name(old))}
