"""`stream-nb status`."""

import json as json_text
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.text import Text

from consumers.admin.status import read_status
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.report.text_tables import printable


def status(
    *, json: Annotated[bool, Parameter(negative=())] = False, flags: ServiceFlags = NO_FLAGS
) -> None:
    """Say whether the service is well, and show each partition's owner, lag and accuracy.

    Args:
        json: Print one JSON object.
    """
    with flags.explaining():
        found = read_status(flags.load())
    if json:
        print(json_text.dumps({"well": not found.concerns, **asdict(found)}, indent=2))
    else:
        style = "yellow" if found.concerns else "green"
        Console().print(Text(printable(found.headline()), style), end="\n\n", soft_wrap=True)
        Console().print(found)
