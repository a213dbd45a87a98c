"""The join topic: it brings events and late labels to the shard where they meet."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from consumers.state import pieces
from stream_nb.engine import Engine
from stream_nb.engine.join.arrivals import LABEL, RECEIPT, Arrivals
from stream_nb.engine.join.hashes import partitions_of
from stream_nb.engine.records.waiting import partitions_of_rows
from stream_nb.engine.restoring import read_json
from stream_nb.engine.shards import format_1
from stream_nb.errors import DamagedError
from stream_nb.model.arrays import Indexes, distinct
from stream_nb.table.rejection import Reason, Rejection
from stream_nb.table.times import NO_TIME

PARCEL_BYTES = 500_000


def by_id(arrivals: Arrivals, joins: int) -> Iterator[tuple[int, Arrivals]]:
    """Share arrivals out among the join's partitions, each in its order."""
    return _bound_for(partitions_of(arrivals.columns.keys, joins), arrivals)


def relayed(labels: Arrivals, shard: int, shards: int) -> Iterator[tuple[int, Arrivals]]:
    """Copies of early labels go from shard to shard, until one takes them and sends a receipt."""
    homes = partitions_of_rows(labels.compact().carried) % shards
    is_receipt, following = labels.columns.kinds == RECEIPT, (shard + 1) % shards
    kinds = np.where(is_receipt, RECEIPT, LABEL).astype(np.uint8)
    columns = labels.columns._replace(kinds=kinds, times=np.full(len(labels), NO_TIME))
    goes = is_receipt | (homes != following)
    partitions = np.where(is_receipt, homes, following)
    return _bound_for(partitions[goes], replace(labels, columns=columns.select(goes)))


def _bound_for(partitions: Indexes, arrivals: Arrivals) -> Iterator[tuple[int, Arrivals]]:
    for partition in distinct(partitions).tolist():
        yield partition, arrivals.select(partitions == partition)


def parcels(arrivals: Arrivals, room: int) -> Iterator[bytes]:
    """Records of many arrivals each. Only a record of one may be larger than `room`."""
    size = np.diff(arrivals.carried.starts).take(arrivals.columns.rows).sum()
    if size <= min(room, PARCEL_BYTES) or len(arrivals) == 1:
        parcel = pieces.seal(pieces.Piece(0, 0, 1, arrivals.encode()))
        if len(parcel) <= room or len(arrivals) == 1:
            yield parcel
            return
    for half in (slice(len(arrivals) // 2), slice(len(arrivals) // 2, None)):
        yield from parcels(arrivals.select(half), room)


def unwrap_all(values: list[bytes | None], engine: Engine) -> tuple[Arrivals, list[Rejection]]:
    """Records' arrivals, and the dead letters for the records that are not the service's."""
    parts, foreign = [], []
    for at, value in enumerate(values):
        try:
            parts.append(unwrap(value, engine))
        except pieces.Damaged as damage:
            foreign.append(Rejection(at, Reason.UNDECODABLE, str(damage)))
    return Arrivals.chain(parts), foreign


def unwrap(parcel: bytes | None, engine: Engine) -> Arrivals:
    """A record's arrivals. Raises `pieces.Damaged`."""
    piece = pieces.parse(parcel)
    try:
        if piece.version == 1:
            return format_1.open_parcel(piece.data, partial(read_json, engine))
        return Arrivals.decode(piece.data)
    except DamagedError as error:
        raise pieces.Damaged(f"its events can't be read: {error}") from None
