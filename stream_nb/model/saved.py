"""The saved-model file: a signature, a format version, a SHA-256 checksum, then MessagePack."""

import hashlib
import os
import secrets
import shutil
import struct
from pathlib import Path
from typing import Any, Self

import msgspec

from stream_nb.errors import DamagedError, UserError
from stream_nb.model.kinds import new_learner
from stream_nb.model.learner import Learner
from stream_nb.model.snapshot import Snapshot
from stream_nb.model.statistics import PRIOR_KEY
from stream_nb.model.tenants.stored import StoredTenants
from stream_nb.settings.model import ModelSettings

SIGNATURE = b"stream-nb model\n"
VERSION = 2
"""Format 1 is the same, but never has a handover or tenants."""
HEADER = struct.Struct(f"<{len(SIGNATURE)}sH32s")

StrPath = str | os.PathLike[str]


class SavedModel(msgspec.Struct, frozen=True):
    """One model. `labels` has the Python value of each class that was not given as its name.

    `columns` names the features of an array's columns, for a model that learned from Python.
    """

    settings: ModelSettings
    snapshot: Snapshot
    labels: dict[str, str | bool | int | float] = {}
    columns: list[str] = []
    tenants: StoredTenants | None = None
    """With `settings.per`, these are the models."""

    @property
    def keys(self) -> list[str]:
        """Those of all that it has learned, or that any of its tenants has."""
        return [key for key in (self.tenants or self.snapshot).keys if key != PRIOR_KEY]

    @property
    def learned(self) -> int:
        """How many events it has learned, over all its tenants."""
        return sum(self.tenants.learned.values()) if self.tenants else self.snapshot.learned

    def learner(self) -> Learner:
        """The model, ready to use. With tenants it is empty: `SavedTenants` has theirs."""
        learner = new_learner(self.settings)
        learner.restore(self.snapshot)
        return learner


class Handover(msgspec.Struct, frozen=True):
    """Where a replay ended, so that a service can go on from there."""

    events: int
    """How many events and labels were still waiting."""
    waiting: list[bytes]
    """Those, and the ids that the join remembered, as encoded arrivals."""
    offsets: dict[str, list[int]]
    """For each topic that was replayed, the next offset in each of its partitions."""
    windows: list[bytes] = []
    """The recent events that `[derived]` looks back on, in parts."""


class SavedModels(msgspec.Struct, frozen=True):
    """Named models, the champion first, and the `[events]` settings that they read events by."""

    models: dict[str, SavedModel]
    events: dict[str, Any] = {}
    handover: Handover | None = None

    def choose(self, name: str | None = None) -> SavedModel:
        """The named model, or the champion."""
        if name is not None and name not in self.models:
            raise UserError(f"there is no model {name!r}, only {', '.join(map(repr, self.models))}")
        return self.models[next(iter(self.models)) if name is None else name]

    def to_bytes(self) -> bytes:
        """The file's contents."""
        body = msgspec.msgpack.encode(self)
        return HEADER.pack(SIGNATURE, VERSION, hashlib.sha256(body).digest()) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read a file's contents. They are data only, so nothing in them is run."""
        if len(data) < HEADER.size or not data.startswith(SIGNATURE):
            raise DamagedError("it is not a saved stream-nb model")
        _, version, checksum = HEADER.unpack_from(data)
        if version not in (1, VERSION):
            raise DamagedError(f"it has format version {version}; upgrade stream-nb to open it")
        body = memoryview(data)[HEADER.size :]
        if hashlib.sha256(body).digest() != checksum:
            raise DamagedError("it is damaged: its checksum does not match")
        try:
            saved = msgspec.msgpack.decode(body, type=cls)
        except (ValueError, RecursionError) as error:
            raise DamagedError(f"it is damaged: {error}") from None
        if not saved.models:
            raise DamagedError("it holds no model")
        return saved

    def save(self, path: StrPath) -> None:
        """Write the file whole or not at all. One that it replaces passes on its permissions."""
        target = Path(path)
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(self.to_bytes())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from None
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file."""
        with Path(path).open("rb") as file:
            start = file.read(len(SIGNATURE))
            data = start + file.read() if start == SIGNATURE else start
        try:
            return cls.from_bytes(data)
        except DamagedError as error:
            raise DamagedError(f"cannot open {path}: {error}") from None
