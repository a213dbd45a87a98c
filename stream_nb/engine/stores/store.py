"""Stores: all that a shard keeps. Each gives its changes, and restores from them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import msgspec

from stream_nb.errors import DamagedError

Change = tuple[str, bytes | None]
"""A key and its new value. None deletes it."""

pack = msgspec.msgpack.Encoder().encode


def unpack[Value](data: bytes | None, kind: type[Value]) -> Value:
    """Stored MessagePack, checked against its type."""
    try:
        return msgspec.msgpack.decode(data or b"", type=kind)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"the stored state is damaged or newer: {error}") from None


class Store(Protocol):
    """What a commit knows of a model, the counts, or the waiting events."""

    def changes(self, whole: bool) -> Iterable[Change]:
        """What has changed since the last call. With `whole`, all that a restore needs."""

    def restore(self, records: Mapping[str, bytes]) -> Any:
        """Take stored changes, in the order in which they were given."""


class Counts(Counter[str]):
    """Totals by name."""

    def changes(self, whole: bool) -> Iterable[Change]:
        return [("totals", pack(dict(self)))]

    def restore(self, records: Mapping[str, bytes]) -> None:
        self.clear()
        self.update(unpack(records.get("totals"), dict[str, int]))
