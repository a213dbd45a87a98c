"""Text in blocks of whole lines."""

import io
from typing import IO

from stream_nb.files.header import Context

BLOCK = 1 << 22
LONGEST_LINE = 1 << 26


class Blocks:
    """Reads whole lines, each ending in a line feed whatever the file's line ends are."""

    def __init__(self, stream: IO[bytes], context: Context, errors: str = "strict") -> None:
        self._text = io.TextIOWrapper(stream, encoding=context.options.encoding, errors=errors)
        self._context = context
        self.ended = False
        self._ahead = ""
        self._ahead = self.read().removeprefix("\ufeff")
        if "\0" in self._ahead[:6]:
            raise self._not_text()

    def read(self) -> str:
        """The next block, after whatever was put back. Empty at the end."""
        try:
            block = self._text.read(BLOCK)
            rest = self._text.readline(LONGEST_LINE)
        except UnicodeError as error:
            raise self._not_text(error) from None
        if len(rest) == LONGEST_LINE:
            raise self._context.error(f"a line is longer than {LONGEST_LINE >> 20} MiB, the limit")
        self.ended = not rest
        block, self._ahead = "".join((self._ahead, block, rest)), ""
        return block + "\n" if block and not block.endswith("\n") else block

    def peek(self, count: int) -> list[str]:
        """Up to `count` lines of the first block, which stay unread."""
        return self._ahead.split("\n", count)[:-1]

    def skip(self, count: int) -> None:
        """Drop lines from the first block."""
        self._ahead = self._ahead.split("\n", count)[-1]

    def put_back(self, text: str) -> None:
        """Have the next block begin with this text."""
        self._ahead = text

    def _not_text(self, error: UnicodeError | None = None) -> ValueError:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f" near {error.object[max(error.start - 12, 0) : error.end + 12]!r}"
        return self._context.error(
            f"this is not {self._context.options.encoding} text{near}; name its encoding, "
            "such as --encoding cp1252 (Windows) or --encoding utf-16"
        )
