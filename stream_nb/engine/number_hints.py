"""Pointing out numbers that a Gaussian describes badly, with the setting that helps."""

import json
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from stream_nb.features.rules import Rules
from stream_nb.model.arrays import Floats
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of
from stream_nb.table.coded import factorize

FEWEST, MOST_HINTS = 500, 3
CODE_NAME = re.compile(
    r"(?:^|[^a-z])(?:id|code|zip|mcc|sku)$|(?:post|zip)code$|[a-z](?-i:Id|Code)$", re.I
)


def about_numbers(batch: Batch, rules: Rules) -> Iterator[str]:
    """Hints about the first few numbers of a sample that look like codes or have heavy tails."""
    return islice(filter(None, (_hint(*each, rules) for each in _numbers(batch))), MOST_HINTS)


def _numbers(batch: Batch) -> Iterator[tuple[str, Floats]]:
    keys, code_of_key = factorize(batch.keys)
    present = ~np.isnan(batch.cells.values)
    codes, values = code_of_key[batch.cells.codes[present]], batch.cells.values[present]
    parts = np.split(values[np.argsort(codes)], np.bincount(codes, minlength=len(keys)).cumsum())
    for key, own in zip(keys, parts, strict=False):
        if key[:1] == Kind.GAUSSIAN and len(own) >= FEWEST:
            yield field_of(key), own


def _hint(name: str, values: Floats, rules: Rules) -> str | None:
    quoted = json.dumps(name, ensure_ascii=False)
    if rules.model.default_kind == "auto" and _is_code(name, values):
        return (
            f"{name!r} looks like a code, but is learned as a quantity; "
            f"if its size means nothing, set model.categorical = [{quoted}]"
        )
    if rules.model.kind == "plain" and _is_heavy_tailed(values):
        quantiles = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.9, 0.99])
        edges = sorted({float(f"{edge:.2g}") for edge in quantiles})
        return (
            f"{name!r} has a heavy tail, which the plain model's Gaussians fit badly; set "
            f"model.bins = {{ {quoted} = [{', '.join(f'{edge:g}' for edge in edges)}] }}, "
            'or model.kind = "adaptive"'
        )
    return None


def _is_code(name: str, values: Floats) -> bool:
    """Whole numbers that repeat, and either are named so, or are few, long and unevenly spaced."""
    distinct = np.unique(values)
    if (distinct % 1).any() or not 3 <= len(distinct) <= len(values) / 5:
        return False
    gaps = np.diff(distinct)
    few_and_long = (
        5 <= len(distinct) <= 50 and distinct[0] >= 100 and distinct[-1] < 10 * distinct[0]
    )
    uneven = np.median(gaps) > 5 and np.gcd.reduce(gaps.clip(0, 2**53).astype(np.int64)) == 1
    return bool(CODE_NAME.search(name) or (few_and_long and uneven))


def _is_heavy_tailed(values: Floats) -> bool:
    """The outer hundredth lies 5 interquartile ranges from the median. A Gaussian's lies 1.7."""
    low, first, median, third, high = np.quantile(values, [0.01, 0.25, 0.5, 0.75, 0.99])
    return bool(third > first and max(high - median, median - low) > 5 * (third - first))
