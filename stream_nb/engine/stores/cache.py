"""A local copy of what is too large for memory. It is rebuilt from Kafka, so it is never synced."""

import sqlite3
import weakref
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from typing import Any

from stream_nb.errors import UserError

MEMORY_KILOBYTES = 4_000


class Cache(MutableMapping[str, bytes]):
    """SQLite's temporary database: in memory while small, then in a file that has no name.

    >>> cache = Cache()
    >>> cache["a"] = b"1"
    >>> dict(cache)
    {'a': b'1'}
    """

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, connection.close)
        connection.executescript(
            f"""PRAGMA page_size = 16384; PRAGMA cache_size = -{MEMORY_KILOBYTES};
            PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF;
            CREATE TABLE cache (key TEXT PRIMARY KEY, value BLOB)"""
        )
        return connection

    def __getitem__(self, key: str) -> bytes:
        found: list[bytes] = self._run("SELECT value FROM cache WHERE key = ?", key)
        if not found:
            raise KeyError(key)
        return found[0]

    def __setitem__(self, key: str, value: bytes) -> None:
        self._run("REPLACE INTO cache VALUES (?, ?)", key, value)

    def __delitem__(self, key: str) -> None:
        self._run("DELETE FROM cache WHERE key = ?", key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._run("SELECT key FROM cache"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def size_of(self, key: str) -> int:
        """The length of a key's value, which is not read for it; 0 if there is none."""
        return sum(self._run("SELECT length(value) FROM cache WHERE key = ?", key))

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return [row[0] for row in self._connection.execute(statement, values)]
        except sqlite3.OperationalError as error:
            raise UserError(
                f"can't keep the waiting events on disk: {error}. "
                "Name a folder that has room in the variable TMPDIR"
            ) from None
