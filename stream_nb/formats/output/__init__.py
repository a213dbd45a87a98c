"""Predictions as records: JSON, Avro, Protobuf or Arrow."""

from collections.abc import Callable, Sequence
from typing import Literal

from stream_nb.formats.output.answers import Answers
from stream_nb.formats.output.json import write_json
from stream_nb.formats.registry import Registry, needing

__all__ = ["Answers", "Write", "write_json", "writer"]

Write = Callable[[Answers], tuple[Sequence[int], list[bytes]]]
"""Gives the records to publish, and which of the predictions each begins with."""


def writer(
    format: Literal["json", "avro", "protobuf", "arrow"], registry: Registry | None, topic: str
) -> Write:
    """With a registry, Avro and Protobuf register their schema, and write its prefix."""
    if format == "json":
        return write_json
    module = needing(format, f"{__name__}.{format}")
    if format == "arrow":
        return module.write_arrow  # type: ignore[no-any-return]
    prefix = registry.register(f"{topic}-value", format.upper(), module.SCHEMA) if registry else b""
    return module.Writer(prefix)  # type: ignore[no-any-return]
