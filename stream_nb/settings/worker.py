"""The `[worker]`, `[export]` and `[log]` tables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from stream_nb.settings.table import Seconds, Table


class WorkerSettings(Table):
    """The `[worker]` table."""

    commit_interval: Seconds = 0.1
    commit_pause: Annotated[Seconds, Field(le=5)] | None = None
    checkpoint_interval: Seconds = 60.0
    peer_interval: Seconds = 0.25
    idle_after: Seconds = 5.0
    give_up_after: Annotated[int, Field(ge=0)] = 1000


class ExportSettings(Table):
    """The `[export]` table."""

    folder: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    interval: Seconds = 3600.0
    keep: Annotated[int, Field(ge=1)] = 24


class LogSettings(Table):
    """The `[log]` table."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"
