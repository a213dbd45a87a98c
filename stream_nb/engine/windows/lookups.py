"""What a batch's events look up in the windows: their keys, times, ids and numbers."""

import numpy as np

from stream_nb.engine.join.hashes import Keys, hash_ids, mix
from stream_nb.engine.records.input import Input, fingerprints
from stream_nb.engine.records.outcome import per_row
from stream_nb.engine.windows.chains import ANY_PARTITION, STORED
from stream_nb.formats.metadata import KEY, spelled_as_json
from stream_nb.model.arrays import Indexes, Structured
from stream_nb.settings.engine import EngineSettings
from stream_nb.table.columns import Column
from stream_nb.table.envelope import read_ids
from stream_nb.table.events import Events
from stream_nb.table.rejection import RejectedError
from stream_nb.table.times import NO_TIME
from stream_nb.values import id_text


def own_times(given: Input) -> Indexes:
    """A time that an event states counts as stated, so that no worker's clock bears on a value."""
    return given.times if given.events.times is None else given.events.times


def column_of(events: Events, name: str, settings: EngineSettings) -> Column:
    """A field, named as a feature is or else by its whole path."""
    under = settings.events.features
    inner = events.lookup(f"{under}.{name}") if under else None
    absent = Column(lambda: [None] * len(events))
    return inner if inner and has_values(inner) else events.lookup(name) or absent


def has_values(column: Column) -> bool:
    """Whether any row has a value."""
    return column.values.count(None) < len(column.values)


def entries(
    given: Input, by: str, per: str, settings: EngineSettings, partitions: int
) -> Structured:
    """Each row as an entry of the windows by this field. One without it, or a time, has key 0.

    A row is given a fault if the field is no key, or with several partitions not its record's.
    """
    events, source, limit = given.events, given.source, settings.limits.id_bytes
    values = read_ids(column_of(events, by, settings), limit, events.faults, f"key {by!r}")
    keys = _texts(values, len(events))
    for row, its in _keyed_otherwise(events, keys).items() if partitions > 1 else ():
        events.faults.setdefault(row, _wrong_key(by, keys[row] or "", its, partitions))
    made = np.zeros(len(events), STORED)
    made["time"] = times = own_times(given)
    if events.tenants and per:
        made["tenant"] = _hashes([*events.tenants.names, None]).take(events.tenants.codes)
    hashes = _hashes(keys)
    made["key"] = np.where((times == NO_TIME) | (hashes == 0), 0, hashes ^ mix(made["tenant"]))
    made["partition"] = per_row(source.partitions, events, source.partition)
    if source.partitions is not None:  # A replay of a topic, whose keys nothing has checked.
        made["partition"][list(_keyed_otherwise(events, keys))] = ANY_PARTITION
    if events.ids is not None:
        made["id"] = _hashes(events.id_texts)
        made["fingerprint"] = fingerprints(given.batch, events)
    return made


def _texts(values: list[str | None] | None, size: int) -> list[str | None]:
    """Keys are compared as ids are, so that 7 and "7" are one."""
    if values is None:
        return [None] * size
    kinds = set(map(type, values))
    return values if kinds == {str} else list(map(str if kinds == {int} else id_text, values))


def _hashes(texts: list[str | None]) -> Keys:
    """0 stands for none."""
    if all(texts):
        return hash_ids(texts)  # type: ignore[arg-type]
    return np.where(list(map(bool, texts)), hash_ids([t or "" for t in texts]), np.uint64(0))


def _keyed_otherwise(events: Events, keys: list[str | None]) -> dict[int, str | None]:
    """The rows whose records have another key than theirs, each with its record's."""
    column = events.lookup(KEY)
    sent = _texts(column.values if column else None, len(events))
    if sent == keys:
        return {}
    return {
        row: its
        for row, (key, its) in enumerate(zip(keys, sent, strict=True))
        if key and key != its and not (its and key == id_text(spelled_as_json(its)))
    }


def _wrong_key(by: str, key: str, its: str | None, partitions: int) -> RejectedError:
    """Only if it is the record's key do all events of a key come to one shard."""
    has = f"the key {its[:60]!r}" if its else "no key"
    return RejectedError(
        f"{by!r} is {key[:60]!r}, but the record has {has}; with {partitions} partitions, "
        f"a window by {by!r} is right only if that is the record's key"
    )
