"""Kinds of flag, and the flags of every command that reads files."""

from typing import Annotated

from cyclopts import Parameter

from stream_nb.formats.files.options import ReadOptions

Repeated = Annotated[
    tuple[str, ...], Parameter(negative=(), consume_multiple=False, show_default=False)
]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
ReadFlags = Annotated[ReadOptions, Parameter(name="*", group="Reading files")]
NO_READ_FLAGS = ReadOptions()
