"""`stream-nb model rename` and `drop`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from consumers.admin.copies import remaining_copies
from consumers.admin.edits import edit_service
from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.engine.edits.advice import advice
from stream_nb.engine.edits.saved import edited_file
from stream_nb.errors import UserError
from stream_nb.model.edits import Edit
from stream_nb.model.saved import SavedModels

CLASS = Parameter(name="--class")
SEVERAL = Parameter(consume_multiple=True, negative=(), json_list=False)


def rename(
    *,
    class_: Annotated[str, CLASS],
    to: str,
    tenant: str | None = None,
    file: Path | None = None,
    flags: ServiceFlags = NO_FLAGS,
) -> None:
    """Rename a class, or merge it into another. Stop the workers first.

    Statistics, scores, waiting events and challengers all change, or none does.

    Args:
        class_: The class to rename.
        to: Its new name. If that is a class already, the two become one.
        tenant: Rename it for this tenant only, and not for all.
        file: Edit this saved model in place, and not the service.
    """
    _carry_out(Edit.rename(class_, to, tenant), file, flags)


def drop(
    *,
    class_: Annotated[list[str] | None, CLASS, SEVERAL] = None,
    field: str | None = None,
    tenant: str | None = None,
    reset_shared: Annotated[bool, Parameter(negative=())] = False,
    file: Path | None = None,
    flags: ServiceFlags = NO_FLAGS,
) -> None:
    """Forget a class, a field or a tenant. Stop the workers first.

    Statistics, scores, waiting events and challengers all change, or none does.

    Args:
        class_: One or more classes, which are forgotten with all that their events taught.
        field: A feature, which is forgotten with all that is nested under it.
        tenant: A tenant, which is forgotten. With a class or a field: drop that only for it.
        reset_shared: With a tenant, also reset the models that have learned without tenants.
        file: Edit this saved model in place, and not the service.
    """
    named = sum(name is not None for name in (class_, field))
    if named > 1 or not (named or tenant is not None):
        raise UserError("say what to drop: one of --class and --field, or a whole --tenant")
    if reset_shared and named:
        raise UserError("--reset-shared is only for dropping a whole tenant")
    if class_ is not None:
        edit = Edit.drop_class(*class_, tenant=tenant)
    elif field is not None:
        edit = Edit.drop_field(field, tenant)
    else:
        edit = Edit.drop_tenant(tenant, resets_shared=reset_shared)
    _carry_out(edit, file, flags)


def _carry_out(edit: Edit, file: Path | None, flags: ServiceFlags) -> None:
    if file:
        _edit_file(file, edit)
        return
    settings = flags.load()
    with flags.explaining():
        print(*edit_service(settings, edit), sep="\n")
        print(f"Edited the group {settings.kafka.group}", *advice(edit, settings.engine), sep="\n")
        if not edit.classes:
            print("Earlier copies can still be read in:", *remaining_copies(settings), sep="\n  ")


def _edit_file(path: Path, edit: Edit) -> None:
    saved, effects = edited_file(SavedModels.load(path), edit)
    saved.save(path.resolve())  # Replacing a link would leave its target as it was.
    print(*effects.lines(), f"Edited {path}", sep="\n")
    if not edit.classes:
        print("Copies of the file, and any service that imported it, are not edited")
