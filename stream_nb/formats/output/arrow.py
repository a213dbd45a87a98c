"""Predictions as Arrow: IPC streams, and the columns that Avro and Protobuf are written from."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from stream_nb.formats.output.answers import Answers, run_starts
from stream_nb.formats.parsed import to_json
from stream_nb.model.arrays import NO_CLASS, Classes
from stream_nb.values import id_text

_BY_NAME = pa.map_(pa.string(), pa.float64())
_EXPLANATION = pa.struct([("against", pa.string()), ("contributions", _BY_NAME)])


def write_arrow(answers: Answers) -> tuple[Sequence[int], list[bytes]]:
    """A stream for each of the input's records, with a row for each of its events."""
    batch, starts, streams = pa.record_batch(columns(answers)), run_starts(answers.records), []
    for start, stop in pairwise(starts):
        some = batch[start:stop]
        if answers.kept:
            some = some.append_column("fields", _kept(answers.kept[start:stop]))
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), some.schema) as stream:
            stream.write_batch(some)
        streams.append(sink.getvalue().to_pybytes())
    return starts[:-1], streams


def columns(answers: Answers) -> dict[str, Any]:
    """Every field of a prediction but the kept ones."""
    size, (starts, classes, values) = len(answers), answers.shown()
    names = pa.array(answers.classes, pa.string())
    reasons = [
        why and {"against": why.runner_up, "contributions": why.contributions}
        for why in answers.explanations or ()
    ]
    offsets = answers.offsets
    return {
        "id": _ids(answers.ids) if answers.ids else pa.nulls(size, pa.string()),
        "prediction": _named(names, answers.predicted),
        "probabilities": pa.MapArray.from_arrays(
            starts.astype(np.int32), names.take(classes), values
        ),
        "label": _named(pa.array(answers.label_names, pa.string()), answers.labels),
        "model": pa.repeat(answers.model, size),
        "learned": pa.array(answers.learned),
        "partition": pa.array(np.full(size, answers.partition or 0, np.int32)),
        "offset": pa.array(np.zeros(size, np.int64) if offsets is None else offsets),
        "abstained": pa.array(answers.abstained),
        "explanation": pa.array(reasons, _EXPLANATION) if reasons else pa.nulls(size, _EXPLANATION),
        "tenant": pa.array(answers.tenants, pa.string())
        if answers.tenants
        else pa.nulls(size, pa.string()),
    }


def _named(names: Any, codes: Classes) -> Any:
    return names.take(pa.array(codes, mask=codes == NO_CLASS))


def _ids(ids: list[Any]) -> Any:
    try:
        return pa.array(ids, pa.string())
    except pa.ArrowTypeError:
        return pa.array(list(map(id_text, ids)), pa.string())


def _kept(kept: list[dict[str, Any]]) -> Any:
    """A struct. A field whose values have no one type, or are nested, is written as JSON."""
    arrays = {}
    for name in dict.fromkeys(name for its in kept for name in its):
        values = [its.get(name) for its in kept]
        kinds = set(map(type, values)) - {type(None)}
        try:
            if kinds in ({str}, {bool}) or kinds <= {int, float}:
                arrays[name] = pa.array(values)
                continue
        except OverflowError, pa.ArrowInvalid:
            pass
        arrays[name] = pa.array([None if v is None else to_json(v).decode() for v in values])
    if not arrays:
        return pa.nulls(len(kept))
    return pa.StructArray.from_arrays(list(arrays.values()), list(arrays))
