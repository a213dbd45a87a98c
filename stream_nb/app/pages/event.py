"""One event: a form for its features, then its probabilities and the reasons for them."""

from collections import defaultdict
from collections.abc import Mapping

from htmltools import Tag, TagChild, tags

from stream_nb.app import widgets
from stream_nb.app.model import Model
from stream_nb.display import listed, percent
from stream_nb.model.explanation import Explanation
from stream_nb.report.features import class_colours

MOST_FIELDS = 200
MOST_BARS = 12
SMALLEST = 0.005
"""A smaller part of the log odds would show as 0.00."""


def form(model: Model) -> Tag:
    fields = model.fields[:MOST_FIELDS]
    cut = f" These are the first {MOST_FIELDS} features." * (len(model.fields) > MOST_FIELDS)
    return tags.figure(
        tags.h4("One event"),
        tags.form(
            tags.div(*(_field(model, at, name) for at, name in enumerate(fields)), class_="fields"),
            widgets.caption(f"A field that is left empty gives no evidence.{cut}"),
            widgets.submit("Predict"),
            id="event",
            data_shows="answer",
        ),
    )


def read(model: Model, values: widgets.Form) -> dict[str, str]:
    """The event that the form holds."""
    return {name: values.get(f"field{at}", "") for at, name in enumerate(model.fields)}


def answer(model: Model, values: Mapping[str, str]) -> Tag:
    prefix = f"{model.events.features}." if model.events.features else ""
    event = {prefix + name: values[name] for name in model.fields[:MOST_FIELDS] if name in values}
    classifier, colours = model.classifier, class_colours(model.summary)
    prediction, why = classifier.predict_one(event), classifier.explain_one(event)
    likeliest = sorted(classifier.predict_proba_one(event).items(), key=lambda item: -item[1])
    bars = (
        _bar(str(name), percent(share), colours.get(str(name), "other"), 0, share)
        for name, share in likeliest[:MOST_BARS]
    )
    label = widgets.brief(model.events.label)
    said = "not sure enough" if prediction is None else str(prediction)
    return widgets.outcome(
        "Predict",
        tags.figure(
            tags.h4("Prediction"),
            tags.p(label and tags.span(f"{label}: "), said, class_="prediction"),
            tags.div(*bars, class_="shares"),
        ),
        _reasons(why, colours, model.without_evidence(event)) if why else None,
    )


def _field(model: Model, at: int, name: str) -> TagChild:
    """Numbers get a box that takes nothing else, and categories a list to pick from."""
    feature, value = model.summary.features.get(name), model.example.get(name, "")
    label, key = widgets.brief(name), f"field{at}"
    if name in model.settings.bins or (feature and feature.kinds == ["gaussian"]):
        return widgets.field(label, key, "number", value=value.strip(" +"), step="any")
    parts = (learned.features.get(name, {}) for learned in model.summary.classes.values())
    known = next((part["categories"] for part in parts if "categories" in part), ())
    options = tags.datalist(*(tags.option(value=each) for each in known), id=f"{key}-values")
    return [widgets.field(label, key, value=value, list=f"{key}-values"), options]


def _reasons(why: Explanation, colours: Mapping[str, str], causes: Mapping[str, str]) -> Tag:
    parts = [(name, part) for name, part in why.contributions.items() if abs(part) >= SMALLEST]
    silent: dict[str, list[str]] = defaultdict(list)
    for name in {**causes, **why.contributions}:
        if abs(why.contributions.get(name, 0)) < SMALLEST:
            silent[causes.get(name, "about as likely in both classes")].append(name)
    if rest := parts[MOST_BARS:]:
        parts[MOST_BARS:] = [(f"({len(rest)} others)", sum(part for _, part in rest))]
    parts.append(("(prior)", why.prior))
    winner, runner_up = str(why.prediction), str(why.runner_up)
    low, high = min(0, *(part for _, part in parts)), max(0, *(part for _, part in parts))
    span = high - low or 1
    bars = (
        _bar(
            name,
            f"{part:+,.2f}" if abs(part) < 1e6 else f"{part:+.2g}",
            colours.get(winner if part > 0 else runner_up, "other"),
            (min(part, 0) - low) / span,
            abs(part) / span,
        )
        for name, part in parts
    )
    return tags.figure(
        tags.h4(f"Why {winner} rather than {runner_up}"),
        tags.div(*bars, class_="shares reasons"),
        widgets.caption(f"Each part of the log odds. Above zero, it speaks for {winner}."),
        *(_no_evidence(names, cause) for cause, names in silent.items()),
    )


def _no_evidence(names: list[str], cause: str) -> Tag:
    fields = listed(map(widgets.brief, names), MOST_BARS)
    return tags.p(tags.b(f"No evidence from {fields}:"), f" {cause}.", class_="silent")


def _bar(name: str, figure: str, colour: str, start: float, length: float) -> list[Tag]:
    bar = tags.b(class_=colour, style=f"margin-left:{start:.1%};width:{length:.1%}")
    return [tags.span(name, title=name), tags.div(bar), tags.span(figure)]
