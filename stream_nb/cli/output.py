"""What several commands print in the same way."""

import json
from collections.abc import Iterable

from rich.console import Console

from stream_nb.display import printable


def print_json(values: object) -> None:
    """What `--json` prints, on standard output."""
    print(json.dumps(values, indent=2))


def print_notes(notes: Iterable[str]) -> None:
    """Notes on the input, on standard error. They may quote it, control characters and all."""
    for note in notes:
        standard_error().print(printable(note))


def standard_error() -> Console:
    """A console on which text is never markup."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
