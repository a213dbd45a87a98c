"""The hashes by which the join compares ids and features. They are stored, so they never change.

>>> import zlib
>>> int(hash_ids(["p1"])[0]) % 2**32 == zlib.crc32(b"p1")
True
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.model.arrays import Bytes, Codes, Floats, Indexes
from stream_nb.model.batch import Batch
from stream_nb.model.compiled import inline, kernel
from stream_nb.model.keys import SEPARATOR, field_of
from stream_nb.model.strings import END, join_strings
from stream_nb.table.envelope import Tenants

Keys = NDArray[np.uint64]

_CRC = np.array([zlib.crc32(bytes([byte])) ^ zlib.crc32(b"\0") for byte in range(256)], np.uint64)
_LOW = np.uint64(0xFFFFFFFF)
_SEPARATOR = ord(SEPARATOR)


def hash_ids(ids: Sequence[str]) -> Keys:
    """A key for each id. Its low half is the id's CRC-32, which picks its join partition."""
    return _hash_ids(join_strings(ids), len(ids))


def hash_tenants(tenants: Tenants) -> Codes:
    """A number for each row's tenant, which is 0 only if it has none."""
    hashes = np.maximum(hash_ids(tenants.names) >> np.uint64(32), 1).astype(np.uint32)
    return np.append(hashes, np.uint32(0)).take(tenants.codes)


def partitions_of(keys: Keys, partitions: int) -> Indexes:
    """The join partition of each key."""
    return ((keys & _LOW) % np.uint64(partitions)).astype(np.int64)


class Digests(NamedTuple):
    """For each row, the hashes of its fields' names and of their values.

    A row's `fingerprint` stands for all of them together.
    """

    starts: Indexes
    fields: Codes
    values: Codes
    fingerprints: Codes

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """The digests of a batch's rows."""
        keys, fields = _hash_keys(join_strings(batch.keys), len(batch.keys))
        return cls(*_digest(keys, fields, *batch.cells))


def field_name(batch: Batch, field: int) -> str:
    """The name of the batch's field that has this hash."""
    _, fields = _hash_keys(join_strings(batch.keys), len(batch.keys))
    return field_of(batch.keys[int(np.argmax(fields == field))])


@inline
def mix(number: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    number = (number ^ number >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ number >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return number ^ number >> np.uint64(31)


@inline
def _absorb(digest: Any, byte: int) -> Any:
    digest = (digest ^ np.uint64(byte + 1)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ digest >> np.uint64(32)


@inline
def first_conflict(digests: Digests, one: int, other: int) -> int:
    """A field that two rows give different values, or -1. Their fields are in the same order."""
    first, size = digests.starts[other], digests.starts[other + 1] - digests.starts[other]
    guess = 0
    for mine in range(digests.starts[one], digests.starts[one + 1]):
        for step in range(size):
            theirs = first + (guess + step) % size
            if digests.fields[theirs] == digests.fields[mine]:
                if digests.values[theirs] != digests.values[mine]:
                    return int(digests.fields[mine])
                guess = theirs - first + 1
                break
    return -1


@kernel
def _hash_ids(data: Bytes, count: int) -> Keys:
    keys, at = np.empty(count, np.uint64), 0
    for index in range(count):
        crc, digest = _LOW, np.uint64(0)
        while data[at] != END:
            crc = _CRC[(crc ^ np.uint64(data[at])) & np.uint64(255)] ^ crc >> np.uint64(8)
            digest, at = _absorb(digest, data[at]), at + 1
        keys[index], at = mix(digest) & ~_LOW | crc ^ _LOW, at + 1
    return keys


@kernel
def _hash_keys(data: Bytes, count: int) -> tuple[Keys, Codes]:
    """The hash of each key, and that of its field: a counted field's name is its token."""
    keys, fields, at = np.empty(count, np.uint64), np.empty(count, np.uint32), 0
    for index in range(count):
        first, key, field, in_field = at, np.uint64(0), np.uint64(0), True
        while data[at] != END:
            key = _absorb(key, data[at])
            if data[at] == _SEPARATOR:
                in_field = at == first + 1
            elif in_field and at > first:
                field = _absorb(field, data[at])
            at += 1
        keys[index], fields[index], at = key, mix(field), at + 1
    return keys, fields


@kernel
def _digest(
    keys: Keys, field_of_key: Codes, starts: Indexes, codes: Codes, values: Floats
) -> tuple[Indexes, Codes, Codes, Codes]:
    firsts, fingerprints = np.empty(len(starts), np.int64), np.empty(len(starts) - 1, np.uint32)
    fields, sums = np.empty(len(values), np.uint32), np.empty(len(values), np.uint32)
    firsts[0] = count = 0
    for row in range(len(fingerprints)):
        whole = np.uint64(0)
        for cell in range(starts[row], starts[row + 1]):
            if np.isnan(values[cell]):
                continue
            code = codes[cell]
            if count == firsts[row] or fields[count - 1] != field_of_key[code]:
                fields[count], sums[count] = field_of_key[code], 0
                count += 1
            digest = mix(keys[code] ^ np.float64(values[cell] + 0.0).view(np.uint64))
            sums[count - 1] += digest
            whole += digest
        firsts[row + 1], fingerprints[row] = count, whole
    return firsts, fields[:count], sums[:count], fingerprints
