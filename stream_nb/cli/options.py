"""The flags of every command that reads files."""

from typing import Annotated

from cyclopts import Parameter

from stream_nb.files.options import ReadOptions

ReadFlags = Annotated[ReadOptions, Parameter(name="*", group="Reading files")]
NO_READ_FLAGS = ReadOptions()
