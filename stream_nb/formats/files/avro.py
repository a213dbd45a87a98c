"""Avro container files. Each row becomes JSON, which can hold all that a schema may."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import numpy as np

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.context import Context
from stream_nb.formats.parsed import to_json, undecodable
from stream_nb.formats.registry import needing

ROWS = 10_000


def read_avro(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """The file's rows, with the meanings that they would have as records of a topic."""
    rows = _rows(stream, needing("avro", "stream_nb.formats.avro"))
    line = 1
    try:
        while some := list(map(to_json, islice(rows, ROWS))):
            yield Chunk(context.source, np.arange(line, line := line + len(some)), some)
    except Exception as error:
        raise context.error(f"this file is {undecodable('Avro', error)}") from None


def _rows(stream: IO[bytes], avro: Any) -> Iterator[Any]:
    blocks = avro.fastavro.block_reader(stream)
    read = avro.AvroFormat(blocks.metadata["avro.schema"]).read
    for block in blocks:
        if block.num_records > len(block.bytes_.getbuffer()):
            raise EOFError
        yield from (read(block.bytes_) for _ in range(block.num_records))
