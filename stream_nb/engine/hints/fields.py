"""Hints about fields that make poor features as they are read."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from stream_nb.display import quoted
from stream_nb.features.rules import Rules
from stream_nb.model.arrays import Codes, Floats
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind, field_of, group_of, token_prefix
from stream_nb.table.coded import factorize

FEWEST = 30
"""Fewer events than this show no pattern."""
FEWEST_FOR_SHAPE, MOST_SHAPES = 500, 3
CODE_NAME = re.compile(
    r"(?:^|[^a-z])(?:id|code|zip|mcc|sku)$|(?:post|zip)code$|[a-z](?-i:Id|Code)$", re.I
)


def about_fields(batch: Batch, rules: Rules) -> Iterator[str]:
    """The hints that a sample of events calls for."""
    seen = batch.used_keys()
    for name in sorted(field_of(key) for key in seen if key[0] == Kind.GAUSSIAN):
        if any(token_prefix(Kind.CATEGORICAL, name) + word in seen for word in ("true", "false")):
            yield (
                f"{name!r} has both numbers and true or false, which are learned apart; "
                "write it one way"
            )
    numbers = {}
    for group, tokens, values in _groups(batch):
        name = field_of(group)
        if group[0] == Kind.GAUSSIAN:
            numbers[name], steps = values, np.diff(values)
            if steps.min() >= 0 and np.count_nonzero(steps) >= 9:
                yield (
                    f"{name!r} only counts upward, like a timestamp or a row number, "
                    f"so old values mislead; set {ignoring(name)}"
                )
        elif group[0] == Kind.CATEGORICAL and (
            len(np.unique(tokens)) > 0.9 * len(tokens) > 0.45 * len(batch)
        ):
            yield (
                f"{name!r} almost never repeats in the first {len(batch):,} events; "
                f"if it is an id, set {ignoring(name)}"
            )
    shapes = (_about_shape(name, values, rules) for name, values in numbers.items())
    yield from islice(filter(None, shapes), MOST_SHAPES)


def ignoring(name: str) -> str:
    """The setting that leaves a field out."""
    return f"events.ignore = [{quoted(name)}]"


def _groups(batch: Batch) -> Iterator[tuple[str, Codes, Floats]]:
    """Each field of each kind that has enough values, with its tokens and values in order."""
    groups, group_of_key = factorize(list(map(group_of, batch.keys)))
    present = ~np.isnan(batch.cells.values)
    codes, values = batch.cells.codes[present], batch.cells.values[present]
    tokens = factorize(batch.keys).codes[codes]
    order = np.argsort(group_of_key[codes], kind="stable")
    ends = np.bincount(group_of_key[codes], minlength=len(groups)).cumsum()
    for group, cells in zip(groups, np.split(order, ends), strict=False):
        if len(cells) >= FEWEST:
            yield group, tokens[cells], values[cells]


def _about_shape(name: str, values: Floats, rules: Rules) -> str | None:
    """A hint for a number that a Gaussian describes badly: a code, or one with a heavy tail."""
    if len(values) < FEWEST_FOR_SHAPE:
        return None
    if (derived := rules.events.derived.get(name)) and derived.of == "count":
        usual, high = np.quantile(values, [0.25, 0.75], method="lower").astype(int).tolist()
        if rules.model.kind == "plain" and usual == high:
            return (
                f"{name!r} is nearly always {usual}, which the plain model's Gaussians fit badly; "
                f"set model.bins = {{ {quoted(name)} = {[usual + 1, usual + 2, usual + 3]} }}"
            )
    elif rules.model.default_kind == "auto" and _is_code(name, values):
        return (
            f"{name!r} looks like a code, but is learned as a quantity; "
            f"if its size means nothing, set model.categorical = [{quoted(name)}]"
        )
    if rules.model.kind == "plain" and _is_heavy_tailed(values):
        quantiles = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.9, 0.99])
        edges = sorted({float(f"{edge:.2g}") for edge in quantiles})
        return (
            f"{name!r} has a heavy tail, which the plain model's Gaussians fit badly; set "
            f"model.bins = {{ {quoted(name)} = [{', '.join(f'{edge:g}' for edge in edges)}] }}, "
            'or model.kind = "adaptive"'
        )
    return None


def _is_code(name: str, values: Floats) -> bool:
    """Whole numbers that repeat, and either are named so, or are few, long and unevenly spaced."""
    if (values != values.round()).any():
        return False
    if not 3 <= len(distinct := np.unique(values)) <= len(values) / 5:
        return False
    gaps = np.diff(distinct)
    few_and_long = (
        5 <= len(distinct) <= 50 and distinct[0] >= 100 and distinct[-1] < 10 * distinct[0]
    )
    uneven = np.median(gaps) > 5 and np.gcd.reduce(gaps.clip(0, 2**53).astype(np.int64)) == 1
    return bool(CODE_NAME.search(name) or (few_and_long and uneven))


def _is_heavy_tailed(values: Floats) -> bool:
    """The outer hundredth lies 5 interquartile ranges from the median. A Gaussian's lies 1.7."""
    ranks = np.array([0.01, 0.25, 0.5, 0.75, 0.99]) * (len(values) - 1)
    low, first, median, third, high = np.interp(ranks, np.arange(len(values)), np.sort(values))
    return bool(third > first and max(high - median, median - low) > 5 * (third - first))
