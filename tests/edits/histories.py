"""Seeded events, what an edit makes of them, and a model's statistics by name."""

import random

import numpy as np
import pytest

from stream_nb.model.edits import Edit

KINDS = {"text": ["note"], "counts": ["hits"]}
SHOPS = ["north", "south", "east", "west", "7"]
EDITS = [
    Edit.rename("a", "z"),
    Edit.rename("a", "b"),
    Edit.rename("rare", "a"),
    *map(Edit.drop_class, ["a", "rare"]),
    Edit.drop_class("b", "rare"),
    *map(Edit.drop_field, ["x", "user", "user.city", "note", "hits", "hits.home"]),
]


def named(edit):
    return "-".join(filter(None, (*sorted(edit.classes), edit.new, edit.field, edit.tenant)))


def words_for(edit):
    """Those after `stream-nb model`."""
    flags = [("--class", name) for name in sorted(edit.classes)]
    flags += ("--to", edit.new), ("--field", edit.field), ("--tenant", edit.tenant)
    return "rename" if edit.new else "drop", *(word for pair in flags if pair[1] for word in pair)


def history(count, seed=0, start=0):
    """Every kind of feature, with gaps. The rare class has a field and tokens of its own."""
    draw = random.Random(seed)
    for number in range(start, start + count):
        label = draw.choices(["a", "b", "c", "rare"], [5, 4, 3, 1])[0]
        shift = "abc".find(label)
        event = {
            "x": draw.gauss(1e4 + shift, 1),
            "user.age": draw.gauss(40 - 5 * shift, 9),
            "user.city": draw.choice([f"{label}town", "Oslo", "Lima"]),
            "note": " ".join(draw.choices([f"{label}word", "pay", "now", "help"], k=3)),
            "hits.home": draw.randrange(1, 4),
            "hits.cart": draw.randrange(1, 3 + abs(shift)),
            "debug": draw.random() if label == "rare" else None,
        }
        kept = {name: value for name, value in event.items() if value and draw.random() < 0.85}
        yield {"id": f"e{number}", "users": draw.random(), **kept, "label": label}


def of_shops(events, seed=0):
    """With tenants of very different sizes, so that some lack a class or a field."""
    draw = random.Random(seed)
    return [event | {"shop": draw.choices(SHOPS, [20, 10, 2, 1, 1])[0]} for event in events]


def rewritten(events, edit):
    """The history as if the edit had always held."""
    for event in events:
        if edit.tenant not in (None, event.get("shop")):
            yield event
            continue
        label = edit.new if edit.drops_tenant or event["label"] in edit.classes else event["label"]
        gone = {name for name in event if edit.field in (name, name.partition(".")[0])}
        if label:
            yield {name: event[name] for name in event if name not in gone} | {"label": label}


def unlabelled(events):
    return [{name: event[name] for name in event if name != "label"} for event in events]


def labels(events):
    return [{name: e[name] for name in ("id", "shop", "label") if name in e} for e in events]


def by_name(snapshot):
    """Every number of the statistics, whatever the order of classes and keys."""
    numbers = [key for key in snapshot.keys if key[0] == "g"]
    found = {"learned": snapshot.learned}
    for table, keys in (("weights", snapshot.keys), ("means", numbers), ("variances", numbers)):
        rows = np.frombuffer(getattr(snapshot, table)).reshape(len(keys), len(snapshot.classes))
        for key, row in zip(keys, rows.tolist(), strict=True):
            found |= {
                (table, key, c): value for c, value in zip(snapshot.classes, row, strict=True)
            }
    return found


def assert_same(snapshot, expected):
    assert by_name(snapshot) == pytest.approx(by_name(expected), rel=1e-9, abs=1e-9)
