"""Evaluating a file: the choice of a model and a method, the run, and its results."""

import re
from pathlib import Path
from typing import NamedTuple

from htmltools import Tag, tags
from shiny import ui

from stream_nb.app import widgets
from stream_nb.app.model import Model
from stream_nb.app.pages import columns
from stream_nb.app.preview import Preview
from stream_nb.app.wording import CHOICES, HEADER_IN_DOUBT, doubts_header, plain_remarks, plainly
from stream_nb.replay import Result, evaluate, replay
from stream_nb.replay.feed import Listener
from stream_nb.replay.validation import DEFAULT_FOLDS
from stream_nb.report import document, tables

MODELS = {"plain": "Plain", "adaptive": "Adaptive: follows drift"}


class Method(NamedTuple):
    """A way to evaluate. It takes one number, `option`, in a box with these attributes."""

    title: str
    option: str
    box: dict[str, float]
    note: str


METHODS = {
    "folds": Method(
        "Cross-validation",
        "folds",
        {"value": DEFAULT_FOLDS, "min": 2},
        "Each row is tested by a model that has not learned it.",
    ),
    "holdout": Method(
        "Train/test split",
        "holdout",
        {"value": 0.2, "min": 0.01, "max": 0.99, "step": 0.01},
        "The model learns the other rows.",
    ),
    "replay": Method(
        "Replay in order",
        "delay",
        {"value": 0, "min": 0},
        "As in a worker, each row is predicted, then learned this many rows later.",
    ),
}


class Trial(NamedTuple):
    """A result, its charts and tables, and its model."""

    result: Result
    findings: str
    model: Model

    def file_name(self, suffix: str) -> str:
        """A download's name, which tells the runs apart: the data, the label and the model."""
        data = Path(self.result.sources[0]).name.partition(".")[0]
        words = (word[:40] for word in (data, self.model.events.label, self.model.settings.kind))
        return re.sub(r"\W+", "-", "-".join(words)).strip("-") + suffix


def run(file: Preview, form: widgets.Form, progress: Listener) -> Trial:
    """Evaluate a file as the form says."""
    choices = columns.choices(file, form)
    choices |= {"model": form["model"], "reading": file.reading, "progress": progress}
    method = form["method"]
    number = float(form[METHODS[method].option])
    if method == "replay":
        result = replay(file.path, delay=int(number) or None, **choices)
    elif method == "folds":
        result = evaluate(file.path, folds=int(number), **choices)
    else:
        result = evaluate(file.path, holdout=number, **choices)
    doubt = HEADER_IN_DOUBT if doubts_header(result.remarks) else ""
    result.hints, result.remarks = list(map(plainly, result.hints)), plain_remarks(result.remarks)
    example = {column.name: column.values[0] for column in file.columns}
    model = Model(f"Model of {file.path.name}", result.saved, example=example)
    return Trial(result, document.findings(result, doubt), model)


def controls(file: Preview, chosen: widgets.Form) -> Tag:
    """The form, with the visitor's choices so far."""
    current = chosen.get("method", "folds")
    options = (
        tags.fieldset(
            widgets.field(
                CHOICES[method.option],
                method.option,
                "number",
                required=True,
                **{**method.box, "value": chosen.get(method.option, method.box["value"])},
            ),
            widgets.caption(method.note),
            data_method=key,
            disabled=key != current,
        )
        for key, method in METHODS.items()
    )
    titles = {key: method.title for key, method in METHODS.items()}
    form = tags.form(
        columns.label_menu(file, chosen),
        widgets.labelled("Model", widgets.menu("model", MODELS, chosen.get("model", ""))),
        widgets.labelled("Method", widgets.menu("method", titles, current)),
        *options,
        widgets.submit("Evaluate"),
        id="trial",
        data_shows="view",
    )
    return widgets.panel("Evaluation", form)


def results(trial: Trial) -> Tag:
    """The findings, and links to what can be done with the model."""
    summary = f"{tables.setup(trial.result)} {tables.counts(trial.result)}"
    onward = tags.p(
        widgets.link("Read the model", "model"),
        widgets.link("Predict with it", "predict"),
        ui.download_link("report", "Download the report"),
        ui.download_link("trained", "Download the model"),
        class_="onward",
    )
    curve = widgets.caption(f"For a learning curve, choose “{METHODS['replay'].title}”.")
    return widgets.outcome(
        "Evaluate",
        tags.p(summary, class_="summary"),
        onward,
        ui.HTML(trial.findings),
        None if trial.result.method == "replay" else curve,
    )
