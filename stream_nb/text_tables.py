"""Small tables of text that read well in a terminal, in a notebook and when printed."""

import html
import io
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.console import RenderableType


def printable(text: str) -> str:
    """Spell out control characters, so that data can't forge a line or drive a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class TextTable(NamedTuple):
    """A titled table. Its first `text_columns` are aligned left, and the rest right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1

    def __rich__(self) -> "RenderableType":
        from rich import box
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, name in enumerate(self.header):
            justify = "left" if at < self.text_columns else "right"
            table.add_column(Text(printable(name)), justify=justify, overflow="fold")  # type: ignore[arg-type]
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        note = [Text(self.note, "dim")] if self.note else []
        return Group(Text(printable(self.title), "bold"), *([table] if self.rows else []), *note)

    def html(self) -> str:
        """The table as markup in which every cell stays text."""

        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ("left" if at < self.text_columns else "right" for at in range(len(cells)))
            marked = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(marked)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        table = f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        note = f"<p><small>{html.escape(self.note)}</small></p>" if self.note else ""
        return f"<h4>{html.escape(self.title)}</h4>{table if self.rows else ''}{note}"


class Tabular(ABC):
    """Something that shows itself as tables."""

    @abstractmethod
    def tables(self) -> Iterator[TextTable]:
        """The tables, in reading order."""

    def __rich_console__(self, console: object, options: object) -> "Iterator[RenderableType]":
        for at, table in enumerate(self.tables()):
            if at:
                yield ""
            yield table

    def __repr__(self) -> str:
        from rich.console import Console

        text, width = io.StringIO(), shutil.get_terminal_size((100, 24)).columns
        Console(file=text, width=width, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables())
