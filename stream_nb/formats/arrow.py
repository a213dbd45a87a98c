"""Arrow: records that are IPC streams, and the batches that Avro and Protobuf are decoded to."""

import re
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.formats.logical import Conversion, Timestamp, convert, plain
from stream_nb.formats.parsed import Format, Parsed, isolating
from stream_nb.table.coded import LONG_TEXT, SAMPLE, Coded
from stream_nb.table.columns import DEEPEST_TABLE, Column, Table, stack
from stream_nb.table.rejection import Reason, RejectedError

EXPANSION = 256
"""A record may hold so many values, or unpacked bytes, for each of its own bytes."""
_MILLISECONDS = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}
_ZSTD_FRAME = 0xFD2FB528
_IN_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)

# Of a map's equal keys the last counts. Python would remember each warning, with its key.
warnings.filterwarnings("ignore", "Encountered key", UserWarning, __name__)


def arrow_table(batch: Any, conversions: Conversion = None, depth: int = 0) -> Table:
    """A record batch, or an array of structs. `conversions` are those of its fields."""
    is_struct = isinstance(batch, pa.StructArray)
    names = [field.name for field in (batch.type if is_struct else batch.schema)]
    if len(set(names)) < len(names):
        raise RejectedError(f"two fields are named {max(names, key=names.count)!r}")
    its = conversions if isinstance(conversions, dict) else {}
    arrays = zip(names, _members(batch) if is_struct else batch.columns, strict=True)
    return Table(len(batch), {name: _column(array, its.get(name), depth) for name, array in arrays})


def _members(structs: Any) -> list[Any]:
    """A null struct has null members. `flatten` would abort the process if one were a union."""
    members = list(map(structs.field, range(structs.type.num_fields)))
    if not structs.null_count:
        return members
    rows = pa.array(np.arange(len(structs)), mask=structs.is_null().to_numpy(zero_copy_only=False))
    return [member.take(rows) for member in members]


def _column(array: Any, conversion: Conversion, depth: int) -> Column:
    kind, types = array.type, pa.types
    if types.is_timestamp(kind):
        array, conversion = array.view(pa.int64()), Timestamp(_MILLISECONDS[kind.unit])
    if isinstance(conversion, Timestamp):
        times = array.to_numpy(zero_copy_only=False) * float(conversion.unit)
        return Column(lambda: [convert(n, conversion) for n in array.to_pylist()], times=times)
    if types.is_struct(kind) and not callable(conversion) and depth < DEEPEST_TABLE:
        members = arrow_table(array, conversion, depth + 1)
        return Column(partial(_objects, members, array), members=members)
    if conversion:
        return Column.of([convert(value, conversion) for value in _python(array, raw=True)])
    if types.is_floating(kind) or types.is_integer(kind):
        numbers = array.to_numpy(zero_copy_only=False)
        return Column(array.to_pylist if array.null_count else numbers, numbers)
    if types.is_dictionary(kind):
        return _column(array.dictionary_decode(), None, depth)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return _strings(array)
    return Column.of(_python(array))


def _strings(array: Any) -> Column:
    sample = array[: SAMPLE // 4].to_pylist()
    if len(set(sample)) == len(sample) or len(sample[0] or "") >= LONG_TEXT:
        return Column.of(array.to_pylist())
    coded = array.dictionary_encode(null_encoding="encode")
    return Column.of(
        Coded(coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.uint32))
    )


def _objects(members: Table, array: Any) -> list[Any]:
    rows = zip(members.rows(), array.is_valid().to_pylist(), strict=True)
    return [row if present else None for row, present in rows]


def _python(array: Any, raw: bool = False) -> list[Any]:
    """Python's values, which unless `raw` are in the forms that they have in other formats."""
    values: list[Any] = array.to_pylist(maps_as_pydicts="lossy")
    odd = re.search("binary|duration|decimal|map<[^s]", str(array.type))
    return list(map(plain, values)) if odd and not raw else values


def stream_format() -> Format:
    """Reads records that each hold an IPC stream, with an event in each row."""
    return isolating(_read_streams, "Arrow")


def _read_streams(records: Sequence[bytes]) -> Parsed:
    streams = list(map(_read_stream, records))
    sizes = np.array(list(map(len, streams)))
    runs = (pa.concat_tables(run) for _, run in groupby(filter(len, streams), attrgetter("schema")))
    batches = (batch for run in runs for batch in run.combine_chunks().to_batches())
    table, skipped = stack(list(map(arrow_table, batches))), int((sizes == 0).sum())
    return Parsed(
        table, np.arange(len(sizes)).repeat(sizes), np.ones(table.size, bool), [], skipped
    )


def _read_stream(record: bytes) -> Any:
    """A few bytes can claim to be gigabytes, so sizes are checked before anything is made."""
    most = EXPANSION * len(record)
    # The unpacked size of a buffer comes just before it. LZ4 can't expand further than we allow.
    words = np.frombuffer(record, "<u8", len(record) // 8)
    claims = words[:-1][words.view("<u4")[2::2] == _ZSTD_FRAME]
    if claims[claims < 1 << 40].sum() <= most:
        stream = pa.ipc.open_stream(record, options=_IN_THIS_THREAD).read_all()
        stream.validate()
        arrays = (array for column in stream.columns for array in column.chunks)
        if len(stream) + sum(map(_count_values, arrays)) <= most:
            stream.validate(full=True)
            return stream
    raise RejectedError(f"the record expands more than {EXPANSION}-fold", Reason.TOO_LARGE)


def _count_values(array: Any) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _count_values(array.storage)
    if isinstance(array, pa.StructArray | pa.UnionArray):
        inner = list(map(array.field, range(array.type.num_fields)))
    elif isinstance(array, pa.DictionaryArray):
        inner = [array.dictionary]
    else:
        inner = [array.values] if hasattr(array, "values") else []
    return len(array) + sum(map(_count_values, inner))
