"""`stream-nb check`."""

import sys

from rich.console import Console
from rich.text import Text

from consumers.admin.check import check as findings_of
from stream_nb.cli.options import Switch
from stream_nb.cli.output import print_json
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.display import printable

STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def check(*, json: Switch = False, flags: ServiceFlags = NO_FLAGS) -> None:
    """Try the settings against the cluster: connection, topics, permissions and input.

    It changes nothing. If anything would stop a worker, the exit status is 1.

    Args:
        json: Print one JSON object.
    """
    console, findings = Console(soft_wrap=True), []
    for finding in findings_of(flags.load()):
        findings.append(finding)
        if not json:
            about, result, message = finding
            line = (f"{result:<8}", STYLES[result]), f" {about:<12} {printable(message)}"
            console.print(Text.assemble(*line))
    passed = all(finding.result != "failed" for finding in findings)
    if json:
        listed = [finding._asdict() for finding in findings]
        print_json({"passed": passed, "findings": listed})
    if not passed:
        sys.exit(1)
