"""Seeded streams of events. A stream is an iterator of (key, JSON value) records."""

import itertools
import json

import numpy as np
import polars as pl

CHUNK_VALUES = 1_000_000


def frames(count, numbers=10, categories=0, words=0, classes=4, vocabulary=20_000, prefix="e"):
    """`count` labelled events, in several frames. Every feature says a little about the class."""
    random = np.random.default_rng(1)
    centres = random.normal(0, 1, (numbers, classes))
    lexicon = "w" + pl.int_range(vocabulary, eager=True).cast(pl.String)
    chunk = CHUNK_VALUES // (numbers + categories + words)
    for first in range(0, count, chunk):
        size = min(chunk, count - first)
        truth = random.integers(classes, size=size)
        columns = {"id": _named(prefix, np.arange(first, first + size))}
        for column, centre in enumerate(centres):
            columns[f"x{column}"] = (centre[truth] + random.normal(0, 2, size)).round(5)
        for column in range(categories):
            columns[f"k{column}"] = _named("v", random.integers(12, size=size) + truth % 8)
        if words:
            # Ranks that are uniform in their logarithm follow Zipf's law.
            ranks = (vocabulary ** random.random((size, words))).astype(int) + truth[:, None]
            drawn = lexicon.gather(ranks.ravel() % vocabulary).reshape((size, words))
            columns["text"] = drawn.arr.join(" ")
        yield pl.DataFrame(columns | {"label": _named("c", truth)})


def _named(prefix, numbers):
    return prefix + pl.Series(numbers).cast(pl.String)


def _records(frame):
    return zip(
        frame["id"].cast(pl.Binary).to_list(),
        frame.write_ndjson().encode().splitlines(),
        strict=True,
    )


def events(count, **shape):
    """One event a record. The default shape is about 180 bytes: 10 numbers, and 4 classes."""
    for frame in frames(count, **shape):
        yield from _records(frame)


def of_tenants(count, tenants, *, keyed=True, shape=None):
    """Events that each name a tenant, by which they are `keyed` or else by their ids."""
    random = np.random.default_rng(4)
    for frame in frames(count, **shape or {}):
        names = _named("customer-", random.integers(tenants, size=frame.height))
        keys, values = zip(*_records(frame.with_columns(tenant=names)), strict=True)
        yield from zip(names.cast(pl.Binary).to_list() if keyed else keys, values, strict=True)


def of_cards(count, cards):
    """The default events, each keyed by the card that it names. All cards come equally often."""
    numbers = iter(np.random.default_rng(5).permutation(count) % cards)
    for frame in frames(count):
        names = _named("card-", np.fromiter(numbers, np.int64, frame.height))
        values = frame.with_columns(card=names).write_ndjson().encode().splitlines()
        yield from zip(names.cast(pl.Binary).to_list(), values, strict=True)


def arrays(count, length=100):
    """`count` records of `length` events each."""
    source = events(count * length)
    while group := list(itertools.islice(source, length)):
        yield group[0][0], b"[" + b",".join(value for _, value in group) + b"]"


def unlabelled(count, **shape):
    for frame in frames(count, **shape):
        yield from _records(frame.drop("label"))


def late(count, delay=10_000, **shape):
    """`count` records: events without labels, and each one's label `delay` events later."""
    parts = (frame["id", "label"] for frame in frames(count // 2, **shape))
    labels = itertools.chain.from_iterable(map(_records, parts))
    source = unlabelled(count // 2, **shape)
    yield from itertools.islice(source, delay)
    for pair in zip(source, labels, strict=False):
        yield from pair
    yield from labels


def sparse(count, keys=2000):
    """Events that each have 10 numbers under names drawn from `keys`."""
    random = np.random.default_rng(2)
    for number in range(count):
        names, values = random.integers(keys, size=10), random.normal(number % 4, 2, 10).round(5)
        event = {
            f"x{name}": value for name, value in zip(names.tolist(), values.tolist(), strict=True)
        }
        yield (
            b"e%d" % number,
            json.dumps(event | {"id": f"e{number}", "label": f"c{number % 4}"}).encode(),
        )


def spoiled(count, share):
    """The default events, with this share of them made bad in several ways."""
    spoilers = itertools.cycle(
        [
            lambda value: value[:-9],
            lambda value: value.replace(b'"c', b'"\xff'),
            lambda value: b"17",
            lambda value: value.replace(b"{", b'{"far":1e200,'),
        ]
    )
    chosen = np.random.default_rng(3).random(count) < share
    for bad, (key, value) in zip(chosen.tolist(), events(count), strict=True):
        yield key, next(spoilers)(value) if bad else value


def new_words(count, words=50, classes=4):
    """Labelled texts that together hold `count` distinct words."""
    for first in range(0, count, words):
        text = " ".join(f"w{word}" for word in range(first, first + words))
        event = {"text": text, "label": f"c{first // words % classes}"}
        yield b"t%d" % first, json.dumps(event).encode()
