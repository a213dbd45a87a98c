"""All the tables of config.toml together, and the rules that span them."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Annotated, Any, Self, get_args, get_type_hints

from pydantic import BaseModel, Field, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from stream_nb.settings.engine import DEFAULT_MODEL, EngineSettings, LabelSettings
from stream_nb.settings.events import EventSettings
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.kafka import KafkaSettings
from stream_nb.settings.model import Limits, ModelSettings
from stream_nb.settings.output import OutputSettings
from stream_nb.settings.registry import RegistrySettings
from stream_nb.settings.topics import TOPIC_NAME, TopicSettings
from stream_nb.settings.worker import ExportSettings, LogSettings, WorkerSettings


@dataclasses.dataclass(frozen=True)
class NamedModel(ModelSettings):
    """What a model has learned is stored under its name, be it champion or challenger."""

    name: Annotated[str, Field(min_length=1, max_length=100)] = DEFAULT_MODEL


class Settings(BaseSettings):
    """Every table. This reads only its arguments; `load_settings` reads files and variables.

    >>> Settings(kafka={"group": "fraud"}).topics.state
    'fraud-state'
    """

    model_config = SettingsConfigDict(
        case_sensitive=True,
        enable_decoding=False,
        hide_input_in_errors=True,
        validate_default=False,
    )

    kafka: KafkaSettings = KafkaSettings()
    schema_registry: RegistrySettings = RegistrySettings()
    topics: TopicSettings = TopicSettings()
    events: EventSettings = EventSettings()
    derived: dict[str, Any] = {}
    labels: LabelSettings = LabelSettings()
    model: NamedModel = NamedModel()
    challengers: tuple[NamedModel, ...] = ()
    output: OutputSettings = OutputSettings()
    limits: Limits = Limits()
    worker: WorkerSettings = WorkerSettings()
    export: ExportSettings = ExportSettings()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        named = {
            role: f"{self.kafka.group}-{role.replace('_', '-')}"
            for role, name in self.topics
            if name == ""
        }
        if named and not re.fullmatch(TOPIC_NAME, max(named.values(), key=len)):
            raise ValueError(
                "topics are named after kafka.group, so keep it to letters, digits and . _ -"
            )
        self.topics = self.topics.model_copy(update=named)
        if self.derived:
            self.events = dataclasses.replace(self.events, derived=self.derived)
        if not self.events.label:
            raise ValueError("events.label is empty, so nothing would be learned")
        if twice := _repeated([name for _, name in self.topics if isinstance(name, str)]):
            raise ValueError(f"the topic {twice} has two roles in [topics]; give each its own")
        if twice := _repeated([model.name for model in (self.model, *self.challengers)]):
            raise ValueError(f"two models are named {twice!r}; give each challenger its own name")
        if self.worker.commit_interval > self.kafka.transaction_timeout / 2:
            raise ValueError(
                "worker.commit_interval must be within half of the transaction timeout"
            )
        return self

    @property
    def engine(self) -> EngineSettings:
        """What the engine needs. The champion is the first of its models."""
        models = {
            model.name: ModelSettings(**{k: v for k, v in vars(model).items() if k != "name"})
            for model in (self.model, *self.challengers)
        }
        return EngineSettings(
            events=self.events, labels=self.labels, models=models, limits=self.limits
        )


def setting_names() -> Iterator[str]:
    """Every setting's dotted name."""
    for table, field in Settings.model_fields.items():
        if table == "derived":  # Its keys are the user's own.
            continue
        kind: Any = next(iter(get_args(field.annotation)), field.annotation)
        keys = kind.model_fields if issubclass(kind, BaseModel) else get_type_hints(kind)
        yield from (f"{table}.{key}" for key in keys if key != "derived")


def _repeated(names: list[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)
