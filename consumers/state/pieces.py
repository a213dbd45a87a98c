"""Bytes of any size, as records that fit the broker's limit and reveal any loss or damage."""

import struct
import zlib
from typing import NamedTuple

from stream_nb.errors import UserError

MAGIC = b"SNBS"
FORMAT_VERSION = 2
HEADER = struct.Struct("<4sHQII")  # magic, version, serial, index, count
CHECKSUM = struct.Struct("<I")  # CRC-32 of all that comes before it


class Damaged(Exception):
    """Stored state is incomplete or corrupt. The message says how."""


class Piece(NamedTuple):
    """Piece `place` of `total`, of the whole that has this serial number."""

    serial: int
    place: int
    total: int
    data: bytes
    version: int = FORMAT_VERSION


def split(whole: bytes, serial: int, room: int) -> list[bytes]:
    """Record values of at most `room` bytes each."""
    size = room - HEADER.size - CHECKSUM.size
    starts = range(0, len(whole) or 1, size)
    return [
        seal(Piece(serial, place, len(starts), whole[start : start + size]))
        for place, start in enumerate(starts)
    ]


def seal(piece: Piece) -> bytes:
    body = HEADER.pack(MAGIC, piece.version, piece.serial, piece.place, piece.total) + piece.data
    return body + CHECKSUM.pack(zlib.crc32(body))


def parse(value: bytes | None) -> Piece:
    if not value or len(value) < HEADER.size + CHECKSUM.size or not value.startswith(MAGIC):
        raise Damaged("a record there was not written by stream-nb")
    body = memoryview(value)[: -CHECKSUM.size]
    if CHECKSUM.pack(zlib.crc32(body)) != value[-CHECKSUM.size :]:
        raise Damaged("a record fails its checksum")
    _, version, serial, place, total = HEADER.unpack_from(body)
    if not 1 <= version <= FORMAT_VERSION:
        raise UserError(
            f"the stored state has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Run the release that wrote it, or a later one"
        )
    return Piece(serial, place, total, bytes(body[HEADER.size :]), version)
