"""A saved model, as a command's flags choose it."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from stream_nb.errors import UserError
from stream_nb.model.saved import SavedModels


def load_model(path: Path, name: str | None, explain: int | None) -> SavedModels:
    """The file, in which the named model or the champion explains by so many features."""
    if explain is not None and explain < 0:
        raise UserError(f"--explain is a number of features, so it can't be {explain}")
    file = SavedModels.load(path)
    chosen = file.choose(name)
    if explain is not None:
        chosen = replace(chosen, settings=dataclasses.replace(chosen.settings, explain=explain))
    return replace(file, models=file.models | {name or next(iter(file.models)): chosen})
