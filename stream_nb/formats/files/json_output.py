"""Rows and their predictions as JSON Lines. A row's own JSON is kept as it was written."""

import io
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl

from stream_nb.formats.files.predictions import Predictions, Rows, unused
from stream_nb.formats.records import parse_json

KEYS = ("prediction", "probabilities", "explanation", "error")


def json_lines(rows: Rows, said: Predictions) -> bytes:
    """Each row's object, with `prediction`, `probabilities`, and any `explanation` or `error`.

    >>> said = Predictions(["a", "b"], np.array([1]), np.array([[0.25, 0.75]]), np.array([2]))
    >>> json_lines([b'{"size": 3}'], said)
    b'{"size": 3,"prediction":"b","probabilities":{"a":0.25,"b":0.75}}\\n'
    """
    if not len(rows):
        return b""
    objects, taken = _objects(rows)
    names = pl.Series([*(msgspec.json.encode(name).decode() for name in said.classes), "null"])
    values = {
        "prediction": names.gather(said.predicted % len(names)),
        "probabilities": _probabilities(said),
    }
    if said.explanations:
        values["explanation"] = said.explained()
    if said.errors:
        errors = [error and msgspec.json.encode(error).decode() for error in said.errors]
        values["error"] = pl.Series(errors, dtype=pl.String)
    opened = pl.col("row").str.strip_chars_end().str.strip_suffix("}").str.strip_chars_end()
    pieces = [opened, pl.when(~opened.str.ends_with("{")).then(pl.lit(","))]
    for key in values:
        start = f'{"," * (key != "prediction")}"{unused(key, taken)}":'
        pieces += [pl.when(pl.col(key).is_not_null()).then(pl.lit(start)), pl.col(key)]
    lines = pl.DataFrame({"row": objects, **values}).select(
        pl.concat_str(*pieces, pl.lit("}"), ignore_nulls=True)
    )
    lines.write_csv(output := io.BytesIO(), include_header=False, quote_style="never")
    return output.getvalue()


def _objects(rows: Rows) -> tuple[pl.Series, set[str]]:
    """Each row as one line of strict JSON, and the keys that an added one might collide with."""
    if isinstance(rows, pl.DataFrame):
        return rows.to_struct().struct.json_encode(), set(rows.columns)
    objects = pl.Series(rows, dtype=pl.Binary).cast(pl.String)
    marks = ["NaN", "\n", "\r", *(f'"{key}' for key in KEYS)]
    suspect = objects.str.contains_any(marks).arg_true()
    parsed = [parse_json(rows[row]) for row in suspect]
    if parsed:
        objects.scatter(suspect, [msgspec.json.encode(row).decode() for row in parsed])
    return objects, set().union(*parsed)


def _probabilities(said: Predictions) -> pl.Series:
    """A run of rows at a time, since the classes that were known are an object's keys."""
    if (by_row := said.by_row()) is not None:
        return by_row
    starts = [0, *(np.flatnonzero(np.diff(said.known)) + 1).tolist(), len(said.known)]
    runs = []
    for start, stop in pairwise(starts):
        columns = said.probabilities[start:stop, : said.known[start]].T
        if shares := dict(zip(said.classes, columns, strict=False)):
            runs.append(pl.DataFrame(shares).to_struct().struct.json_encode())
        else:
            runs.append(pl.repeat("{}", stop - start, eager=True))
    return pl.concat(runs)
