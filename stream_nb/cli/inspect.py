"""`stream-nb inspect`."""

from pathlib import Path

from rich.console import Console

from stream_nb.cli.options import Switch
from stream_nb.cli.output import print_json
from stream_nb.model.saved import SavedModels
from stream_nb.report.tenants import summary_of


def inspect(
    model: Path, /, *, json: Switch = False, name: str | None = None, tenant: str | None = None
) -> None:
    """Show what a saved model has learned.

    Args:
        model: A file from `replay --save`, `model export` or `save()`.
        json: Print one JSON object, with every class and feature.
        name: Which of the file's models to show. By default, the champion.
        tenant: Which of its tenants to show. By default, the largest and the worst are listed.
    """
    summary = summary_of(SavedModels.load(model).choose(name), tenant)
    if json:
        print_json(summary.to_dict())
    else:
        Console().print(summary)
