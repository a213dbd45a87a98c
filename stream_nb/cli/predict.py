"""`stream-nb predict`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from stream_nb import replay as history
from stream_nb.cli.options import NO_READ_FLAGS, ReadFlags, Switch
from stream_nb.cli.output import print_notes, standard_error
from stream_nb.cli.progress import progress_bar
from stream_nb.cli.saved import load_model
from stream_nb.display import several
from stream_nb.errors import UserError
from stream_nb.formats.files.destination import refuse_overwriting


def predict(
    model: Path,
    /,
    *files: str,
    predictions: Annotated[str, Parameter(alias=("--output", "-o"), show_default=False)] = "-",
    name: str | None = None,
    explain: int | None = None,
    time: str | None = None,
    json: Switch = False,
    reading: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Append a saved model's predictions to a file's rows.

    Args:
        model: A file from `replay --save`, `model export` or `save()`.
        files: Any files that replay reads. "-" is standard input.
        predictions: A .csv, .tsv, .jsonl or .parquet file to write. By default, standard output.
        name: Which of the file's models to use. By default, the champion.
        explain: Add the runner-up, and so many features' contributions to the log odds.
        time: The field with each row's time, for derived features. By default, the model's own.
        json: Write JSON Lines, whatever the input is.
    """
    if not files:
        raise UserError('name a file after the model, or "-" for standard input')
    refuse_overwriting([model], predictions)
    with progress_bar() as progress:
        events, remarks = history.predict(
            load_model(model, name, explain),
            files,
            predictions,
            name=name,
            json=json,
            time=time,
            reading=reading,
            progress=progress,
        )
    print_notes(remarks.lines)
    rejected = f" Rejected: {remarks.bad:,}." if remarks.bad else ""
    standard_error().print(f"Predicted {several(events, 'row')}.{rejected}", style="dim")
