"""`stream-nb status`."""

import json as json_text
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from consumers.admin.status import read_status
from stream_nb.cli.service import NO_FLAGS, ServiceFlags


def status(
    *, json: Annotated[bool, Parameter(negative=())] = False, flags: ServiceFlags = NO_FLAGS
) -> None:
    """Show the owner, lag, checkpoint age and accuracy of each partition.

    Args:
        json: Print one JSON object.
    """
    with flags.explaining():
        found = read_status(flags.load())
    if json:
        print(json_text.dumps(asdict(found), indent=2))
    else:
        Console().print(found)
