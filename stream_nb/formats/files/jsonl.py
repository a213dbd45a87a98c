"""JSON Lines. Each line stays a record of bytes, for the decoder that also reads Kafka's."""

from collections.abc import Iterator
from typing import IO

import msgspec
import numpy as np

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.context import Context
from stream_nb.formats.files.text import LONGEST_LINE, Blocks
from stream_nb.formats.records import elements

ARRAY_CHUNK = 1 << 15


def read_jsonl(stream: IO[bytes], context: Context) -> Iterator[Chunk]:
    """Each line that is not empty; or each element, if the whole file is one array."""
    blocks = Blocks(stream, context, strict=False)
    line = (context.options.skip_lines or 0) + 1
    blocks.skip(line - 1)
    text = blocks.read()
    if _is_one_array(text):
        yield from _elements(text, blocks, context)
        return
    while text:
        records = text.split(b"\n")[:-1]
        lines = np.arange(line, line + len(records))
        line += len(records)
        if not all(map(bytes.strip, records)):
            kept = [index for index, record in enumerate(records) if record.strip()]
            context.remarks.empty += len(records) - len(kept)
            records, lines = [records[index] for index in kept], lines[kept]
        yield Chunk(context.source, lines, records)
        text = blocks.read()


def _is_one_array(text: bytes) -> bool:
    first, _, rest = text.strip().partition(b"\n")
    return first.startswith(b"[") and not (rest and first.rstrip().endswith(b"]"))


def _elements(text: bytes, blocks: Blocks, context: Context) -> Iterator[Chunk]:
    parts = [text]
    while parts[-1]:
        if sum(map(len, parts)) > LONGEST_LINE:
            raise context.error(
                f"a JSON array is read whole, up to {LONGEST_LINE >> 20} MiB; "
                "write one event a line instead"
            )
        parts.append(blocks.read())
    try:
        events = elements(b"".join(parts))
    except (msgspec.DecodeError, RecursionError) as error:
        raise context.error(f"this is neither JSON Lines nor one JSON array: {error}") from None
    for start in range(0, len(events), ARRAY_CHUNK):
        records = events[start : start + ARRAY_CHUNK]
        yield Chunk(context.source, np.arange(len(records)) + start + 1, records)
