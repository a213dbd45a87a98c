"""What a format's parser is told: the options, and the names that the settings use for columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from stream_nb.errors import UserError
from stream_nb.formats.files.chunk import Remarks
from stream_nb.formats.files.declarations import INDEX, Declarations
from stream_nb.formats.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_nb.settings.events import EventSettings
    from stream_nb.settings.model import ModelSettings

MOST_COLUMNS = 50_000


def loosely(name: str) -> str:
    """A name without its letter case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def no_pattern(name: str) -> str:
    """A column's name, with an underscore if Polars would take it to stand for other columns."""
    return re.sub(r"(?s)^(\*|\^.*\$)$", r"\1_", name)


def respell(names: Sequence[str], known: Iterable[str]) -> list[str]:
    """Give each name the known spelling that it, and no other name, loosely matches."""
    known = list(known)
    present, exact = set(names), set(known)
    spellings = {loosely(name): name for name in reversed(known) if name not in present}
    keys = [loosely(name) for name in names]
    counts = Counter(keys)
    return [
        spellings.get(key, name) if counts[key] == 1 and name not in exact else name
        for name, key in zip(names, keys, strict=True)
    ]


@dataclass(frozen=True)
class Fields:
    """What the settings say about columns.

    A column that loosely matches a `known` or `verbatim` name takes that spelling. Those that are
    `verbatim`, such as ids and declared categories, are never read as numbers; nor are those that
    the files have `declared` to be categorical.
    """

    known: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()
    all_verbatim: bool = False
    missing: tuple[object, ...] = ()
    declared: Declarations = field(default_factory=Declarations)

    @classmethod
    def of(
        cls, events: EventSettings, models: Iterable[ModelSettings], also: Iterable[str] = ()
    ) -> Self:
        """The names that these settings use, and any others that are known."""
        known = [*events.include, *events.ignore, *events.ranges, *also]
        known += [events.time] if events.time else []
        verbatim = [events.label, events.id]
        prefix = f"{events.features}." if events.features else ""
        known += [each.field for each in events.derived.values() if each.field]
        verbatim += [each.by for each in events.derived.values() if each.by]
        every = False
        for model in models:
            known += [*model.counts, *model.bins]
            verbatim += [model.per] if model.per else []
            every |= model.default_kind == "categorical"
            verbatim += [prefix + name for name in (*model.categorical, *model.text)]
        return cls(tuple(known), tuple(verbatim), every, tuple(events.missing))

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that the settings use."""
        return self.verbatim + self.known

    def keeps(self, column: str) -> bool:
        """Whether a column's text must stay as written. A name covers what is under it."""
        covers = (column == name or column.startswith(f"{name}.") for name in self.verbatim)
        return self.all_verbatim or column in self.declared.categorical or any(covers)


@dataclass
class Context:
    """What each format's parser needs to know about the file at hand, and where it reports."""

    source: str
    options: ReadOptions
    fields: Fields
    remarks: Remarks
    floats: bool = False
    spelling: dict[str, str] = field(default_factory=dict)

    @property
    def declared(self) -> Declarations:
        """What the files have said about their columns."""
        return self.fields.declared

    def error(self, message: str) -> UserError:
        """An error that names the file."""
        return UserError(f"{self.source}: {message}")

    def note(self, message: str) -> None:
        """A note that names the file."""
        self.remarks.note(f"{self.source}: {message}")

    def name_columns(self, header: Sequence[str]) -> list[str]:
        """Distinct names, spelled as in the settings or in the files read before."""
        if len(header) > MOST_COLUMNS:
            raise self.error(f"there are {len(header):,} columns; the limit is {MOST_COLUMNS:,}")
        written = [cell.strip() or f"column_{number}" for number, cell in enumerate(header, 1)]
        written = list(map(no_pattern, written))
        name, count = Counter(written).most_common(1)[0]
        if count > 1:
            raise self.error(
                f"{count} columns are named {name!r}; rename one, or if that row is not the "
                "header give --skip-lines or --columns"
            )
        names = self.spell(written)
        first_named = next((at for at, cell in enumerate(header) if cell.strip()), 0)
        for at, (name, cell) in enumerate(zip(names, header, strict=True)):
            if at < first_named or (cell and INDEX.fullmatch(cell)):
                self.declared.index.append(name)
        return names

    def spell(self, written: Sequence[str]) -> list[str]:
        """Each name as the settings or the files read before spell it."""
        names = respell(written, [*self.fields.names, *self.spelling])
        for name, original in zip(names, written, strict=True):
            self.spelling.setdefault(name, original)
        return names
