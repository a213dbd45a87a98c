"""Scores after a class is renamed, merged or dropped."""

from collections.abc import Callable

import msgspec
import numpy as np

from stream_nb.evaluation.score_counts import BINS, MOST_CLASSES, ScoreCounts
from stream_nb.evaluation.scoreboard import Dump
from stream_nb.evaluation.tally import CELL, RECENT, STRETCH, TOTALS, UNSCORED, WINDOW
from stream_nb.evaluation.tenant_scores import hash_classes
from stream_nb.model.arrays import NO_CLASS, Indexes, Structured
from stream_nb.model.edits.edit import Edit, Renumbering


def edited_scores(data: bytes, class_of: Callable[[str], str | None]) -> bytes:
    """A whole scoreboard's dump, without any prediction of a dropped class, or for one.

    The confusion counts and the recent predictions are exact. What was not counted by class (the
    log loss, the baselines and the learning curve) keeps its averages.
    """
    dump = msgspec.msgpack.decode(data, type=Dump)
    renumbering = Renumbering.by(class_of, dump.classes)
    if renumbering.classes == dump.classes:
        return data
    labels = renumbering.summed(np.array(dump.labels, np.int64))
    cells = _cells(_renumbered(np.frombuffer(dump.cells, CELL), renumbering))
    scored = int(cells["count"].sum())
    correct = int(cells["count"][cells["truth"] == cells["predicted"]].sum())

    totals = np.frombuffer(dump.totals, TOTALS).copy()
    left = scored / max(int(totals["scored"][0]), 1)
    totals["scored"], totals["loss"] = scored, totals["loss"] * left
    totals["last"] = renumbering.of(totals["last"])
    seen = sorted(np.flatnonzero(labels).tolist(), key=renumbering.classes.__getitem__)
    totals["majority"] = max(seen, key=labels.__getitem__, default=NO_CLASS)

    recent = _renumbered(np.frombuffer(dump.recent, RECENT), renumbering)
    recent = recent[recent["learned"] != UNSCORED]
    gaps = np.zeros(min(scored, WINDOW) - len(recent), RECENT)
    gaps["learned"] = UNSCORED
    after = Dump(
        since=None,
        classes=renumbering.classes,
        labels=labels.tolist(),
        totals=totals.tobytes(),
        cells=cells.tobytes(),
        curve=_curve(np.frombuffer(dump.curve, STRETCH), scored, correct).tobytes(),
        recent=gaps.tobytes() + recent.tobytes(),
        score_counts=_histograms(dump.score_counts, renumbering),
    )
    return msgspec.msgpack.encode(after)


def edited_tenant_scores(rows: Structured, edit: Edit) -> Structured:
    """Tenants' rows. Only their baselines know classes, so their accuracy stays as it was."""
    if not edit.classes:
        return rows
    rows, old = rows.copy(), hash_classes(edit.classes)
    new = hash_classes([edit.new])[0] if edit.new else 0
    classes, counts = rows["classes"], rows["counts"]
    for named in (rows["last"], classes):
        named[np.isin(named, old)] = new
    same = classes == new
    first = same & (same.cumsum(axis=1) == 1) & (new != 0)
    totals = (counts * same).sum(axis=1, keepdims=True).clip(max=2**32 - 1)
    counts[:], classes[same & ~first] = np.where(same, totals * first, counts), 0
    order = np.argsort(~counts, axis=1, kind="stable")
    for table in (classes, counts):
        table[:] = np.take_along_axis(table, order, 1)
    return rows


def _renumbered(pairs: Structured, renumbering: Renumbering) -> Structured:
    pairs = pairs.copy()
    pairs["truth"], pairs["predicted"] = map(renumbering.of, (pairs["truth"], pairs["predicted"]))
    return pairs[(pairs["truth"] != NO_CLASS) & (pairs["predicted"] != NO_CLASS)]


def _cells(cells: Structured) -> Structured:
    """One for each pair of classes."""
    _, first, which = np.unique(
        cells[["truth", "predicted"]], return_index=True, return_inverse=True
    )
    merged = cells[first]
    merged["count"] = 0
    np.add.at(merged["count"], which, cells["count"])
    return merged


def _curve(curve: Structured, scored: int, correct: int) -> Structured:
    """The stretches, each with its share of the new totals."""
    after = curve.copy()
    right, wrong = curve["correct"], curve["scored"] - curve["correct"]
    gained = max(correct - int(right.sum()), 0)  # Mistakes between two merged classes.
    mended = _shared_out(gained, wrong)
    after["correct"] = _shared_out(correct - gained, right) + mended
    after["scored"] = after["correct"] + _shared_out(scored - correct, wrong - mended)
    for baseline in ("majority", "repeat"):
        after[baseline] = np.round(curve[baseline] * (after["scored"] / curve["scored"]))
    return after.compress(after["scored"] > 0)


def _shared_out(total: int, counts: Indexes) -> Indexes:
    """Whole numbers in proportion to the counts, which add up to the total."""
    so_far = np.round(counts.cumsum() / max(int(counts.sum()), 1) * total).astype(np.int64)
    shares: Indexes = np.diff(so_far, prepend=0)
    return shares


def _histograms(data: bytes, renumbering: Renumbering) -> bytes:
    """A merged class's start afresh, since the two's don't tell how their sum was spread."""
    before, after = ScoreCounts(), ScoreCounts()
    before.apply(ScoreCounts.parse(data))
    after.counts = np.zeros((MOST_CLASSES, BINS, 2), np.int64)
    for column, (first, *others) in enumerate(renumbering.sources):
        if first < len(before.counts) and not others:
            after.counts[column] = before.counts[first]
    return after.dump(whole=True)
