"""Learning many events on all cores, with exactly the single-threaded result.

Classes share no statistics. So each thread learns some of the classes on a copy of the model,
and merging takes each class from the thread that learned it.
"""

from collections.abc import Sequence

import numpy as np

from stream_nb.model import dense, welford
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Flags
from stream_nb.model.state import TOKEN, State
from stream_nb.model.statistics import Statistics
from stream_nb.model.threads import cores, spread

CELLS_A_THREAD = 250_000


def learn_lesson(state: State, lesson: Lesson) -> None:
    """Learn on this thread."""
    if form := dense.dense_form(state, lesson):
        dense.learn(state, *form)
    else:
        welford.learn(state, *lesson)


def learn_all(statistics: Statistics, lessons: Sequence[Lesson]) -> None:
    """Learn the lessons in order."""
    state, classes = statistics.state, len(statistics.classes)
    cells = sum(len(lesson.cells.values) for lesson in lessons)
    threads = min(cores(), classes, cells // max(CELLS_A_THREAD, state.weight.size))
    if threads < 2 or state.head["decay"][0] > 0:  # Forgetting ties the classes together.
        for lesson in lessons:
            learn_lesson(state, lesson)
        return

    def learn_share(share: Flags) -> State:
        copy = State(*(array.copy() for array in state))
        own = np.append(np.where(share, np.arange(classes), NO_CLASS), NO_CLASS).astype(np.int32)
        for lesson in lessons:
            steps = lesson.steps._replace(labels=own.take(lesson.steps.labels))
            learn_lesson(copy, lesson._replace(steps=steps))
        return copy

    shares = _share_classes(lessons[0], classes, threads)
    before, entries = statistics.learned, state.entries
    for share, copy in zip(shares, spread(learn_share, shares), strict=True):
        columns = np.flatnonzero(share)
        state.weight[:, columns] = copy.weight[:, columns]
        state.moments[:, columns] = copy.moments[:, columns]
        entries["known"] |= copy.entries["known"]
        for counter in ("learned", "clock"):
            state.head[counter] += copy.head["learned"][0] - before
    tokens = entries["known"] & (entries["role"] == TOKEN)
    entries["size"] = np.bincount(entries["link"][tokens], minlength=len(entries))
    entries["pending"] = 2


def _share_classes(sample: Lesson, classes: int, threads: int) -> list[Flags]:
    """Give each class, the largest first, to the thread with the least to do."""
    sizes = np.bincount(sample.steps.labels + 1, minlength=classes + 1)[1:] + 1
    shares, loads = np.zeros((threads, classes), np.bool_), np.zeros(threads)
    for column in np.argsort(-sizes):
        thread = loads.argmin()
        shares[thread, column] = True
        loads[thread] += sizes[column]
    return list(shares)
