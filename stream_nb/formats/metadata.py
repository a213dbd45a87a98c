"""What a record has beside its value, under the paths `$key`, `$key.field` and `$header.name`.

>>> metadata = Metadata([b"k1", b'{"user": 7}'], [[("by", b"ann")], None])
>>> metadata.values("$key")[0], metadata.values("$key.user"), metadata.values("$header.by")
('k1', [None, 7], ['ann', None])
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stream_nb.formats.envelopes import unwrap_json
from stream_nb.formats.parsed import to_json
from stream_nb.formats.registry import PREFIX_BYTES, Registry
from stream_nb.table.paths import dig
from stream_nb.table.rejection import RejectedError

Headers = Sequence[tuple[str, bytes | None]]
KEY, HEADER = "$key", "$header."


def is_metadata(path: str) -> bool:
    """Whether a path names a record's key or one of its headers."""
    return path == KEY or path.startswith((f"{KEY}.", HEADER))


@dataclass
class Metadata:
    """The keys and headers of a batch's records. With `enveloped`, keys are Connect's."""

    keys: Sequence[bytes | None] | None = None
    header_lists: Sequence[Headers | None] | None = None
    registry: Registry | None = None
    enveloped: bool = False

    def key(self, record: int) -> bytes | None:
        """One record's key."""
        return self.keys[record] if self.keys else None

    def headers(self, record: int) -> dict[str, bytes | None]:
        """One record's headers. Of several with one name, the last counts."""
        return dict(self.header_lists[record] or ()) if self.header_lists else {}

    def values(self, path: str) -> list[Any]:
        """Each record's value at a path: perhaps None, or its key's RejectedError."""
        if path.startswith(HEADER):
            name = path.removeprefix(HEADER)
            return _texts([dict(its or ()).get(name) for its in self.header_lists or ()])
        field = path.removeprefix(KEY)[1:]
        keys = self._decoded_keys(as_json=bool(field) or self.enveloped)
        if field:
            return [key if isinstance(key, RejectedError) else dig(key, field) for key in keys]
        return [_as_one_value(key) if type(key) is dict else key for key in keys]

    def _decoded_keys(self, as_json: bool) -> list[Any]:
        keys = self.keys or []
        values = _texts(keys)
        prefixed: dict[bytes, list[int]] = {}
        for at, key in enumerate(keys if as_json or self.registry else ()):
            if key and self.registry and key[0] == 0 and len(key) > PREFIX_BYTES:
                prefixed.setdefault(key[:PREFIX_BYTES], []).append(at)
            elif key and as_json and not isinstance(value := unwrap_json(key), RejectedError):
                values[at] = value
        for prefix, places in prefixed.items():
            rest = [(keys[at] or b"")[PREFIX_BYTES:] for at in places]
            for at, value in zip(places, self._by_schema(prefix, rest), strict=True):
                is_bad = isinstance(value, RejectedError)
                values[at] = RejectedError(f"its key: {value}", value.reason) if is_bad else value
        return values

    def _by_schema(self, prefix: bytes, keys: list[bytes]) -> list[Any]:
        try:
            its = self.registry and self.registry.format(prefix)
        except RejectedError as fault:
            return [fault] * len(keys)
        return its.values(keys) if its else list(map(unwrap_json, keys))


def _texts(values: Sequence[Any]) -> list[Any]:
    """Bytes as text, or in hexadecimal if they are not UTF-8."""
    with suppress(TypeError, UnicodeDecodeError):
        return list(map(bytes.decode, values))
    return list(map(_text, values))


def _text(value: bytes | None) -> str | None:
    if value is None:
        return None
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def spelled_as_json(key: str) -> Any:
    """What a key stands for if it is JSON, as a quoted string or an object of one field is."""
    value = unwrap_json(key.encode())
    return _as_one_value(value) if type(value) is dict else value


def _as_one_value(key: dict[str, Any]) -> Any:
    """A key's only field. One of several fields, as a table's may be, is its JSON text."""
    return next(iter(key.values())) if len(key) == 1 else to_json(key).decode()
