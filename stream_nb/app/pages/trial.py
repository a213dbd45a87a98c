"""Try a file: preview it, choose the label and the features, and evaluate."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from htmltools import Tag, TagChild, TagList, tags
from river import datasets
from shiny import Inputs, reactive, render, ui

from stream_nb.app import widgets
from stream_nb.app.jobs import Job
from stream_nb.app.pages import columns, evaluation
from stream_nb.app.pages.evaluation import Trial
from stream_nb.app.preview import Preview, preview
from stream_nb.app.visit import Visit
from stream_nb.replay.feed import Listener
from stream_nb.report import document

SHOWN_ROWS = 20
SAMPLES = {
    "Image segments": datasets.ImageSegments().path,
    "Phishing": datasets.Phishing().path,
    "Shuttle": datasets.Shuttle().path,
}


class Opened(NamedTuple):
    """A file, and the values of the controls for it."""

    file: Preview
    chosen: widgets.Form


def layout(megabytes: int) -> Tag:
    formats = "CSV, TSV, JSON Lines, Parquet, Avro, Excel or ARFF, compressed or not."
    buttons = (
        tags.button(name, name="name", value=name, class_="btn btn-sample") for name in SAMPLES
    )
    data = widgets.panel(
        "Data",
        widgets.upload("data", "Your file", formats, megabytes),
        widgets.reading_form("reading"),
        tags.form(tags.span("Or one of River's samples"), *buttons, id="sample"),
    )
    return widgets.page(
        [data, ui.output_ui("controls")], [ui.output_ui("opening"), ui.output_ui("workbench")]
    )


def serve(inputs: Inputs, visit: Visit) -> None:
    path: reactive.Value[Path] = reactive.value()
    opened, tried = Job[Opened]("Reading"), Job[Trial]("Evaluating")
    earlier: Opened | None = None
    """The last reading of this file that worked, which outlasts those that fail."""

    def read(file: Path, form: widgets.Form | None = None) -> None:
        nonlocal earlier
        if form is None:
            earlier = None
        elif (last := opened.answer()) and "trial" in form:
            earlier = last._replace(chosen=json.loads(form["trial"]))
        path.set(file)
        tried.clear()
        opened.start(partial(_open, file, form or {}, earlier))

    def finished() -> Trial:
        trial = tried.answer()
        assert trial, "the links stand among the results"
        return trial

    @reactive.effect
    @reactive.event(inputs.data)
    def take_upload() -> None:
        read(visit.keep("data", inputs.data()))

    @reactive.effect
    @reactive.event(inputs.sample)
    def take_sample() -> None:
        source = SAMPLES[inputs.sample()["name"]]
        read(Path(shutil.copy(source, visit.place("data", source.name))))

    @reactive.effect
    @reactive.event(inputs.reading)
    def read_again() -> None:
        read(path(), inputs.reading())

    @reactive.effect
    @reactive.event(inputs.trial)
    def start() -> None:
        if answer := opened.answer():
            tried.start(partial(evaluation.run, answer.file, inputs.trial()))
            ui.update_navset("view", "Results")

    @reactive.effect
    @reactive.event(inputs.cancel)
    def cancel() -> None:
        tried.stop()

    @reactive.effect
    def adopt() -> None:
        if trial := tried.answer():
            visit.model.set(trial.model)

    @render.ui
    def opening() -> TagChild:
        if path.is_set():
            return opened.status()
        return widgets.empty(
            "Try Naive Bayes on your data",
            "Choose a file with one event in each row, and one column that holds its class. "
            "See how well that class can be predicted, and why. Nothing leaves this computer.",
        )

    @render.ui
    def controls() -> TagChild:
        return evaluation.controls(*answer) if (answer := opened.answer()) else None

    @render.ui
    def workbench() -> TagChild:
        return _workbench(*answer) if (answer := opened.answer()) else None

    @render.ui
    def trying() -> TagChild:
        return tried.status()

    @render.ui
    def results() -> TagChild:
        return evaluation.results(trial) if (trial := tried.answer()) else None

    @render.download_button(filename=lambda: finished().file_name(".html"))
    def report() -> Iterator[str]:
        yield document.page(finished().result)

    @render.download_button(filename=lambda: finished().file_name(".nb"))
    def trained() -> Iterator[bytes]:
        yield finished().model.saved.to_bytes()


def _open(path: Path, reading: widgets.Form, earlier: Opened | None, _: Listener) -> Opened:
    file = preview(path, widgets.read_options(reading))
    if earlier:
        return Opened(file, columns.carry_over(earlier.chosen, earlier.file, file))
    return Opened(file, columns.first_choices(file))


def _workbench(file: Preview, chosen: widgets.Form) -> TagList:
    names, size = [column.name for column in file.columns], file.path.stat().st_size
    rows = zip(*(column.values[:SHOWN_ROWS] for column in file.columns), strict=True)
    stop = ui.input_action_button("cancel", "Stop", class_="btn-outline-primary")
    return TagList(
        widgets.heading(file.path.name, f"{len(names):,} columns, {_size(size)}"),
        ui.navset_underline(
            ui.nav_panel(
                "Columns", widgets.notes(file.notes), columns.table(file, chosen, "trial")
            ),
            ui.nav_panel("Rows", widgets.table("The first rows", names, rows)),
            ui.nav_panel(
                "Results",
                tags.div(ui.output_ui("trying"), stop, class_="stoppable"),
                ui.output_ui("results"),
                widgets.caption("Choose the label, then press Evaluate.").add_class("idle"),
            ),
            id="view",
        ),
    )


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{max(size / 1e3, 1):.0f} kB"
