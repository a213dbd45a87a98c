"""Seeded streams that make the tracker answer, restart and screen wild readings."""

import numpy as np


def blobs(rows, features=4, classes=3, apart=2.0, seed=0):
    """Sensors that read about 20."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    centres = random.normal(20, apart, (classes, features))
    return centres[y] + random.normal(0, 1, (rows, features)), y


def swapped(y, at):
    """The labels, with classes 0 and 1 changing places from `at` on."""
    return np.where((np.arange(len(y)) >= at) & (y < 2), 1 - y, y)


def eventful(rows=400, seed=0):
    """Every kind of feature, with gaps, a late class, a late feature, a fault and a swap."""
    random = np.random.default_rng(seed)
    stream = []
    for at in range(rows):
        kind = int(random.integers(2 if at < 60 else 3))
        event = {
            "u": 1e6 if at == 90 else random.normal(3 * kind),
            "v": random.normal(kind % 2) + 0.02 * at,
            "flag": 1.0 + (random.random() < 0.2 + 0.3 * kind),
            "colour": f"c{random.integers(3) + kind}",
            "late": random.normal(-kind) if at > 120 else None,
            "note": " ".join(
                f"w{word + 5 * kind}" for word in random.integers(9 + at // 9, size=5)
            ),
        }
        event = {name: v for name, v in event.items() if v and (at == 90 or random.random() < 0.9)}
        stream.append((event, "bac"[kind] if at >= rows // 2 else "abc"[kind]))
    return stream


def as_records(stream):
    return [event | {"label": label} for event, label in stream]
