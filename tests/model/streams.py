"""Seeded streams with gaps, and with classes and features that come late."""

import numpy as np
from hypothesis import strategies as st

NUMBER = st.none() | st.integers(-40, 40).map(lambda n: n / 4)
EVENT = st.fixed_dictionaries(
    {},
    optional={
        "u": NUMBER,
        "v": NUMBER,
        "colour": st.none() | st.sampled_from(["red", "green", "blue"]),
        "note": st.lists(st.sampled_from(["pay", "now", "hello", "free"]), max_size=4),
    },
)
STREAM = st.lists(st.tuples(EVENT, st.sampled_from("abc")), min_size=1, max_size=40)


def spoken(event):
    """An event of STREAM with its bag of words as text."""
    return {name: " ".join(v) if isinstance(v, list) else v for name, v in event.items()}


def blobs(rows, features=4, classes=3, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    centres, scales = random.normal(0, 1, (2, classes, features))
    return centres[y] + random.normal(0, 1, (rows, features)) * (1 + scales[y] ** 2), y


def statistics(model):
    """All that a classifier has learned, as one flat dict."""
    flat = {}

    def walk(path, value):
        if isinstance(value, dict):
            for key, inner in value.items():
                walk((*path, key), inner)
        elif "words" not in path[3:]:
            flat[path] = value

    walk((), model.summary().to_dict()["classes"])
    return flat
