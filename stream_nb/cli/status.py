"""`stream-nb status`."""

from rich.console import Console
from rich.text import Text

from consumers.admin.status import read_status
from stream_nb.cli.options import Switch
from stream_nb.cli.output import print_json
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.display import printable


def status(
    *, tenant: str | None = None, json: Switch = False, flags: ServiceFlags = NO_FLAGS
) -> None:
    """Say whether the service is well, and show each partition's owner, lag and accuracy.

    Args:
        tenant: With model.per, show this tenant's scores in place of the worst tenants'.
        json: Print one JSON object.
    """
    with flags.explaining():
        found = read_status(flags.load(), tenant)
    if json:
        print_json(found.to_dict())
    else:
        style = "yellow" if found.concerns else "green"
        Console().print(Text(printable(found.headline()), style), end="\n\n", soft_wrap=True)
        Console().print(found)
