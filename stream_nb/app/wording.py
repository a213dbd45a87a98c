"""The library's messages name paths, flags and settings. These name what is in the page."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from stream_nb.formats.files.chunk import Remarks

FOLDER_PREFIX = "stream-nb-app-"
READING = {
    "encoding": "Encoding",
    "separator": "Separator",
    "decimal": "Decimal mark",
    "skip_lines": "Lines to skip",
    "columns": "Column names",
    "sheet": "Sheet",
    "numeric": "Read as numbers",
}
CHOICES = {
    "label": "Label",
    "folds": "Folds",
    "holdout": "Share to test on",
    "delay": "Label delay",
    "categorical": "Category",
}
HEADER_IN_DOUBT = (
    "The header may be misread, and then these figures mean nothing. Look at Rows. If it is "
    "wrong, set “Lines to skip” or “Column names”, under “How to read it”."
)
IGNORE = re.compile(r'set events\.ignore = \[(".*")\]$')

_FOLDER = re.compile(re.escape(str(Path(tempfile.gettempdir(), FOLDER_PREFIX))) + r"\w+\W\w+\W")
_FLAGS = {f"--{key.replace('_', '-')}": name for key, name in (READING | CHOICES).items()}
_FLAG = re.compile(rf"(?<!\S)({'|'.join(_FLAGS)})\b")
_LIMIT = re.compile(r"limits\.(\w+)")
_ELSEWHERE = re.compile(r"(?<!\S)(--[a-z]{2}|(events|labels|model)\.[a-z_]+\b(?!\.|'))")
"""A flag or a setting that the page has no control for."""


def plainly(message: str) -> str:
    """A message without the visitor's folder, and with controls in place of flags and settings.

    Advice that the page gives no way to follow is left out.

    >>> plainly("every label is 'ok'; if only exceptions are labelled, set labels.default")
    "every label is 'ok'"
    >>> plainly("no header was found; give --columns")
    'no header was found; fill in “Column names”, under “How to read it”'
    """
    message = IGNORE.sub("untick it under Columns", _FOLDER.sub("", message))
    message = re.sub(r" \(limits\.\w+\)", "", message)
    message = _LIMIT.sub(lambda limit: f"the limit on {limit[1].replace('_', ' ')}", message)
    about_reading = any(_FLAGS[flag] in READING.values() for flag in _FLAG.findall(message))
    message = re.sub(r"\bgive (--[a-z-]+) (\d+|comma|point)\b", r"set \1 to \2", message)
    message = re.sub(r"\bgive (?=--)", "fill in ", message)
    cause, *advice = _FLAG.sub(lambda flag: f"“{_FLAGS[flag[0]]}”", message).split("; ")
    message = "; ".join([cause, *(each for each in advice if not _ELSEWHERE.search(each))])
    return f"{message}, under “How to read it”" if about_reading else message


def doubts_header(remarks: Remarks) -> bool:
    return any("--skip-lines" in note or "--columns" in note for note in remarks.notes)


def plain_remarks(remarks: Remarks) -> Remarks:
    bad = [row._replace(source=Path(row.source).name) for row in remarks.first_bad]
    return replace(remarks, first_bad=bad, notes=list(map(plainly, remarks.notes)))
