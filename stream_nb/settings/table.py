"""What the tables of the settings file have in common."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stream_nb.settings.durations import parse_duration


def _seconds(duration: object) -> object:
    has_unit = isinstance(duration, str) and duration.strip()[-1:].isalpha()
    return parse_duration(str(duration)) / 1000 if has_unit else duration


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, le=1e6)]
"""A duration, written as "100ms", "10s" or "1h", or as a number of seconds."""


class Table(BaseModel):
    """Refuses unknown keys, and never quotes a value in an error, since it may be a secret."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)
