"""Choosing the label, the features and their kinds. Fields are named by their column's position."""

from typing import Any

from htmltools import Tag, tags

from stream_nb.app import widgets
from stream_nb.app.preview import Column, Preview
from stream_nb.errors import UserError
from stream_nb.formats.files.header import loosely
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
}


def label_menu(preview: Preview) -> Tag:
    names = {str(at): widgets.brief(column.name) for at, column in enumerate(preview.columns)}
    return widgets.labelled("Label", widgets.menu("label", names, str(preview.likely_label)))


def table(preview: Preview, form: str) -> Tag:
    """A row of controls for each column. They belong to `form`, wherever that stands."""
    columns, label = preview.columns, preview.likely_label
    rows = (_row(at, column, at == label, form) for at, column in enumerate(columns[:MOST_LISTED]))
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
    ids, found = lists.pop("id"), lists.pop("auto")
    if len(ids) > 1:
        raise UserError(f"Only one column can be the event id, not {ids[0]!r} and {ids[1]!r}.")
    declared = [name for kind, names in lists.items() if kind != "ignore" for name in names]
    if not (found or declared or preview.columns[MOST_LISTED:]):
        raise UserError("No feature is left to predict from. Tick at least one under Columns.")
    taken = any(map(_named_id, (label, *found, *declared, *lists["ignore"])))
    usual_id = "" if taken else EventSettings.id
    return {**lists, "bins": bins, "label": label, "id": ids[0] if ids else usual_id}


def _row(at: int, column: Column, is_label: bool, form: str) -> Tag:
    name, found = column.name, " or ".join(map(FOUND.__getitem__, column.kinds)) or "empty"
    declared = (
        tags.option(text, value=kind, selected=kind == "id" and _named_id(name))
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
    use = tags.input(type="checkbox", name=f"use{at}", form=form, checked=True)
    edges = tags.input(
        {"aria-label": f"Edges of {name}", "placeholder": "edges, such as 18, 65"},
        name=f"edges{at}",
        form=form,
        class_="form-control edges",
    )
    values = list(dict.fromkeys(filter(None, column.values)))[:6]
    return tags.div(
        tags.label(use, widgets.brief(name)),
        tags.div(kinds, edges, tags.strong("The label")),
        tags.span(" · ".join(map(widgets.brief, values)), class_="values"),
        column.hint and tags.small(f"{column.hint}.", class_="hint"),
        class_="column is-label" if is_label else "column",
        data_column=at,
    )


def _named_id(name: str) -> bool:
    return loosely(name) == EventSettings.id


def _edges(name: str, text: str) -> list[float]:
    try:
        return [float(edge) for edge in text.split(",")]
    except ValueError:
        raise UserError(f"The ranges of {name!r} need edges, such as 18, 65.") from None
