"""`stream-nb resend`."""

import sys
from contextlib import closing

from rich.console import Console

from consumers.admin.resend import REFUSALS, Resender
from consumers.kafka import connect
from stream_nb.cli.options import Switch
from stream_nb.cli.output import print_json
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.cli.spans import EVERYTHING, Span


def resend(
    *,
    yes: Switch = False,
    again: Switch = False,
    span: Span = EVERYTHING,
    json: Switch = False,
    flags: ServiceFlags = NO_FLAGS,
) -> None:
    """Send dead letters back to where they came from, each at most once.

    Args:
        yes: Send them. Without this, it only shows what it would do.
        again: Also take those that were resent, and then rejected once more.
        json: Print one JSON object.
    """
    settings, bounds = flags.load(), span.bounds()
    with flags.explaining(), closing(connect(settings.kafka)) as cluster:
        summary = Resender(cluster, settings, really=yes, again=again).run(span.reason, *bounds)
    if json:
        print_json(summary.to_dict())
    else:
        Console().print(summary)
    if yes and summary.total(*REFUSALS):
        sys.exit(1)
