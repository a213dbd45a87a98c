"""One pass over the input, with json and NumPy. It shares no code with the product.

It knows only the plain events that these tests send: flat objects, an id at most once, and every
wait for a label over by the end. A tenant's classes are named like "north: ant".
"""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

POISON = "poison"
"""The id of an event on which the workers are made to fail."""
TENANT, CARD = "shop", "card"
WINDOW_SECONDS = 300
DERIVED = {
    "recent": {"of": "count", "by": CARD, "over": f"{WINDOW_SECONDS}s"},
    "total": {"of": "sum", "field": "size", "by": CARD, "over": f"{WINDOW_SECONDS}s"},
    "gap": {"of": "seconds_since", "by": CARD, "over": f"{WINDOW_SECONDS}s"},
}


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes]
    milliseconds: int

    @property
    def place(self):
        return self.topic, self.partition, self.offset


class Event(NamedTuple):
    record: Record
    id: str | None
    features: dict
    label: str | None
    """The class that it must be learned as."""
    tenant: str | None


class Statistics(NamedTuple):
    """`counts` by class, field and token; `moments` (n, mean, variance) by class and field."""

    classes: dict
    counts: dict
    moments: dict


def parse(value):
    """The event in a record, or None if the record is bad."""
    try:
        event = json.loads(value.decode())
    except ValueError:
        return None
    if not isinstance(event, dict) or event.get("id") == POISON:
        return None
    return None if any(type(v) is float and abs(v) > 1e100 for v in event.values()) else event


def sort_out(records, label_field, default):
    """The events, each with its label; and the records that must be dead letters."""
    events, late, dead, cards = [], {}, [], defaultdict(list)
    for record in records:
        if record.value is None:
            continue
        if (event := parse(record.value)) is None:
            dead.append(record)
            continue
        id_, label = event.pop("id", None), event.pop(label_field, None)
        tenant = event.pop(TENANT, None)
        if card := event.pop(CARD, None):
            cards[tenant, card].append((record.milliseconds / 1000, event["size"]))
            event |= _derive(cards[tenant, card])
        if event:
            events.append(Event(record, id_, event, label, tenant))
        elif id_ in late:
            dead.append(record)
        else:
            late[id_] = record, label
    labelled = [
        event._replace(label=late.pop(event.id, (None, default))[1])
        if event.id and not event.label
        else event
        for event in events
    ]
    return labelled, dead + [record for record, _ in late.values()]


def _derive(history):
    """`DERIVED` for the last of a card's times and sizes."""
    now = history[-1][0]
    sizes = [size for time, size in history if time > now - WINDOW_SECONDS]
    gap = now - history[-2][0] if len(sizes) > 1 else None
    return {"recent": len(sizes), "total": sum(sizes), "gap": gap}


def _class_of(tenant, label):
    return f"{tenant}: {label}" if tenant else label


def one_pass(events):
    classes, counts, numbers = Counter(), Counter(), defaultdict(list)
    for _, _, features, label, tenant in events:
        if label is None:
            continue
        label = _class_of(tenant, label)
        classes[label] += 1
        for field, value in features.items():
            if isinstance(value, str):
                counts.update((label, field, token) for token in value.split())
            elif value is not None:
                numbers[label, field].append(value)
    moments = {key: (len(xs), np.mean(xs), np.var(xs)) for key, xs in numbers.items()}
    return Statistics(dict(classes), dict(counts), moments)


def stored(snapshots):
    """The same statistics, read from the arrays of each tenant's saved model, or of None's."""
    found = Statistics({}, {}, {})
    for tenant, snapshot in snapshots.items():
        _read(snapshot, [_class_of(tenant, label) for label in snapshot.classes], found)
    return found


def _read(snapshot, classes, found):
    def table(data):
        return np.frombuffer(data, "<f8").reshape(-1, len(classes)).tolist()

    gaussians = zip(table(snapshot.means), table(snapshot.variances), strict=True)
    for key, weights in zip(snapshot.keys, table(snapshot.weights), strict=True):
        field, _, token = key[1:].partition("\x1f")
        moments = next(gaussians) if key[0] == "g" else None
        for column, (label, weight) in enumerate(zip(classes, weights, strict=True)):
            if weight and key == "prior":
                found.classes[label] = weight
            elif weight and moments:
                found.moments[label, field] = weight, moments[0][column], moments[1][column]
            elif weight and token:
                found.counts[label, field, token] = weight
