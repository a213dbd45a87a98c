"""Predict one event or a file's rows, and take the model away."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
from htmltools import Tag, TagChild, TagList, tags
from shiny import Inputs, reactive, render, ui

from stream_nb.app import widgets
from stream_nb.app.jobs import Job
from stream_nb.app.model import FILE_NAME, Model
from stream_nb.app.pages import event
from stream_nb.app.pages.model import title
from stream_nb.app.visit import Visit
from stream_nb.app.wording import plain_remarks
from stream_nb.display import several
from stream_nb.replay import predict
from stream_nb.replay.feed import Listener

SHOWN_ROWS = 10
OUTPUT_NAME = "predictions.csv"


class Predicted(NamedTuple):
    """The file to download, and what the page shows of it."""

    path: Path
    shown: TagList


def layout(megabytes: int) -> Tag:
    rows = widgets.panel(
        "Many rows",
        widgets.upload("rows", "New rows", "With the same columns; no label is needed.", megabytes),
        widgets.reading_form("rereading"),
    )
    away = widgets.panel(
        "Run it as a worker",
        widgets.caption("The settings file begins with the commands to run."),
        ui.download_button("model_file", "Download the model", class_="btn-outline-primary"),
        ui.download_button("config", "Download config.toml", class_="btn-outline-primary"),
    )
    one = tags.div(ui.output_ui("question"), ui.output_ui("answer"), class_="halves")
    main = [ui.output_ui("predictor"), ui.output_ui("predicting"), ui.output_ui("many"), one]
    return widgets.page([rows, away], main).add_class("needs-model")


def serve(inputs: Inputs, visit: Visit) -> None:
    path: reactive.Value[Path] = reactive.value()
    one, rows = Job[Tag]("Predicting"), Job[Predicted]("Predicting")

    def current() -> Model:
        model = visit.model()
        assert model, "the controls are hidden until there is a model"
        return model

    @reactive.effect
    @reactive.event(visit.model)
    def start_afresh() -> None:
        rows.clear()
        model = current()
        one.start(lambda _: event.answer(model, model.example))

    @reactive.effect
    @reactive.event(inputs.event)
    def predict_event() -> None:
        model, form = current(), inputs.event()
        one.start(lambda _: event.answer(model, event.read(model, form)))

    def predict_rows(file: Path, form: widgets.Form) -> None:
        path.set(file)
        rows.start(partial(_predict, current(), file, form, visit.place("output", OUTPUT_NAME)))

    @reactive.effect
    @reactive.event(inputs.rows)
    def take_upload() -> None:
        predict_rows(visit.keep("rows", inputs.rows()), {})

    @reactive.effect
    @reactive.event(inputs.rereading)
    def read_again() -> None:
        predict_rows(path(), inputs.rereading())

    @render.ui
    def predictor() -> TagChild:
        if model := visit.model():
            return title(model)
        trial, saved = widgets.link("Try a file", "trial"), widgets.link("open one", "model")
        return widgets.empty("No model yet", trial, " to train one, or ", saved, " that you saved.")

    @render.ui
    def question() -> TagChild:
        return event.form(model) if (model := visit.model()) else None

    @render.ui
    def answer() -> TagChild:
        return one.answer() or one.status()

    @render.ui
    def predicting() -> TagChild:
        return rows.status()

    @render.ui
    def many() -> TagChild:
        return predicted.shown if (predicted := rows.answer()) else None

    @render.download_button(filename=OUTPUT_NAME)
    def predictions() -> str:
        predicted = rows.answer()
        assert predicted, "the button stands beside the answer"
        return str(predicted.path)

    @render.download_button(filename=FILE_NAME)
    def model_file() -> Iterator[bytes]:
        yield current().saved.to_bytes()

    @render.download_button(filename="config.toml")
    def config() -> Iterator[str]:
        yield current().config()


def _predict(
    model: Model, file: Path, form: widgets.Form, output: Path, progress: Listener
) -> Predicted:
    reading = widgets.read_options(form)
    events, remarks = predict(model.saved, file, output, reading=reading, progress=progress)
    remarks = plain_remarks(remarks)
    first = pl.scan_csv(output, infer_schema=False, glob=False).head(SHOWN_ROWS).collect()
    added = 2 if model.tenants else len(model.summary.classes) + 1
    names = first.columns[-added:] + first.columns[:-added]
    rows = (
        [row[-added], *map(_rounded, row[1 - added :]), *row[:-added]]
        for row in first.fill_null("").rows()
    )
    rejected = f" {several(remarks.bad, 'bad row')} got none." if remarks.bad else ""
    download = ui.download_button("predictions", "Download predictions", class_="btn-primary")
    whose = ", each by its own tenant's model" * bool(model.tenants)
    summary = f"Predicted {several(events, 'row')} of {file.name}{whose}.{rejected}"
    shown = TagList(
        tags.div(tags.p(summary), download, class_="done"),
        widgets.notes(remarks.lines),
        widgets.table("The first rows", names, rows),
    )
    return Predicted(output, shown)


def _rounded(cell: str) -> str:
    """One class's probability, or with tenants a JSON object of them: the likeliest first."""
    if not cell.startswith("{"):
        return cell and f"{float(cell):.3f}"
    shares = sorted(json.loads(cell).items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {share:.3f}" for name, share in shares)
