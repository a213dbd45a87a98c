"""Making room in a model for what a batch will teach it, within its limits.

Keys and classes are admitted in the order of their first lesson, so what a limit turns away
does not depend on where batches begin and end.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.errors import LimitError
from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Flags, Floats, Indexes
from stream_nb.model.batch import Batch, Cells, Steps
from stream_nb.model.compiled import kernel
from stream_nb.model.keys import SEPARATOR, Kind, field_of
from stream_nb.model.state import UNKNOWN_SLOT
from stream_nb.model.statistics import Statistics
from stream_nb.settings.model import Limits

_PAST_BYTES = "the model would grow past limits.model_bytes ({:,})"


class Lesson(NamedTuple):
    """A batch in one model's terms: `slots` maps its codes, and labels are the model's columns."""

    slots: Codes
    cells: Cells
    steps: Steps


class Admission(NamedTuple):
    """A lesson, and what a limit keeps it from teaching.

    `refused` has the reason for each step whose class is turned away. `overflow` counts the tokens
    that are, by group, and `unplaced` the readings of each field that is.
    """

    lesson: Lesson
    refused: dict[int, str]
    overflow: Counter[str]
    unplaced: Counter[str]


def admit(
    statistics: Statistics, batch: Batch, steps: Steps, classes: Sequence[str], limits: Limits
) -> Admission:
    """Add what the steps will learn, as far as it fits. Their labels are positions in `classes`."""
    slots = statistics.find(batch.keys)
    wanted = slots == UNKNOWN_SLOT
    refused: dict[int, str] = {}
    overflow: Counter[str] = Counter()
    unplaced: list[int] = []

    if wanted.any() or not all(map(statistics.columns.__contains__, classes)):
        spans, known = [(0, len(steps.rows))], len(statistics.keys)
        while spans:  # Halve a span that is too much, until the steps at fault are found.
            start, stop = spans.pop()
            some = steps.select(slice(start, stop))
            codes, names = _news(statistics, batch, some, classes, wanted)
            keys = [batch.keys[code] for code in codes]
            try:
                overflow.update(admit_keys(statistics, keys, names, limits))
            except LimitError:
                if stop - start > 1:
                    spans += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                    continue
                try:
                    admit_keys(statistics, [], names, limits)
                except LimitError as error:
                    refused[start] = str(error)
                    continue
                keys, turned_away = _within_vocabulary(statistics, keys, limits)
                overflow.update(turned_away)
                statistics.add_keys(_within_size(statistics, keys, limits))
                left = set(keys) - statistics.slots.keys()
                unplaced += [code for code in codes if batch.keys[code] in left]
            wanted[codes] = False
        if len(statistics.keys) > known:
            slots = _found_again(statistics, batch, slots)
    lesson = _lesson(statistics, batch, slots, steps, classes)
    if refused:
        lesson.steps.labels[list(refused)] = NO_CLASS
    return Admission(lesson, refused, overflow, _readings(batch, lesson.steps, unplaced))


def admit_whole(
    statistics: Statistics, batch: Batch, steps: Steps, classes: Sequence[str], limits: Limits
) -> Lesson:
    """`admit`, but raise LimitError rather than refuse a step."""
    slots = statistics.find(batch.keys)
    codes, names = _news(statistics, batch, steps, classes, slots == UNKNOWN_SLOT)
    admit_keys(statistics, [batch.keys[code] for code in codes], names, limits)
    return _lesson(statistics, batch, _found_again(statistics, batch, slots), steps, classes)


def admit_keys(
    statistics: Statistics, keys: list[str], classes: list[str], limits: Limits
) -> list[str]:
    """Add new keys and classes, or none and raise LimitError.

    Tokens past a vocabulary's limit are left out. Returns the group of each.
    """
    keys, turned_away = _within_vocabulary(statistics, keys, limits)
    if keys or classes:
        _check_size(statistics, keys, classes, limits)
        statistics.add_classes(classes)
        statistics.add_keys(keys)
    return turned_away


def admit_like(statistics: Statistics, batch: Batch, model: Statistics, its: Lesson) -> Lesson:
    """Add to a shard just what the whole model has admitted for the same lesson."""
    slots = statistics.find(batch.keys)
    wanted = (slots == UNKNOWN_SLOT) & (its.slots != UNKNOWN_SLOT)
    if wanted.any() or len(statistics.classes) < len(model.classes):
        codes, names = _news(statistics, batch, its.steps, model.classes, wanted)
        statistics.add_classes(names)
        statistics.add_keys([batch.keys[code] for code in codes])
        slots = _found_again(statistics, batch, slots)
    return _lesson(statistics, batch, slots, its.steps, model.classes)


def _found_again(statistics: Statistics, batch: Batch, slots: Codes) -> Codes:
    """The slots, with another look at the keys that had none."""
    unknown = np.flatnonzero(slots == UNKNOWN_SLOT)
    slots[unknown] = statistics.find([batch.keys[code] for code in unknown.tolist()])
    return slots


def _lesson(
    statistics: Statistics, batch: Batch, slots: Codes, steps: Steps, classes: Sequence[str]
) -> Lesson:
    if batch.width and (steps.labels != NO_CLASS).any():
        statistics.state.head["width"] = max(statistics.width, batch.width)
    # The last column is the one that NO_CLASS, which is -1, picks.
    columns = [*(statistics.columns.get(name, NO_CLASS) for name in classes), NO_CLASS]
    labels = np.array(columns, np.int32).take(steps.labels)
    return Lesson(slots, batch.cells, steps._replace(labels=labels))


def _news(
    statistics: Statistics, batch: Batch, steps: Steps, classes: Sequence[str], wanted: Flags
) -> tuple[list[int], list[str]]:
    """The wanted codes and unknown classes that the steps teach, in order of appearance."""
    codes, labels = _first_lessons(*batch.cells, steps.rows, steps.labels, wanted, len(classes))
    names = dict.fromkeys(classes[label] for label in labels.tolist())
    return codes.tolist(), [name for name in names if name not in statistics.columns]


def _within_vocabulary(
    statistics: Statistics, keys: list[str], limits: Limits
) -> tuple[list[str], list[str]]:
    """The keys that fit, and the group of each token that does not."""
    kept: list[str] = []
    turned_away: list[str] = []
    if not keys:
        return kept, turned_away
    sizes, words = dict(statistics.tokens), statistics.words
    for key in dict.fromkeys(keys):
        group, is_token, _ = key.partition(SEPARATOR)
        if key in statistics.slots:
            continue
        if not is_token:
            kept.append(key)
        elif key[0] == Kind.CATEGORICAL and sizes.get(group, 0) < limits.categories:
            sizes[group] = sizes.get(group, 0) + 1
            kept.append(key)
        elif key[0] != Kind.CATEGORICAL and words < limits.words:
            words += 1
            kept.append(key)
        else:
            turned_away.append(group)
    return kept, turned_away


def _within_size(statistics: Statistics, keys: list[str], limits: Limits) -> list[str]:
    """The new keys that fit, taken in turn."""
    kept, groups = [], set[str]()
    slots, gaussians, classes = len(statistics.keys), statistics.gaussians, len(statistics.classes)
    for key in keys:
        group = key.partition(SEPARATOR)[0]
        new = group not in statistics.slots and group not in groups
        shape = slots + 1 + (new and group != key), gaussians + (key[0] == Kind.GAUSSIAN)
        crowded = new and statistics.features + len(groups) >= limits.features
        if not crowded and statistics.bytes_for(*shape, classes) <= limits.model_bytes:
            kept.append(key)
            groups.update([group] * new)
            slots, gaussians = shape
    return kept


def _readings(batch: Batch, steps: Steps, codes: list[int]) -> Counter[str]:
    """By field, how many values the steps would have taught for these codes."""
    counts: Counter[str] = Counter()
    if codes:
        taught = batch.take(steps.rows[steps.labels != NO_CLASS].astype(np.uint32)).cells
        sizes = np.bincount(taught.codes[~np.isnan(taught.values)], minlength=len(batch.keys))
        for code in codes:
            counts[field_of(batch.keys[code])] += int(sizes[code])
    return counts


def _check_size(statistics: Statistics, keys: list[str], names: list[str], limits: Limits) -> None:
    groups = dict.fromkeys(key.partition(SEPARATOR)[0] for key in keys)
    features = [group for group in groups if group not in statistics.slots]
    classes = len(statistics.classes) + len(names)
    if names and classes > limits.classes:
        raise LimitError(past_classes(names[-1], classes, limits))
    if features and statistics.features + len(features) > limits.features:
        field = features[-1][1:]
        raise LimitError(f"the field {field!r} is past limits.features ({limits.features:,})")
    gaussians = sum(group[0] == Kind.GAUSSIAN for group in features)
    slots = len(statistics.keys) + len(keys) + len(features) - gaussians
    if statistics.bytes_for(slots, statistics.gaussians + gaussians, classes) > limits.model_bytes:
        raise LimitError(_PAST_BYTES.format(limits.model_bytes))


def past_classes(name: str, classes: int, limits: Limits) -> str:
    """Why there is no room for a class that would make so many."""
    if classes > limits.classes:
        return f"the class {name!r} is past limits.classes ({limits.classes:,})"
    return _PAST_BYTES.format(limits.model_bytes)


@kernel
def _first_lessons(
    starts: Indexes,
    codes: Codes,
    values: Floats,
    rows: Indexes,
    labels: Classes,
    wanted: Flags,
    classes: int,
) -> tuple[Indexes, Indexes]:
    new_codes, new_labels = np.empty(len(wanted), np.int64), np.empty(classes, np.int64)
    code_met, label_met = np.zeros(len(wanted), np.bool_), np.zeros(classes, np.bool_)
    found = labelled = missing = 0
    for is_wanted in wanted:
        missing += is_wanted
    for step in range(len(rows)):
        label = labels[step]
        if label == NO_CLASS:
            continue
        if not label_met[label]:
            label_met[label], new_labels[labelled] = True, label
            labelled += 1
        if found == missing:
            continue
        for cell in range(starts[rows[step]], starts[rows[step] + 1]):
            code = codes[cell]
            if wanted[code] and not code_met[code] and not np.isnan(values[cell]):
                code_met[code], new_codes[found] = True, code
                found += 1
    return new_codes[:found], new_labels[:labelled]
