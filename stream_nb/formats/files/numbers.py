"""Numbers as spreadsheets write them: decimal commas, thousands separators, other minus signs."""

from collections.abc import Iterator
from itertools import compress
from typing import cast

import numpy as np
import polars as pl

from stream_nb.formats.files.chunk import Chunk
from stream_nb.formats.files.context import Context, Fields
from stream_nb.values import LARGEST

GAP = " \u00a0\u202f'"
PLAIN = r"^\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*$"
NEGATIVE = r"^\s*(?:\u2212([0-9][0-9.,]*)|\(([0-9][0-9.,]*)\)|([0-9][0-9.,]*)-)\s*$"
NUMBER_LIKE = r"^[\W\d]*\d[\W\deE]*(?: \p{L}{1,3})?$"
MARKED = rf"[,(\u2212{GAP}]|[0-9]-"
LOOKED_AT = 100
DECORATED = r"^(?:-?[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*(?: ?[%$€£]| \p{L}{1,3}))$"


def _written_with(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{GAP}][0-9]{{3}})+)"
    return rf"^\s*[-+]?{whole}(?:[{decimal}][0-9]+)?(?:[eE][-+]?[0-9]+)?\s*$"


STYLES = {"comma": _written_with(",", "."), "point": _written_with(".", ",")}


def as_floats(frame: pl.DataFrame, fields: Fields) -> pl.DataFrame:
    """The frame with Float64 for each text column in which that changes no value's meaning.

    >>> frame = pl.DataFrame({"size": ["1.5"], "zip": ["80331"], "town": ["Ulm"]})
    >>> as_floats(frame, Fields(verbatim=("zip",))).row(0)
    (1.5, '80331', 'Ulm')
    """
    if not (names := _texts(frame, fields)):
        return frame
    likely = [column.name for column in _numbers(frame[:1], names)]  # Most words fail at once.
    return frame.with_columns(_numbers(frame, likely))


def in_range(numbers: pl.Series) -> bool:
    """Whether these are all numbers as text too, which "inf", "nan" and "12e456" are not."""
    low, high, total = cast(list[float], [numbers.min() or 0, numbers.max() or 0, numbers.sum()])
    return low >= -LARGEST and high <= LARGEST and total == total


def has_decimal_commas(texts: pl.DataFrame) -> bool:
    """Whether some value may be such a number. Then "1.234" in any column may be a thousand."""
    return pl.concat(texts.get_columns()).str.contains(r"^\s*[-+]?[0-9.]+,[0-9]+\s*$").any()


def _texts(frame: pl.DataFrame, fields: Fields) -> list[str]:
    return [name for name in frame.select(pl.col(pl.String)).columns if not fields.keeps(name)]


def _numbers(frame: pl.DataFrame, names: list[str]) -> list[pl.Series]:
    """Those of the named columns that hold only numbers and gaps, as numbers."""
    if not names:
        return []
    texts = frame[names]
    pairs = zip(texts.cast(pl.Float64, strict=False), texts, strict=True)
    return [new for new, old in pairs if new.null_count() == old.null_count() and in_range(new)]


def with_plain_numbers(chunks: Iterator[Chunk], context: Context) -> Iterator[Chunk]:
    """A text table with its numbers written as JSON would write them."""
    styles = NumberStyles(context)
    for chunk in chunks:
        yield styles.rewrite(chunk) if len(chunk.lines) else chunk


