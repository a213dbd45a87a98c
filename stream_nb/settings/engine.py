"""What the engine is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from stream_nb.errors import UserError
from stream_nb.settings.durations import parse_duration
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.values import class_name

DEFAULT_MODEL = "default"
OWN_PREDICTION = "prediction"
"""As `labels.default`: an event that nobody corrects is learned as what was predicted."""


@dataclass(frozen=True)
class LabelSettings:
    """The `[labels]` table. Its last five keys describe the records of `topics.labels`."""

    wait: str = "7d"
    default: bool | int | float | str | None = None
    repeat: Literal["first", "last"] = "first"
    updates: bool = False
    id: str | None = None
    label: str | None = None
    time: str | None = None
    tenant: str | None = None
    value: bool | int | float | str | None = None

    def __post_init__(self) -> None:
        parse_duration(self.wait)
        if self.repeat not in ("first", "last"):
            raise UserError(f'labels.repeat is "first" or "last", not {self.repeat!r}')
        if self.label is not None and self.value is not None:
            raise UserError("set labels.label or labels.value, not both")
        for name in ("default", "value"):
            if getattr(self, name) is not None and class_name(getattr(self, name)) is None:
                raise UserError(f"labels.{name} must name a class")

    @property
    def has_updates(self) -> bool:
        """Whether records with one id are versions of one thing."""
        return self.updates or self.repeat == "last"

    @property
    def describes_records(self) -> bool:
        """Whether they say how to read a topic or a file that carries only labels."""
        return (self.id, self.label, self.time, self.tenant, self.value) != (None,) * 5

    @property
    def silent_class(self) -> str | None:
        """The class that an event is if no label comes, if the default names one."""
        name = class_name(self.default)
        return None if name == OWN_PREDICTION else name


@dataclass(frozen=True)
class EngineSettings:
    """The first of `models` is the champion, whose predictions are published."""

    events: EventSettings = field(default_factory=EventSettings)
    labels: LabelSettings = field(default_factory=LabelSettings)
    models: Mapping[str, ModelSettings] = field(
        default_factory=lambda: {DEFAULT_MODEL: ModelSettings()}
    )
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.events.envelope == "debezium":  # Its records are versions of rows.
            object.__setattr__(self, "labels", replace(self.labels, updates=True))
        if len(fields := sorted({model.per for model in self.models.values()} - {""})) > 1:
            raise UserError(f"all models must have the same tenants, not both {fields[:2]}")
        if self.per and self.per in (self.events.id, self.events.label, self.events.time):
            raise UserError(f"{self.per!r} cannot name the tenant as well as the id, label or time")

    @property
    def per(self) -> str:
        """The field that names each event's tenant, if any model has tenants."""
        return max(model.per for model in self.models.values())

    @property
    def ids_per(self) -> str:
        """`per`, if the champion has it: then each event needs a tenant, and ids are per tenant."""
        return self.models[self.champion].per

    @property
    def champion(self) -> str:
        """The name of the model that publishes."""
        return next(iter(self.models))
