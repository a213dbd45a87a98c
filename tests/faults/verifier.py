"""Checks the guarantees from outside: on the topics, the exported model and the status."""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np

from consumers.admin.status import read_status
from consumers.admin.stored import export_models
from stream_nb.engine.opening import open_saved
from stream_nb.settings.loading import load_settings
from tests.faults.reference import Record, Statistics, one_pass, sort_out, stored

TOLERANCE = 1e-9
PROBE = "probe"
"""A text field whose words occur in no other event. An event that has it has no other feature."""


class Evidence(NamedTuple):
    inputs: list[Record]
    predictions: list[Record]
    dead_letters: list[Record]
    model: Statistics
    scored: int
    correct: int
    label_field: str
    default_label: str | None


def gather(service):
    settings = load_settings(service.config())
    names = settings.topics

    def read(topic):
        return [
            Record(
                topic,
                m.partition(),
                m.offset(),
                m.key(),
                m.value(),
                dict(m.headers() or ()),
                m.timestamp()[1],
            )
            for m in (service.topics.read(topic) if topic else ())
        ]

    model = stored(_snapshots(export_models(settings)))
    # With the client that can ask about a group whose coordinator is moving: see Topics.members.
    status, *_ = read_status(load_settings(service.config(kafka={"client": "kafka-python"}))).models
    return Evidence(
        inputs=read(names.input) + read(names.labels),
        predictions=read(names.output),
        dead_letters=read(names.dead_letters),
        model=model,
        scored=status.scored,
        correct=round(status.scored * (status.accuracy or 0)),
        label_field=settings.events.label,
        default_label=settings.labels.default,
    )


def _snapshots(saved):
    champion = saved.choose()
    if not champion.tenants:
        return {None: champion.snapshot}
    engine = open_saved(saved)
    return {name: engine.tenant(name).snapshot() for name in champion.tenants.names}


def violations(evidence):
    """A line for each kind of breach, with its count and the first example."""
    events, bad = sort_out(evidence.inputs, evidence.label_field, evidence.default_label)
    answers = [(record, json.loads(record.value)) for record in evidence.predictions]
    published = {(answer["partition"], answer["offset"]): answer for _, answer in answers}
    answered = [(e, published[place]) for e in events if (place := e.record.place[1:]) in published]
    breaches = {
        **_exactly_once(
            "predictions",
            [(*e.record.place[1:], e.record.key, e.id, e.tenant) for e in events],
            [
                (a["partition"], a["offset"], record.key, a.get("id"), a.get("tenant"))
                for record, a in answers
            ],
        ),
        **_exactly_once(
            "dead letters",
            [(*record.place, record.value) for record in bad],
            [(*_origin(letter.headers), letter.value) for letter in evidence.dead_letters],
        ),
        "statistics differ from one pass": list(_differences(one_pass(events), evidence.model)),
        "predictions saw their own label": [a for event, a in answered if _peeked(event, a)],
        "scores differ from the published predictions": _score_differences(answered, evidence),
    }
    return [
        f"{kind}: {len(found):,}, such as {found[0]}" for kind, found in breaches.items() if found
    ]


def _exactly_once(what, expected, found):
    expected, found = Counter(expected), Counter(found)
    return {f"{what} missing": list(expected - found), f"{what} surplus": list(found - expected)}


def _origin(headers):
    topic, partition, offset = (headers[f"stream-nb-{n}"] for n in ("topic", "partition", "offset"))
    return topic.decode(), int(partition), int(offset)


def _differences(expected, found):
    for ours, theirs in zip(expected, found, strict=True):
        for key in sorted(ours.keys() | theirs.keys()):
            right, given = ours.get(key), theirs.get(key)
            if right != given and not _close(right, given):
                yield f"{key} is {given}, not {right}"


def _close(right, given):
    """Counts must be exact. A mean and a variance may differ by rounding."""
    if not (isinstance(right, tuple) and given and right[0] == given[0]):
        return False
    (_, mean, variance), scale = right, np.sqrt(right[2]) + abs(right[1])
    return abs(given[1] - mean) <= TOLERANCE * scale and np.isclose(
        given[2], variance, rtol=TOLERANCE, atol=0
    )


def _peeked(event, answer):
    """Unseen words leave the priors, which are far from certain once the model has some age."""
    sure = answer["probabilities"].get(event.label, 0) > 0.99
    return PROBE in event.features and answer["learned"] >= 50 and sure


def _score_differences(answered, evidence):
    hits = [a["prediction"] == e.label for e, a in answered if e.label and a["prediction"]]
    if (evidence.correct, evidence.scored) == (sum(hits), len(hits)):
        return []
    return [f"{evidence.correct} of {evidence.scored} right, not {sum(hits)} of {len(hits)}"]
