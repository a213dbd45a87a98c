"""Text as UTF-8, in blocks of whole lines."""

import codecs
from typing import IO

from stream_nb.formats.files.header import Context

BLOCK = 3 << 20
LONGEST_LINE = 1 << 26


class Blocks:
    """Reads whole lines, each ending in a line feed whatever the file's line ends are.

    Unless `strict`, bytes that are not UTF-8 are left for whoever parses their line.
    """

    def __init__(self, stream: IO[bytes], context: Context, *, strict: bool = True) -> None:
        self._stream, self._context, self._strict = stream, context, strict
        codec = codecs.lookup(context.options.encoding)
        self._decoder = None if codec.name == "utf-8" else codec.incrementaldecoder()
        self.ended = False
        self._ahead = self._rest = b""
        self._ahead = self._lines().removeprefix(codecs.BOM_UTF8)
        if b"\0" in self._ahead[:6]:
            raise self._not_text()
        self._unfinished = False

    def read(self) -> bytes:
        """The next block, after whatever was put back. Empty at the end."""
        block, self._ahead = self._ahead, b""
        if self._unfinished or not block:
            block, self._unfinished = block + self._lines(), False
        return block

    def peek(self, count: int) -> list[str]:
        """Up to `count` lines, which stay unread."""
        while not self.ended and len(self._ahead) < 4 * BLOCK and self._ahead.count(b"\n") < count:
            self._ahead += self._lines()
        return [line.decode() for line in self._ahead.split(b"\n", count)[:-1]]

    def skip(self, count: int) -> None:
        """Drop lines."""
        while count and (block := self.read()):
            *lines, self._ahead = block.split(b"\n", count)
            count -= len(lines)

    def put_back(self, lines: bytes) -> None:
        """Have the next block begin with these lines, and go on beyond them."""
        self._ahead, self._unfinished = lines, True

    def _lines(self) -> bytes:
        pieces, size, end = [self._rest], len(self._rest), 0
        try:
            while not (end or self.ended):
                if size > LONGEST_LINE:
                    limit = f"{LONGEST_LINE >> 20} MiB"
                    raise self._context.error(f"a line is longer than {limit}, the limit")
                piece = self._stream.read(BLOCK)
                self.ended = len(piece) < BLOCK
                if self._decoder:
                    piece = self._decoder.decode(piece, self.ended).encode()
                # A last carriage return may be half of a line end.
                end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
                cut = end if end and not self.ended else len(piece)
                pieces.append(memoryview(piece)[:cut])  # type: ignore[arg-type]
                self._rest, size = piece[cut:], size + cut
            block, self._rest = b"".join(pieces), b"" if self.ended else self._rest
            if self._strict and not block.isascii():
                block.decode()
        except UnicodeError as error:
            raise self._not_text(error) from None
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return block + b"\n" if block and not block.endswith(b"\n") else block

    def _not_text(self, error: UnicodeError | None = None) -> ValueError:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f" near {error.object[max(error.start - 12, 0) : error.end + 12]!r}"
        return self._context.error(
            f"this is not {self._context.options.encoding} text{near}; name its encoding, "
            "such as --encoding cp1252 (Windows) or --encoding utf-16"
        )
