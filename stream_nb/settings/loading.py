"""Load the settings: config.toml, then STREAM_NB_ variables, then flags, each over the last."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource, InitSettingsSource

from stream_nb.errors import UserError
from stream_nb.settings.kafka import SECRET
from stream_nb.settings.service import Settings, setting_names

PREFIX = "STREAM_NB_"
DEFAULT_FILE = Path("config.toml")
# Pydantic's messages speak of Python's types.
PLAIN_WORDS = {
    "sequence_str": 'write a list, such as ["a", "b"]',
    "tuple_type": "write a list in brackets, or [[challengers]] above each challenger",
    "model_type": "it is a table, which holds keys and has no value of its own",
    "dataclass_type": "it is a table, which holds keys and has no value of its own",
    "string_pattern_mismatch": "a topic's name has only letters, digits and . _ -",
}


def load_settings(path: Path | None = None, flags: Mapping[str, object] = {}) -> Settings:
    """Read `path`, or else ./config.toml if it exists. `flags` have dotted keys.

    >>> load_settings(flags={"worker.commit_interval": "50ms"}).worker.commit_interval
    0.05
    """
    tables = _read(path or DEFAULT_FILE) if path or DEFAULT_FILE.exists() else {}
    sources = (
        _DottedKeys(flags.items()),
        _DottedKeys(_variables()),
        InitSettingsSource(Settings, tables),
    )
    try:
        return Settings(_build_sources=(sources, {}))  # type: ignore[call-arg]
    except ValidationError as error:
        raise UserError(_describe(error.errors()[0])) from None


class _DottedKeys(EnvSettingsSource):
    """Values by keys such as "kafka.options.linger.ms", where an option's name keeps its dots."""

    def __init__(self, values: Iterable[tuple[str, object]]) -> None:
        super().__init__(Settings, env_nested_delimiter=".", env_nested_max_split=2)
        self.env_vars = {key: _parse(key, value) for key, value in values}
        if unknown := {key.partition(".")[0] for key in self.env_vars} - {*Settings.model_fields}:
            raise UserError(_unknown(min(unknown)))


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


def _parse(key: str, value: object) -> Any:
    """Text stays text, unless it is a list or a table in JSON or TOML."""
    if not (isinstance(value, str) and value.startswith(("[", "{"))) or SECRET.search(key):
        return value
    with suppress(ValueError):
        return json.loads(value)
    try:
        return tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        raise UserError(f'settings: {key}: write a list or table as JSON, like ["a"]') from None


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
