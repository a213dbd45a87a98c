"""Choosing the label, the features and their kinds. Fields are named by their column's position."""

import re
from typing import Any

from htmltools import Tag, tags

from stream_nb.app import widgets
from stream_nb.app.preview import Column, Preview
from stream_nb.errors import UserError
from stream_nb.formats.files.context import loosely
from stream_nb.model.keys import Kind
from stream_nb.settings.events import EventSettings

MOST_LISTED = 300
FOUND = {Kind.GAUSSIAN: "number", Kind.CATEGORICAL: "category", Kind.TEXT: "text"}
KINDS = {
    "categorical": "Category",
    "text": "Text",
    "counts": "Count",
    "bins": "Ranges",
    "id": "Event id",
    "per": "Tenant: a model for each",
}


def first_choices(preview: Preview) -> dict[str, str]:
    """The controls as they stand for a new file."""
    form = {"label": str(preview.likely_label)}
    for at, column in enumerate(preview.columns[:MOST_LISTED]):
        form[f"use{at}"] = "" if column.is_index else "on"
        form[f"kind{at}"] = "id" if _named_id(column.name) else "auto"
    return form


def carry_over(form: widgets.Form, old: Preview, new: Preview) -> dict[str, str]:
    """What the visitor chose, for the file as it is now read.

    A column is known by its name, or by its position if it has only been renamed.
    """
    before, after = ({c.name: at for at, c in enumerate(p.columns)} for p in (old, new))
    usual, carried = first_choices(old), first_choices(new)
    carried |= {key: value for key, value in form.items() if not re.search(r"\d$|^label$", key)}
    for name, was in before.items():
        renamed = len(before) == len(after) and new.columns[was].name not in before
        if (at := after.get(name, was if renamed else None)) is None:
            continue
        if form["label"] == str(was) and (name in after or form["label"] != usual["label"]):
            carried["label"] = str(at)
        for control in ("use", "kind", "edges"):
            if (chosen := form.get(f"{control}{was}", "")) != usual.get(f"{control}{was}", ""):
                carried[f"{control}{at}"] = chosen
    return carried


def label_menu(preview: Preview, chosen: widgets.Form) -> Tag:
    names = {str(at): widgets.brief(column.name) for at, column in enumerate(preview.columns)}
    return widgets.labelled("Label", widgets.menu("label", names, chosen["label"]))


def table(preview: Preview, chosen: widgets.Form, form: str) -> Tag:
    """A row of controls for each column. They belong to `form`, wherever that stands."""
    columns = preview.columns
    rows = (_row(at, column, chosen, form) for at, column in enumerate(columns[:MOST_LISTED]))
    more = f" The other {len(columns) - MOST_LISTED:,} columns are used as they are found."
    return tags.figure(
        tags.div(*map(tags.span, ("Feature", "Kind", "First values")), class_="column head"),
        *rows,
        widgets.caption(
            f"Kinds as found in the first {len(columns[0].values):,} rows. Make a column a "
            f"category if its numbers are codes.{more * (len(columns) > MOST_LISTED)}"
        ),
    )


def choices(preview: Preview, form: widgets.Form) -> dict[str, Any]:
    """The keys of `[events]` and `[model]` that the controls stand for."""
    label = preview.columns[int(form["label"])].name
    lists: dict[str, list[str]] = {kind: [] for kind in (*KINDS, "ignore", "auto")}
    bins = {}
    for at, column in enumerate(preview.columns[:MOST_LISTED]):
        kind = form[f"kind{at}"] if f"use{at}" in form else "ignore"
        if column.name != label:
            lists[kind].append(column.name)
            if kind == "bins":
                bins[column.name] = _edges(column.name, form[f"edges{at}"])
    ids, per, found = lists.pop("id"), lists.pop("per"), lists.pop("auto")
    for role, names in ("event id", ids), ("tenant", per):
        if len(names) > 1:
            raise UserError(
                f"Only one column can be the {role}, not {names[0]!r} and {names[1]!r}."
            )
    declared = [name for kind, names in lists.items() if kind != "ignore" for name in names]
    if not (found or declared or preview.columns[MOST_LISTED:]):
        raise UserError("No feature is left to predict from. Tick at least one under Columns.")
    taken = any(map(_named_id, (label, *per, *found, *declared, *lists["ignore"])))
    usual_id = "" if taken else EventSettings.id
    roles = {"label": label, "id": ids[0] if ids else usual_id, "per": per[0] if per else ""}
    return {**lists, "bins": bins, **roles}


def _row(at: int, column: Column, chosen: widgets.Form, form: str) -> Tag:
    name, found = column.name, " or ".join(map(FOUND.__getitem__, column.kinds)) or "empty"
    declared = (
        tags.option(text, value=kind, selected=kind == chosen[f"kind{at}"])
        for kind, text in KINDS.items()
    )
    kinds = tags.select(
        tags.optgroup(tags.option(found.capitalize(), value="auto"), label="As found"),
        tags.optgroup(*declared, label="Read every value as"),
        name=f"kind{at}",
        form=form,
        aria_label=f"Kind of {name}",
        class_="form-select",
    )
    use = tags.input(type="checkbox", name=f"use{at}", form=form, checked=bool(chosen[f"use{at}"]))
    edges = tags.input(
        {"aria-label": f"Edges of {name}", "placeholder": "edges, such as 18, 65"},
        name=f"edges{at}",
        value=chosen.get(f"edges{at}"),
        form=form,
        class_="form-control edges",
    )
    values = list(dict.fromkeys(filter(None, column.values)))[:6]
    return tags.div(
        tags.label(use, widgets.brief(name)),
        tags.div(kinds, edges, tags.strong("The label"), tags.em("Left out")),
        tags.span(" · ".join(map(widgets.brief, values)), class_="values"),
        column.hint and tags.small(f"{column.hint}.", class_="hint"),
        class_="column is-label" if chosen["label"] == str(at) else "column",
        data_column=at,
    )


def _named_id(name: str) -> bool:
    return loosely(name) == EventSettings.id


def _edges(name: str, text: str) -> list[float]:
    try:
        return [float(edge) for edge in text.split(",")]
    except ValueError:
        raise UserError(f"The ranges of {name!r} need edges, such as 18, 65.") from None
