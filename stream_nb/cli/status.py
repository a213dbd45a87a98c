"""`stream-nb status`."""

from dataclasses import asdict

from rich.console import Console
from rich.text import Text

from consumers.admin.status import read_status
from stream_nb.cli.options import Switch
from stream_nb.cli.output import print_json
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.display import printable


def status(*, json: Switch = False, flags: ServiceFlags = NO_FLAGS) -> None:
    """Say whether the service is well, and show each partition's owner, lag and accuracy.

    Args:
        json: Print one JSON object.
    """
    with flags.explaining():
        found = read_status(flags.load())
    if json:
        print_json({"well": not found.concerns, **asdict(found)})
    else:
        style = "yellow" if found.concerns else "green"
        Console().print(Text(printable(found.headline()), style), end="\n\n", soft_wrap=True)
        Console().print(found)