class NumberStyles:
    """Rewrites one file's numbers plainly. A column's style is settled by its first clear value.

    A value that can be read two ways, in a column that nothing else settles, is an error.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.styles: dict[str, str] = {}
        self.fractional: set[str] = set()
        """The columns in which a point has been read as the decimal mark."""
        self.looked = False

    def rewrite(self, chunk: Chunk) -> Chunk:
        """The chunk with plain numbers in its text columns."""
        frame = chunk.frame
        typed = as_floats(frame, self.context.fields)
        worded = self._number_like(typed)
        odd = {column.name for column in worded if column.str.contains(MARKED).any()}
        # Plain numbers are in doubt only beside decimal commas.
        in_doubt = odd or "comma" in (self.context.options.decimal, *self.styles.values())
        columns = self._number_like(frame) if in_doubt else worded
        columns = [_signed(column) if column.name in odd else column for column in columns]
        if self.context.options.decimal:
            self.styles = {column.name: self.context.options.decimal for column in columns}
        unsettled = [column for column in columns if column.name not in self.styles]
        unclear = [column for column in unsettled if column.name in odd and self._settle(column)]
        for column in unclear:
            if len(found := set(self.styles.values())) != 1:
                self._refuse(chunk, column)
            self.styles[column.name] = found.pop()
        if "comma" in self.styles.values():
            for column in unsettled:
                if column.name not in self.styles and self._settle(column):
                    self._refuse(chunk, column)
        changed = [
            self._plain(chunk, column) if column.name in self.styles else column
            for column in columns
            if column.name in odd or self.styles.get(column.name) == "comma"
        ]
        if changed:
            frame, typed = frame.with_columns(changed), typed.with_columns(changed)
        self._find_fractions(typed)
        if not self.looked:
            self.looked = True
            for column in columns:
                self._note_decorated(chunk, frame[column.name].head(1000))
        return chunk._replace(rows=frame, typed=typed)

    def _find_fractions(self, typed: pl.DataFrame) -> None:
        floats = typed.select(pl.col(pl.Float64)).columns
        if names := [name for name in floats if name not in self.fractional]:
            numbers = typed[names].to_numpy()
            self.fractional.update(compress(names, (np.floor(numbers) < numbers).any(axis=0)))

    def _plain(self, chunk: Chunk, column: pl.Series) -> pl.Series:
        style = self.styles[column.name]
        fits = column.str.contains(STYLES[style]).fill_null(False)
        if style == "comma" and not self.context.options.decimal:
            if column.name in self.fractional and column.str.contains("[0-9][.,][0-9]").any():
                self._refuse(chunk, column)
            with_points = column.filter(column.str.contains(".", literal=True) & fits)
            if with_points.str.contains("^[^,]*$").any():
                self.context.note(
                    f"{column.name!r} has decimal commas, so its points are read as marks of "
                    "thousands, as in 1.234 for 1234"
                )
        marks = dict.fromkeys(GAP, "") | ({".": "", ",": "."} if style == "comma" else {",": ""})
        return column.str.replace_many(marks).zip_with(fits, column)

    def _number_like(self, frame: pl.DataFrame) -> list[pl.Series]:
        """The text columns that a sample of their values does not show to be words."""
        if not (texts := _texts(frame, self.context.fields)):
            return []
        sample = frame[texts].gather_every(frame.height // LOOKED_AT + 1)
        shares = sample.select(pl.all().str.contains(NUMBER_LIKE).mean().fill_null(1)).row(0)
        pairs = zip(texts, shares, strict=True)
        return [frame[name] for name, share in pairs if share > 0.25 or name in self.styles]

    def _settle(self, column: pl.Series) -> bool:
        """Record the style of a column of numbers, if it shows. True if it is ambiguous."""
        comma, point = (column.str.contains(style) for style in STYLES.values())
        if 2 * (comma | point).sum() <= column.count():
            return False
        if (comma & ~point).any() or (point & ~comma).any():
            style = "comma" if (comma & ~point).sum() > (point & ~comma).sum() else "point"
            self.styles[column.name] = style
            return False
        ambiguous = (comma & column.str.contains("[.,]")).any()
        if not ambiguous and (comma & ~column.str.contains(PLAIN)).any():
            self.styles[column.name] = "point"
        return ambiguous

    def _refuse(self, chunk: Chunk, column: pl.Series) -> None:
        index = (column.str.contains(STYLES["comma"]) & column.str.contains("[.,]")).arg_true()[0]
        raise self.context.error(
            f"line {chunk.lines[index]}: {column[index]!r} in {column.name!r} can be read two "
            "ways; give --decimal comma or --decimal point"
        )

    def _note_decorated(self, chunk: Chunk, column: pl.Series) -> None:
        decorated = np.flatnonzero(column.str.contains(DECORATED).fill_null(False))
        amounts = len(decorated) and len(decorated) + column.str.contains(PLAIN).sum()
        if 2 * amounts > column.count():
            index = int(decorated[0])
            self.context.note(
                f"values of {column.name!r} such as {column[index]!r} (line {chunk.lines[index]}) "
                "are read as categories; write them as plain numbers if they are amounts"
            )


def _signed(column: pl.Series) -> pl.Series:
    """Negatives in brackets, with the sign last or with a typeset minus, written plainly."""
    return (
        column.str.replace(NEGATIVE, "-$1$2$3") if column.str.contains(NEGATIVE).any() else column
    )
