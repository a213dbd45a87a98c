"""`stream-nb model export`, `import`, `reset` and `repair`."""

from pathlib import Path
from typing import Literal

from cyclopts import App

from consumers.admin.rewrite import end_hanging_transactions, repair, replace_models
from consumers.admin.stored import export_models
from stream_nb.cli.edit import drop, rename
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.display import several
from stream_nb.errors import MisfitError, UserError
from stream_nb.model.saved import SavedModels

model = App(name="model", help="Export, import, edit, reset or repair the service's model.")
model.command(rename, sort_key=2)
model.command(drop, sort_key=3)


@model.command(sort_key=0)
def export(file: Path, /, *, flags: ServiceFlags = NO_FLAGS) -> None:
    """Save the merged model and its challengers. Workers may be running.

    Args:
        file: For `inspect`, `predict`, `model import` and `stream_nb.load`.
    """
    with flags.explaining():
        saved = export_models(flags.load())
    saved.save(file)
    print(f"Exported {_learned(saved)} to {file}")


@model.command(name="import", sort_key=1)
def import_(file: Path, /, *, flags: ServiceFlags = NO_FLAGS) -> None:
    """Replace all that was learned with a saved model. Stop the workers first.

    The group keeps its position, and events go on waiting for their labels. A new group goes on
    from the end of the replay that saved the file, with the events that were waiting there.

    Args:
        file: From `replay --save`, `model export`, a periodic export or `save()`.
    """
    settings, saved = flags.load(), SavedModels.load(file)
    try:
        with flags.explaining():
            _report(replace_models(settings, saved))
    except MisfitError as misfit:
        raise UserError(f"can't import {file}: {misfit}. Change the settings to match") from None
    print(f"Imported {_learned(saved, settings.model.name)} into the group {settings.kafka.group}")


@model.command(sort_key=4)
def reset(*, flags: ServiceFlags = NO_FLAGS) -> None:
    """Forget all that was learned, by challengers too. Stop the workers first.

    The group keeps its position, and events go on waiting for their labels.
    """
    settings = flags.load()
    with flags.explaining():
        _report(replace_models(settings, None))
    print(f"The group {settings.kafka.group} starts again with an empty model")


@model.command(name="repair", sort_key=5)
def repair_(
    *, offsets: Literal["state", "group"] = "state", flags: ServiceFlags = NO_FLAGS
) -> None:
    """End a hanging transaction, or accept a loss that has stopped the workers. Keep all else.

    Args:
        offsets: Which to go on from, if the group's offsets differ from those stored with the
            model. The group's make it skip events, or predict and learn them again.
    """
    with flags.explaining():
        for line in (ended := end_hanging_transactions(settings := flags.load())):
            print(line)
        losses = repair(settings, offsets)
    for loss in losses:
        print(f"Accepted that {loss.cause}. Workers will {loss.repair}")
    if not (losses or ended):
        print("Nothing needed repair")


def _report(notes: list[str]) -> None:
    for note in notes:
        print(note)


def _learned(saved: SavedModels, name: str | None = None) -> str:
    chosen = saved.choose(name if name in saved.models else None)
    whose = f" of {several(len(chosen.tenants.names), 'tenant')}" if chosen.tenants else ""
    return f"a model that has learned {several(chosen.learned, 'event')}{whose}"
