"""`stream-nb inspect`."""

import json as json_text
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console

from stream_nb.model.saved import SavedModels
from stream_nb.report.summary import ModelSummary


def inspect(
    model: Path,
    /,
    *,
    json: Annotated[bool, Parameter(negative=())] = False,
    name: str | None = None,
) -> None:
    """Show what a saved model has learned.

    Args:
        model: A file from `replay --save`, `model export` or `save()`.
        json: Print one JSON object, with every class and feature.
        name: Which of the file's models to show. By default, the champion.
    """
    summary = ModelSummary.of(SavedModels.load(model).choose(name).learner())
    if json:
        print(json_text.dumps(summary.to_dict(), indent=2))
    else:
        Console().print(summary)
