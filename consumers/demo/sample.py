"""Sample events: River's ImageSegments data (UMass Vision Group), shuffled anew on each pass.

`python -m consumers.demo.sample` prints twenty passes as JSON Lines, the last five after a drift.
"""

import random
import sys
from collections.abc import Iterator
from itertools import count, islice

import msgspec
from river import datasets

ROWS = 2310
SWAPPED = ("sky", "grass")


def events(swap_at: int) -> Iterator[bytes]:
    """Endless labelled events as JSON. From number `swap_at`, two classes trade names."""
    rows = list(datasets.ImageSegments())
    shuffler = random.Random(0)
    swap = dict(zip(SWAPPED, reversed(SWAPPED), strict=True))
    for number in count():
        if number % len(rows) == 0:
            shuffler.shuffle(rows)
        features, label = rows[number % len(rows)]
        if number >= swap_at:
            label = swap.get(label, label)
        yield msgspec.json.encode({"id": number + 1, **features, "label": label})


if __name__ == "__main__":
    for event in islice(events(swap_at=15 * ROWS), 20 * ROWS):
        sys.stdout.buffer.write(event + b"\n")
