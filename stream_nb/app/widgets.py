"""The parts that pages are made of. Strings become text; only `ui.HTML` is markup.

A form is sent whole when it is submitted, as one input with the form's id (see static/app.js).
So the fields of a form that has been replaced, such as the last file's columns, leave no trace.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from htmltools import Tag, TagAttrValue, TagChild, tags
from shiny import ui

from stream_nb.app.guard import MEGABYTE, too_large
from stream_nb.app.wording import READING
from stream_nb.display import percent
from stream_nb.errors import UserError
from stream_nb.formats.files.options import ReadOptions
from stream_nb.replay import Progress
from stream_nb.report.markup import parts
from stream_nb.report.text_tables import TextTable

Form = Mapping[str, str]

MOST_COLUMNS = 60
LONGEST_CELL = 80
MOST_SUGGESTED = 1000


def page(side: Iterable[TagChild], main: Iterable[TagChild]) -> Tag:
    """Controls beside what they yield, or around it on a narrow screen."""
    return tags.div(tags.aside(*side), tags.section(*main), class_="snb page")


def panel(title: str, *children: TagChild) -> Tag:
    return tags.div(tags.h2(title), *children, class_="panel")


def heading(title: str, below: str) -> Tag:
    return tags.header(tags.h1(title), caption(below))


def caption(*text: TagChild) -> Tag:
    return tags.p(*text, class_="caption")


def empty(title: str, *text: TagChild) -> Tag:
    """What a page says before it has anything to show."""
    return tags.div(tags.h1(title), tags.p(*text), class_="empty")


def problem(message: str) -> Tag:
    return tags.p(message, class_="problem", role="alert")


def outcome(button: str, *children: TagChild) -> Tag:
    """What a form has yielded, which is marked as old while the form differs from what was sent."""
    notice = f"This is for your earlier choices. Press {button} to bring it up to date."
    return tags.div(tags.p(notice, class_="warning old"), *children, class_="outcome")


def progress(doing: str, step: Progress) -> Tag:
    rows = f": {step.rows:,} rows" if step.rows else "…"
    right = "" if step.accuracy is None else f", {percent(step.accuracy)} right"
    return tags.label(doing + rows + right, tags.progress(value=step.fraction), class_="working")


def link(text: str, to: str) -> Tag:
    """A link to another of the app's pages."""
    return tags.a(text, href=f"#{to}")


def field(label: str, name: str, kind: str = "text", **attributes: TagAttrValue) -> Tag:
    return labelled(label, tags.input(attributes, name=name, type=kind, class_="form-control"))


def menu(name: str, options: Mapping[str, str], chosen: str = "") -> Tag:
    listed = (tags.option(text, value=key, selected=key == chosen) for key, text in options.items())
    return tags.select(*listed, name=name, class_="form-select")


def labelled(label: str, control: Tag) -> Tag:
    return tags.label(tags.span(label), control, class_="field")


def submit(text: str, style: str = "btn-primary") -> Tag:
    return tags.button(text, type="submit", class_=f"btn {style}")


def tenant_form(name: str, current: str = "", known: Iterable[str] = ()) -> Tag:
    """A box for any tenant's name, which suggests the first that are `known`."""
    options = (tags.option(value=each) for each in islice(known, MOST_SUGGESTED))
    return tags.form(
        field("Tenant", "name", value=current, list=f"{name}-names", autocomplete="off"),
        tags.datalist(*options, id=f"{name}-names"),
        submit("Show the tenant", "btn-outline-primary"),
        id=name,
    )


def upload(name: str, label: str, note: str, megabytes: int) -> Tag:
    """The page refuses an oversized file before a byte of it is sent."""
    return tags.div(
        ui.input_file(name, label, width="100%", button_label="Choose…", placeholder="or drop it"),
        caption(f"{note} Up to {megabytes:,} MB."),
        problem(too_large(megabytes)),
        class_="upload",
        data_limit=megabytes * MEGABYTE,
    )


def reading_form(name: str) -> Tag:
    """How to read the current file, where it does not say. The next file starts afresh."""
    hints = {"columns": "if no header: a,b,c", "sheet": "the first"}
    marks = {"": "automatic", "point": "point: 1.5", "comma": "comma: 1,5"}
    fields = (
        labelled(label, menu(key, marks))
        if key == "decimal"
        else field(label, key, placeholder=hints.get(key, "automatic"))
        for key, label in READING.items()
    )
    again = submit("Read again", "btn-outline-primary")
    return tags.details(tags.summary("How to read it"), tags.form(*fields, again, id=name))


def read_options(form: Form) -> ReadOptions:
    """What `reading_form` holds."""
    given = {key: form[key] for key in READING if form.get(key)}
    skip = given.pop("skip_lines", None)
    if skip and not skip.strip().isdecimal():
        raise UserError(f"--skip-lines must be a whole number, not {skip!r}")
    return ReadOptions(skip_lines=int(skip) if skip else None, **given)  # type: ignore[arg-type]


def table(title: str, names: Sequence[str], rows: Iterable[Sequence[str]]) -> Tag:
    """Rows of a file, cut to a size that can be looked at."""
    note = f"The first {MOST_COLUMNS} of {len(names):,} columns." * (len(names) > MOST_COLUMNS)
    header, *cells = ([brief(cell) for cell in row[:MOST_COLUMNS]] for row in (names, *rows))
    return card(TextTable(title, header, cells, note, len(header))).add_class("rows")


def card(table: TextTable) -> Tag:
    return tags.div(ui.HTML(parts.card(table)))


def brief(text: str, most: int = LONGEST_CELL) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def notes(lines: Sequence[str]) -> TagChild:
    return ui.HTML(parts.advice(lines))
