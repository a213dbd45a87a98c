"""Decoded rows kept on disk, to go through many times in memory that does not grow."""

import pickle
import tempfile
from collections.abc import Iterator

IN_MEMORY = 64 << 20


class Spool[Item]:
    """Append, then iterate, one pass at a time. The file has no name, so nothing else alters it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._count = 0

    def append(self, item: Item) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def close(self) -> None:
        self._file.close()
