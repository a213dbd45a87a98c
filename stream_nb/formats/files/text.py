"""Text as UTF-8, in blocks of whole lines."""

import codecs
from typing import IO

import numpy as np

from stream_nb.formats.files.context import Context

BLOCK = 5 << 20
LONGEST_LINE = 1 << 26
ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
"""In order of preference, where several fit."""


class Blocks:
    """Reads whole lines, each ending in a line feed whatever the file's line ends are.

    Unless `strict`, as for JSON, the text is Unicode, and a bad byte is left to its line's parser.
    """

    def __init__(self, stream: IO[bytes], context: Context, *, strict: bool = True) -> None:
        self._stream, self._context, self._strict = stream, context, strict
        self._encoding = context.options.encoding
        self._decoder = _decoder(self._encoding)
        self.size, self.ended = BLOCK, False
        self._ahead = self._rest = b""
        self._ahead = self._lines().removeprefix(codecs.BOM_UTF8)
        if b"\0" in self._ahead[:12]:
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
                piece = self._stream.read(self.size)
                self.ended = len(piece) < self.size
                if not (self._encoding or piece.isascii()):
                    piece += self._stream.readline(LONGEST_LINE)
                    self._choose_encoding(piece.removesuffix(b"\n") if len(piece) % 2 else piece)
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
        except UnicodeError:
            raise self._not_text() from None
        if b"\r" in block:
            block = _with_line_feeds(block)
        return block + b"\n" if block and not block.endswith(b"\n") else block

    def _choose_encoding(self, sample: bytes) -> None:
        """Judge by the first lines that are more than ASCII."""
        from charset_normalizer import from_bytes

        names = [name for name in ENCODINGS if self._strict or name.startswith("utf")]
        fits = from_bytes(sample, cp_isolation=names, threshold=1e9, preemptive_behaviour=False)
        found = {name for fit in fits for name in fit.could_be_from_charset}
        self._encoding = next((name for name in names if name in found), "utf_8")
        self._decoder = _decoder(self._encoding)
        if self._decoder:
            self._context.note(f"read as {ENCODINGS[self._encoding]}; --encoding names another")

    def _not_text(self) -> ValueError:
        if given := self._context.options.encoding:
            return self._context.error(
                f"this is not {given} text; give another --encoding, or none"
            )
        return self._context.error(
            "this is not a table: it is not all text in UTF-8, UTF-16 or Windows-1252; if it is "
            "text in another encoding, name that with --encoding"
        )


def _with_line_feeds(text: bytes) -> bytes:
    codes = np.frombuffer(text, np.uint8)
    if (codes.take(np.flatnonzero(codes == 13) + 1, mode="clip") == 10).all():
        return text.replace(b"\r", b"")  # Several times as fast as replacing two bytes.
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _decoder(encoding: str | None) -> codecs.IncrementalDecoder | None:
    """None for UTF-8, which needs no change."""
    codec = codecs.lookup(encoding or "utf-8")
    return None if codec.name == "utf-8" else codec.incrementaldecoder()
