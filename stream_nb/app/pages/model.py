"""Read the model, or open a saved one."""

from collections.abc import Iterator
from pathlib import Path

from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, reactive, render, ui

from stream_nb.app import widgets
from stream_nb.app.jobs import Job
from stream_nb.app.model import Model
from stream_nb.app.visit import Visit
from stream_nb.display import several
from stream_nb.evaluation.standings import Standings
from stream_nb.model.saved import SavedModels
from stream_nb.report import tenants
from stream_nb.report.features import distributions
from stream_nb.report.text_tables import TextTable

WIDE_COLUMNS = 3


def layout(megabytes: int) -> Tag:
    note = "From this app, replay --save or model export."
    saved = widgets.panel(
        "Open a saved model",
        widgets.upload("saved", "Model file", note, megabytes),
        ui.output_ui("members"),
    )
    return widgets.page(
        [saved, ui.output_ui("choice")], [ui.output_ui("loading"), ui.output_ui("learned")]
    )


def serve(inputs: Inputs, visit: Visit) -> None:
    path: reactive.Value[Path] = reactive.value()
    names: reactive.Value[list[str]] = reactive.value([])
    opened = Job[tuple[list[str], Model]]("Opening")
    other = Job[Model]("Opening")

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
    @reactive.event(inputs.tenant)
    def take_tenant() -> None:
        if model := visit.model():
            name = inputs.tenant()["name"]
            other.start(lambda _: model.of_tenant(name))

    @reactive.effect
    @reactive.event(other.answer)
    def adopt_tenant() -> None:
        if model := other.answer():
            visit.model.set(model)

    @reactive.effect
    @reactive.event(visit.model)
    def forget_file() -> None:
        """A model that was trained since replaces the file, or the error that it gave."""
        answer, model = opened.answer(), visit.model()
        if model is not other.answer():
            other.clear()
        if not (answer and model and answer[1].saved is model.saved):
            opened.clear()
            names.set([])

    @render.ui
    def members() -> TagChild:
        menu = widgets.menu("position", {str(at): name for at, name in enumerate(names())})
        show = widgets.submit("Show it", "btn-outline-primary")
        form = tags.form(widgets.labelled("The file's models", menu), show, id="member")
        return form if len(names()) > 1 else None

    @render.ui
    def choice() -> TagChild:
        if not ((model := visit.model()) and model.tenant):
            return None
        form = widgets.tenant_form("tenant", model.tenant, model.tenants)
        return widgets.panel(several(len(model.tenants), "tenant"), form)

    @render.ui
    def loading() -> TagChild:
        return TagList(opened.status(), other.status())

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
    whose = f" at the tenant “{widgets.brief(model.tenant)}”" if model.tenant else ""
    return widgets.heading(
        model.title, f"{kind} Naive Bayes for {label}{whose}, from {events} with {features}"
    )


def _open(path: Path, name: str | None) -> tuple[list[str], Model]:
    file = SavedModels.load(path)
    names = list(file.models)
    which = f": {name or names[0]}" if len(names) > 1 else ""
    return names, Model(path.name + which, file, name)


def _tenant_tables(model: Model) -> Iterator[TextTable]:
    """A model has scores only if it was replayed or served."""
    if model.tenant and (standings := Standings.of(list(model.tenants.values()))).worst:
        yield tenants.worst(standings)
    if model.tenant and (own := model.tenants[model.tenant]).scored:
        yield tenants.scores("This tenant", [own])


def _learned(model: Model) -> TagList:
    priors, *others = model.summary.tables()
    cards = (
        widgets.card(table).add_class("wide" * (len(table.header) > WIDE_COLUMNS))
        for table in others
    )
    return TagList(
        title(model),
        *map(widgets.card, _tenant_tables(model)),
        widgets.card(priors._replace(title="Classes and their priors")),
        tags.h2("Distributions, the most telling first"),
        ui.HTML(distributions(model.summary)),
        tags.h2("Tables"),
        tags.div(*cards, class_="halves"),
    )
