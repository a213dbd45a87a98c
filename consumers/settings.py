"""The service's settings: config.toml, then STREAM_NB_ variables, then flags."""

import dataclasses
import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_type_hints

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from consumers.kafka.settings import SECRET, KafkaSettings
from consumers.monitor.settings import HttpSettings, LogSettings
from consumers.table import Seconds, Table
from stream_nb.errors import UserError
from stream_nb.settings.engine import DEFAULT_MODEL, EngineSettings, LabelSettings
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import Limits, ModelSettings

PREFIX = "STREAM_NB_"
DEFAULT_FILE = Path("config.toml")
TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-*", "uber-trace-id", "sentry-trace"),
    *("x-datadog-*", "x-amzn-trace-id", "x-request-id", "*correlation?id", "*trace?id"),
)

TOPIC_NAME = r"^[A-Za-z0-9._-]{1,249}$"
# Pydantic's messages speak of Python's types.
PLAIN_WORDS = {
    "sequence_str": 'write a list, such as ["a", "b"]',
    "tuple_type": "write a list in brackets, or [[challengers]] above each challenger",
    "model_type": "it is a table, which holds keys and has no value of its own",
    "dataclass_type": "it is a table, which holds keys and has no value of its own",
    "string_pattern_mismatch": "a topic's name has only letters, digits and . _ -",
}

TopicName = Annotated[str, Field(pattern=TOPIC_NAME)]


class TopicSettings(Table):
    """The service's own topics are named after its group, unless they are named here."""

    input: TopicName = "events"
    output: TopicName = "predictions"
    labels: TopicName | None = None
    dead_letters: TopicName = ""
    state: TopicName = ""
    waiting: TopicName = ""
    join: TopicName = ""
    partitions: Annotated[int, Field(ge=1)] | None = None
    replicas: Annotated[int, Field(ge=1)] | None = None
    keep_headers: tuple[str, ...] = TRACE_HEADERS


class WorkerSettings(Table):
    commit_interval: Seconds = 0.1
    commit_pause: Annotated[Seconds, Field(le=5)] | None = None
    checkpoint_interval: Seconds = 60.0
    peer_interval: Seconds = 0.25
    idle_after: Seconds = 5.0
    give_up_after: Annotated[int, Field(ge=0)] = 1000


class ExportSettings(Table):
    folder: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    interval: Seconds = 3600.0
    keep: Annotated[int, Field(ge=1)] = 24


@dataclasses.dataclass(frozen=True)
class NamedModel(ModelSettings):
    """What a model has learned is stored under its name, be it champion or challenger."""

    name: Annotated[str, Field(min_length=1, max_length=100)] = DEFAULT_MODEL


class Settings(BaseModel):
    """Every table. `Settings(kafka={...})` reads nothing else; `load_settings` reads it all."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    kafka: KafkaSettings = KafkaSettings()
    topics: TopicSettings = TopicSettings()
    events: EventSettings = EventSettings()
    labels: LabelSettings = LabelSettings()
    model: NamedModel = NamedModel()
    challengers: tuple[NamedModel, ...] = ()
    limits: Limits = Limits()
    worker: WorkerSettings = WorkerSettings()
    export: ExportSettings = ExportSettings()
    http: HttpSettings = HttpSettings()
    log: LogSettings = LogSettings()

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
        if not self.events.label:
            raise ValueError("events.label is empty, so nothing would be learned")
        labels = self.labels
        if not self.topics.labels and (labels.id, labels.label, labels.value) != (None,) * 3:
            raise ValueError("labels.id, label and value describe topics.labels, which is not set")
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


def load_settings(path: Path | None = None, flags: Mapping[str, object] = {}) -> Settings:
    """Read `path`, or else ./config.toml if it exists. `flags` have dotted keys: "kafka.group"."""
    tables = _read(path or DEFAULT_FILE) if path or DEFAULT_FILE.exists() else {}
    for key, given in (*_variables(), *flags.items()):
        value = _parse(key, given)
        # An option's own name may have dots.
        for part in reversed(key.split(".", 2)):
            value = {part: value}
        _overlay(tables, value)
    if unknown := tables.keys() - Settings.model_fields:
        raise UserError(_unknown(min(unknown)))
    try:
        return Settings(**tables)
    except ValidationError as error:
        raise UserError(_describe(error.errors()[0])) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"can't read the settings in {path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _variables() -> Iterator[tuple[str, str]]:
    """Kubernetes sets names such as STREAM_NB_PORT itself, so only nested ones can be unknown."""
    flattened = {name.replace(".", "_"): name for name in setting_names()}
    for name, value in sorted(os.environ.items()):
        key = name.removeprefix(PREFIX).lower().replace("__", ".")
        if not name.startswith(PREFIX) or value.startswith("tcp://"):
            continue
        if key in flattened:
            meant = PREFIX + flattened[key].replace(".", "__").upper()
            raise UserError(f"unknown variable {name}; did you mean {meant}?")
        if "." in key or key in Settings.model_fields:
            yield key, value


def _parse(key: str, value: object) -> object:
    """Text stays text, unless it is a list or a table in JSON or TOML."""
    if not (isinstance(value, str) and value.startswith(("[", "{"))) or SECRET.search(key):
        return value
    with suppress(ValueError):
        return json.loads(value)
    try:
        return tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        raise UserError(f'settings: {key}: write a list or table as JSON, like ["a"]') from None


def _overlay(tables: dict[str, Any], overrides: Any) -> None:
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(tables.get(key), dict):
            _overlay(tables[key], value)
        else:
            tables[key] = value


def _describe(error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"][:3] if str(part).isidentifier())  # type: ignore[misc]
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return _unknown(".".join(part for part in error["loc"] if isinstance(part, str)))
    problem = PLAIN_WORDS.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"settings: {key}: {problem}" if key else f"settings: {problem}"


def _unknown(key: str) -> str:
    known = [*Settings.model_fields, *setting_names()]
    last = key.rpartition(".")[2]
    elsewhere = [name for name in known if name.endswith(f".{last}")]
    nearest = difflib.get_close_matches(key, known, n=1, cutoff=0.85) or elsewhere
    nearest = nearest or difflib.get_close_matches(key, known, n=1, cutoff=0)
    return f"unknown setting {key}; did you mean {nearest[0]}?"


def setting_names() -> Iterator[str]:
    """Every setting's dotted name."""
    for table, field in Settings.model_fields.items():
        kind: Any = next(iter(get_args(field.annotation)), field.annotation)
        keys = kind.model_fields if issubclass(kind, BaseModel) else get_type_hints(kind)
        yield from (f"{table}.{key}" for key in keys)


def _repeated(names: list[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)
