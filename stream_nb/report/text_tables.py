"""Small tables of text that read well in a terminal, in a notebook and when printed."""

import io
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from stream_nb.display import printable

if TYPE_CHECKING:  # The library loads Rich and Jinja only when it has something to show.
    from rich.console import RenderableType

GAP = 3
CONTINUED = ", continued"


class TextTable(NamedTuple):
    """A titled table. Its first `text_columns` are aligned left, and the rest right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1

    def __rich_console__(self, console: object, options: Any) -> Iterator[RenderableType]:
        """Figures that are too many for the width go on in a further table."""
        from rich import box
        from rich.table import Table
        from rich.text import Text

        cells = [[Text(printable(cell)) for cell in row] for row in (self.header, *self.rows)]
        first, *widths = (max(c.cell_len for c in column) for column in zip(*cells, strict=True))
        room = max(options.max_width - first, options.max_width // 2)
        fitting = max(sum(used <= room for used in accumulate(w + GAP for w in widths)), 1)
        count = 1 + (fitting if self.text_columns == 1 else len(widths))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for at, name in enumerate(cells[0][:count]):
            left = at < self.text_columns
            table.add_column(name, justify="left" if left else "right", overflow="fold")
        for row in cells[1:]:
            table.add_row(*row[:count])
        yield Text(printable(self.title), "bold")
        if self.rows:
            yield table
        if count < len(self.header):
            header = self.header[0], *self.header[count:]
            rows = [(row[0], *row[count:]) for row in self.rows if any(row[count:])]
            yield ""
            yield TextTable(self.title.removesuffix(CONTINUED) + CONTINUED, header, rows, self.note)
        elif self.note:
            yield Text(printable(self.note), "dim")


class Printable(ABC):
    """Something that Rich can show. `print` gives the same, without colour."""

    @abstractmethod
    def __rich_console__(self, console: object, options: object) -> Iterator[RenderableType]: ...

    def __repr__(self) -> str:
        from rich.console import Console

        text, width = io.StringIO(), shutil.get_terminal_size((100, 24)).columns
        Console(file=text, width=width, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


class Tabular(Printable):
    """Something that shows itself as tables.

    >>> class Fruit(Tabular):
    ...     def tables(self):
    ...         yield TextTable("Fruit", ("kind", "count"), [("figs", "12")])
    >>> Fruit()
    Fruit
    kind   count
    ────────────
    figs      12
    """

    @abstractmethod
    def tables(self) -> Iterator[TextTable]:
        """The tables, in reading order."""

    def __rich_console__(self, console: object, options: object) -> Iterator[RenderableType]:
        for at, table in enumerate(self.tables()):
            yield from ("", table) if at else (table,)

    def _repr_html_(self) -> str:
        from stream_nb.report.markup import parts

        return "".join(map(parts.table, self.tables()))
