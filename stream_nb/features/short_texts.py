"""Short texts in a field of longer ones.

A short string is learned as a category. But when one is predicted that the model has never seen,
those of its words count that the model has learned in the same field.

>>> from stream_nb import OnlineNaiveBayes
>>> texts = [{"text": "win a free prize today"}, {"text": "see you at home tonight"}]
>>> OnlineNaiveBayes().fit(texts, ["spam", "ham"]).predict_one({"text": "free prize"})
'spam'
"""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from stream_nb.features.words import words
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Flags, Floats, Indexes
from stream_nb.model.batch import Batch, Cells, Steps
from stream_nb.model.keys import Kind, field_of, group_of, token_of, token_prefix
from stream_nb.model.learner import Learner, Share
from stream_nb.model.prequential import NO_MEMO, Forecast, Memos, Reasons
from stream_nb.model.state import TEXT_GROUP, UNKNOWN_SLOT
from stream_nb.model.statistics import Statistics
from stream_nb.model.tenants.vocabulary import NO_KEY, Names

Words = dict[int, list[tuple[int, str]]]
"""For some steps: the key of each word that counts, and the cell whose category it is in."""


def words_of(statistics: Statistics, key: str) -> list[str]:
    """The keys that the model has for a category's words."""
    if key[:1] != Kind.CATEGORICAL or Kind.TEXT + group_of(key)[1:] not in statistics.tokens:
        return []
    prefix = token_prefix(Kind.TEXT, field_of(key))
    return [its for word in words(token_of(key)) if (its := prefix + word) in statistics.slots]


def numbered_words(keys: Sequence[str], names: Names) -> Cells | None:
    """For each key, the numbers of its words' keys if it is a short text. None if no key is."""
    fields = {names.texts[n][1:] for n in np.flatnonzero(names.rows["role"] == TEXT_GROUP).tolist()}
    if not fields:
        return None
    each = [
        [token_prefix(Kind.TEXT, field_of(key)) + word for word in words(token_of(key))]
        if key[:1] == Kind.CATEGORICAL and field_of(key) in fields
        else ()
        for key in keys
    ]
    numbers = names.find([word for its in each for word in its]).clip(NO_KEY).astype(np.uint32)
    return Cells(np.cumsum([0, *map(len, each)]), numbers, np.ones(len(numbers)))


def predict(learner: Learner, batches: Sequence[Batch]) -> Floats:
    """`Learner.predict`, with the words of short texts."""
    if not _has_text(learner.statistics):
        return learner.predict(batches)
    extended = []
    for batch in batches:
        lesson = learner.question(batch)
        if found := _find(learner.statistics, batch.keys, lesson):
            batch = Batch.beside([batch, _as_batch(found, range(len(batch)))], len(batch))
        extended.append(batch)
    return learner.predict(extended)


def run(
    learner: Learner,
    batch: Batch,
    lesson: Lesson,
    share: Share | None = None,
    *,
    explain: bool = False,
    memos: Memos | None = None,
) -> tuple[Forecast, Reasons]:
    """`Learner.run`, with the words of short texts.

    Such an event is predicted from a copy of its row that has the words, and learned as it is.
    """
    statistics, steps = learner.statistics, lesson.steps
    if not (_has_text(statistics) and (found := _find(statistics, batch.keys, lesson))):
        return learner.run(lesson, share, explain=explain, memos=memos)
    places = np.array(sorted(found))
    rows, added = steps.rows[places], _as_batch(found, places.tolist())
    copies = Batch.beside([batch.take(rows.astype(np.uint32)), added], len(rows))
    (starts, codes, values), more = lesson.cells, copies.cells
    starts = np.append(starts, more.starts[1:] + (offset := len(values)))
    cells = Cells(starts, np.append(codes, more.codes), np.append(values, more.values))
    predicts = steps.predicts.copy()
    predicts[places] = False
    inserted: Any = np.arange(len(rows)) + len(batch), True, NO_CLASS, 1.0

    def extend(its: Lesson, owner: Statistics) -> Lesson:
        columns: Any = zip(its.steps._replace(predicts=predicts), inserted, strict=True)
        longer = Steps._make(np.insert(column, places, new) for column, new in columns)
        return Lesson(np.append(its.slots, owner.find(added.keys)), cells, longer)

    if share:  # It only learns, but its slots serve the adaptive model's predictions too.
        share = share._replace(lesson=extend(share.lesson, share.learner.statistics))
    if memos:
        own = memos.rows.copy()
        own[places] = NO_MEMO
        memos = memos._replace(rows=np.insert(own, places, NO_MEMO))
    whole = extend(lesson, statistics)
    forecast, reasons = learner.run(whole, share, explain=explain, memos=memos)
    if explain:  # A word's part goes to its category's cell.
        origins = [
            cell
            for step, row in zip(places.tolist(), rows.tolist(), strict=True)
            for cell in (*range(starts[row], starts[row + 1]), *(at for at, _ in found[step]))
        ]
        parts = reasons.cells[:offset]
        parts[origins] = 0
        np.add.at(parts, origins, reasons.cells[offset:])
        reasons = reasons._replace(cells=parts)
    return forecast, reasons


def _has_text(statistics: Statistics) -> bool:
    return any(group[0] == Kind.TEXT for group in statistics.tokens)


def _find(statistics: Statistics, keys: Sequence[str], lesson: Lesson) -> Words:
    """What is known at a step includes the lesson's own earlier steps, and no later ones."""
    (starts, codes, values), known = lesson.cells, statistics.state.entries["known"]
    new = ~known[lesson.slots]
    texts = {c: its for c in np.flatnonzero(new).tolist() if (its := words_of(statistics, keys[c]))}
    if not texts:
        return {}
    cells = np.flatnonzero(new[codes] & (values == values))
    rows = starts.searchsorted(cells, "right") - 1
    steps, size = lesson.steps, len(starts) - 1
    learned_at = _first_steps(steps, steps.labels != NO_CLASS, size)[rows].tolist()
    predicted_at = _first_steps(steps, steps.predicts, size)[rows].tolist()
    since: dict[int, float] = defaultdict(lambda: inf)
    for slot, step in zip(lesson.slots[codes[cells]].tolist(), learned_at, strict=True):
        since[slot] = inf if slot == UNKNOWN_SLOT else min(since[slot], step)
    found: Words = defaultdict(list)
    for cell, code, step in zip(cells.tolist(), codes[cells].tolist(), predicted_at, strict=True):
        if code in texts and step < len(steps.rows) and step <= since[lesson.slots[code]]:
            for key in texts[code]:
                if known[slot := statistics.slots[key]] or since[slot] < step:
                    found[step].append((cell, key))
    return dict(found)


def _first_steps(steps: Steps, chosen: Flags, size: int) -> Indexes:
    """For each row, the first of the chosen steps that takes it, or else the number of steps."""
    first, places = np.full(size, len(steps.rows)), np.flatnonzero(chosen)[::-1]
    first[steps.rows[places]] = places
    return first


def _as_batch(found: Words, steps: Sequence[int]) -> Batch:
    """A row of words for each of these steps."""
    rows = [found.get(step, ()) for step in steps]
    keys = [key for row in rows for _, key in row]
    starts = np.cumsum([0, *map(len, rows)])
    return Batch(keys, Cells(starts, np.arange(len(keys), dtype=np.uint32), np.ones(len(keys))))
