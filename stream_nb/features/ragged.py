"""A shortcut for events whose fields vary, if all of their features are numbers."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from stream_nb.features.field import Field
from stream_nb.model.batch import Batch, Cells
from stream_nb.table.coded import factorize
from stream_nb.table.columns import FEW_ROWS, as_numbers
from stream_nb.table.paths import overlap
from stream_nb.table.rejection import RejectedError
from stream_nb.values import LARGEST


def read_ragged(parent: Field, events: Sequence[dict[Any, Any]]) -> Batch | None:
    """The cells of the members of `parent`, or None if some value needs more than copying."""
    if len(events) < FEW_ROWS:
        return None
    names, codes = factorize(list(chain.from_iterable(events)))
    if overlap(keys := dict.fromkeys(names)):
        return None
    try:
        fields = [field for field in parent.members(keys) if field.treatment.leads_to_wanted]
    except RejectedError:
        return None
    if not all(field.number_key and not field.screens for field in fields):
        return None
    ranks = {field.key: rank for rank, field in enumerate(fields)}
    rank = np.array([ranks.get(name, -1) for name in names], np.int64).take(codes)
    wanted = rank >= 0
    values = chain.from_iterable(map(dict.values, events))
    numbers, rank = as_numbers(list(compress(values, wanted.tolist()))), rank[wanted]
    least = np.array([field.least for field in fields])
    if numbers is None or ((numbers < least[rank]) | (numbers > LARGEST)).any():
        return None
    rows = np.repeat(np.arange(len(events)), list(map(len, events)))[wanted]
    order = np.argsort(rows * len(fields) + rank)
    starts = rows.searchsorted(np.arange(len(events) + 1))
    cells = Cells(starts, rank[order].astype(np.uint32), numbers[order])
    return Batch([field.number_key or "" for field in fields], cells)
