"""Read the model, or open a saved one."""

from pathlib import Path

from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, reactive, render, ui

from stream_nb.app import widgets
from stream_nb.app.jobs import Job
from stream_nb.app.model import Model
from stream_nb.app.visit import Visit
from stream_nb.display import several
from stream_nb.model.saved import SavedModels
from stream_nb.report.features import distributions

WIDE_COLUMNS = 3


def layout(megabytes: int) -> Tag:
    note = "From this app, replay --save or model export."
    saved = widgets.panel(
        "Open a saved model",
        widgets.upload("saved", "Model file", note, megabytes),
        ui.output_ui("members"),
    )
    return widgets.page([saved], [ui.output_ui("loading"), ui.output_ui("learned")])


def serve(inputs: Inputs, visit: Visit) -> None:
    path: reactive.Value[Path] = reactive.value()
    names: reactive.Value[list[str]] = reactive.value([])
    opened = Job[tuple[list[str], Model]]("Opening")

    @reactive.effect
    @reactive.event(inputs.saved)
    def take_upload() -> None:
        path.set(file := visit.keep("model", inputs.saved()))
        names.set([])
        opened.start(lambda _: _open(file, None))

    @reactive.effect
    @reactive.event(inputs.member)
    def take_member() -> None:
        file, name = path(), names()[int(inputs.member()["position"])]
        opened.start(lambda _: _open(file, name))

    @reactive.effect
    @reactive.event(opened.answer)
    def adopt() -> None:
        if answer := opened.answer():
            names.set(names() or answer[0])
            visit.model.set(answer[1])

    @reactive.effect
    @reactive.event(visit.model)
    def forget_file() -> None:
        """A model that was trained since replaces the file, or the error that it gave."""
        if not (answer := opened.answer()) or answer[1] is not visit.model():
            opened.clear()
            names.set([])

    @render.ui
    def members() -> TagChild:
        menu = widgets.menu("position", {str(at): name for at, name in enumerate(names())})
        show = widgets.submit("Show it", "btn-outline-primary")
        form = tags.form(widgets.labelled("The file's models", menu), show, id="member")
        return form if len(names()) > 1 else None

    @render.ui
    def loading() -> TagChild:
        return opened.status()

    @render.ui
    def learned() -> TagChild:
        if model := visit.model():
            return _learned(model)
        trial = widgets.link("Try a file", "trial")
        return widgets.empty("No model yet", trial, " to train one, or open one that you saved.")


def title(model: Model) -> Tag:
    kind, label = model.settings.kind.capitalize(), model.events.label or "a class"
    events = several(model.summary.observations, "event")
    features = several(len(model.fields), "feature")
    return widgets.heading(
        model.title, f"{kind} Naive Bayes for {label}, from {events} with {features}"
    )


def _open(path: Path, name: str | None) -> tuple[list[str], Model]:
    file = SavedModels.load(path)
    names = list(file.models)
    which = f": {name or names[0]}" if len(names) > 1 else ""
    return names, Model(path.name + which, file, name)


def _learned(model: Model) -> TagList:
    priors, *others = model.summary.tables()
    cards = (
        widgets.card(table).add_class("wide" * (len(table.header) > WIDE_COLUMNS))
        for table in others
    )
    return TagList(
        title(model),
        widgets.card(priors._replace(title="Classes and their priors")),
        tags.h2("Distributions, the most telling first"),
        ui.HTML(distributions(model.summary)),
        tags.h2("Tables"),
        tags.div(*cards, class_="halves"),
    )
