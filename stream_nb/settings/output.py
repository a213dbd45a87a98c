"""The `[output]` table."""

from typing import Annotated, Literal

from pydantic import Field

from stream_nb.settings.table import Table


class OutputSettings(Table):
    """The format of predictions, the input's fields that they echo, and how many classes show."""

    format: Literal["json", "avro", "protobuf", "arrow"] = "json"
    keep: tuple[str, ...] = ()
    top: Annotated[int, Field(ge=0)] | None = None
