"""Editing what waits: the events' features, labels and stored predictions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from stream_nb.engine.join.arrivals import Arrivals, LabelRecord
from stream_nb.engine.join.hashes import Digests, hash_ids, hash_tenants
from stream_nb.engine.join.queue import EARLY, GONE, HELD, IN_DOUBT, SETTLED, WAITING
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.models.published import ANSWER, MAJORITY, MEMO, OTHERS, PROBABILITY, REPEAT
from stream_nb.engine.records.waiting import EVENT_START, FEATURES, PREDICTION, tenants_of_rows
from stream_nb.engine.stores.store import unpack
from stream_nb.engine.tenants.published import GUESSES
from stream_nb.evaluation.tenant_scores import hash_classes
from stream_nb.model.adaptive.binding import class_codes
from stream_nb.model.adaptive.blend import CANDIDATES, MEMO_KEYS
from stream_nb.model.arrays import NO_CLASS, Classes, Flags, Floats, Indexes
from stream_nb.model.batch import Batch, Cells
from stream_nb.model.edits import Edit
from stream_nb.model.edits.effects import Effects
from stream_nb.model.strings import END
from stream_nb.table.coded import factorize
from stream_nb.table.envelope import Tenants

_HALF = np.uint64(32)
_CLASS_MEMOS = (MEMO_KEYS[:CANDIDATES], class_codes), (GUESSES, hash_classes)
"""The memos that name a class, and by which number."""


class WaitingEdit:
    """Edits one join's entries, oldest first, once the models have been edited.

    With `ignored`, a retry will be read without the dropped field.
    """

    def __init__(self, effects: Effects, *, ignored: bool = False) -> None:
        self._effects, self._edit, self._ignored = effects, effects.edit, ignored
        models = effects.models.values()
        self._own_classes = {name for model in models for name in model.classes}.difference(
            *(model.other_classes for model in models)
        )
        self._own_keys: set[int] = set()

    def edited(self, entries: Arrivals) -> Arrivals:
        """The same entries in the same places, with only the classes and rows that they need.

        One whose tenant or final label is dropped is GONE. An event that may still get another
        label waits on, but never gets the default.
        """
        edit, (kinds, keys, times, _, prints, *_) = self._edit, entries.columns
        # A block keeps the rows of events that have left, for as long as any of its others waits.
        before = entries.carried.take(np.where(kinds >= WAITING, entries.columns.rows, -1))
        own = self._reached(entries, before)
        rows, changed = self._edited_rows(before, own)
        if self._ignored:
            was, now = (Digests.of(r.unpack(FEATURES)[0]).fingerprints for r in (before, rows))
            prints = prints - was + now
        after, classes, renamed = self._edited_labels(entries, own)
        lost = renamed & (after == NO_CLASS)
        gone = own if edit.drops_tenant else lost & np.isin(kinds, [HELD, EARLY])
        self._effects.waiting += int(
            np.count_nonzero((changed | renamed | gone) & (kinds >= WAITING))
        )
        self._effects.removed += int(np.count_nonzero(gone & (kinds >= WAITING)))
        kinds = np.where(gone, GONE, np.where(lost & (kinds == WAITING), IN_DOUBT, kinds))
        rows = rows.take(np.where(gone, -1, np.arange(len(kinds))))
        return Arrivals.of(kinds, keys, times, after, classes, rows, prints)

    def _reached(self, entries: Arrivals, rows: Rows) -> Flags:
        """An event's row names its tenant. Other entries have its hash, mixed with their id's."""
        if (tenant := self._edit.tenant) is None:
            return np.ones(len(entries), np.bool_)
        kinds, keys, _, labels, prints, *_ = entries.columns
        early, hashed = np.flatnonzero(kinds == EARLY), hash_tenants(Tenants.of([tenant]))[0]
        names, codes = tenants_of_rows(rows)
        own: Flags = np.array([*(name == tenant for name in names), False]).take(codes)
        ids = hash_ids([unpack(rows.row(at), LabelRecord).id for at in early.tolist()])
        own[early] = (keys[early] ^ ids) >> _HALF == hashed
        pointers = (kinds == SETTLED) & (keys >> _HALF ^ prints == hashed)
        self._own_keys.update(keys[own].tolist())
        self._own_keys.update((keys[pointers] ^ np.uint64(hashed) << _HALF).tolist())
        known = np.array([key in self._own_keys for key in keys.tolist()], np.bool_)
        alone = [at >= 0 and entries.classes[at] in self._own_classes for at in labels.tolist()]
        own |= pointers | (kinds == SETTLED) & (known | np.array(alone, np.bool_))
        return own

    def _edited_labels(self, entries: Arrivals, own: Flags) -> tuple[Classes, list[str], Flags]:
        """Each entry's label among the classes in use, those classes, and which have changed."""
        labels = np.where(entries.columns.kinds == GONE, NO_CLASS, entries.columns.labels)
        pairs, which = np.unique(2 * labels + own, return_inverse=True)
        classes: dict[str, int] = {}
        after, changed = np.full(len(pairs), NO_CLASS, np.int32), np.zeros(len(pairs), np.bool_)
        for at, (label, is_own) in enumerate(divmod(pair, 2) for pair in pairs.tolist()):
            if label != NO_CLASS:
                old = entries.classes[label]
                new = self._edit.class_of(old) if is_own else old
                after[at] = NO_CLASS if new is None else classes.setdefault(new, len(classes))
                changed[at] = new != old
                if is_own:
                    self._effects.labels.add(old)
        return after[which], list(classes), changed[which]

    def _edited_rows(self, rows: Rows, own: Flags) -> tuple[Rows, Flags]:
        """Sections are found by their names, so those of a model that the settings lack are too."""
        edit = self._edit
        if edit.drops_tenant:  # What a model that is reset said of others names its classes.
            reset = {PREDICTION + name for name in self._effects.shared_models}
            return _rewritten(rows, ~own & bool(reset), reset.__contains__, None)
        letter, change = (FEATURES, _features) if edit.field else (PREDICTION, _predictions)
        return _rewritten(rows, own, lambda name: name[:1] == letter, partial(change, edit=edit))


def _rewritten(
    rows: Rows,
    which: Flags,
    is_wanted: Callable[[str], bool],
    change: Callable[[Batch], Batch] | None,
) -> tuple[Rows, Flags]:
    """The rows, with the wanted sections of some changed, or else removed; and which differ."""
    if not which.any():
        return rows, which
    originals = [rows.row(at) for at in range(rows.size)]
    which = which & np.array([row.startswith(EVENT_START) for row in originals])
    split = [_sections(r) if its else {"": r} for r, its in zip(originals, which, strict=True)]
    for name in filter(is_wanted, {name for sections in split for name in sections}):
        batch, found = rows.unpack(name)
        having = np.flatnonzero(found & which)
        packed = Rows.pack([(name, change(batch), having)]) if change else None
        for at, row in enumerate(having.tolist()):
            split[row][name] = packed.row(at) if packed else b""
    joined = [b"".join(sections.values()) for sections in split]
    changed = np.array([new != old for new, old in zip(joined, originals, strict=True)], np.bool_)
    return Rows.of(joined), changed


def _sections(row: bytes) -> dict[str, bytes]:
    """Each section's bytes, by its name."""
    sections, at = {}, 0
    while (end := row.find(END, at)) >= 0:
        stop = end + 5 + int.from_bytes(row[end + 1 : end + 5], "little")
        sections[row[at:end].decode(errors="replace")], at = row[at:stop], stop
    return sections


def _features(batch: Batch, edit: Edit) -> Batch:
    values = np.where(
        _cells_with(batch, [*map(edit.drops, batch.keys)]), np.nan, batch.cells.values
    )
    return replace(batch, cells=batch.cells._replace(values=values))


def _predictions(batch: Batch, edit: Edit) -> Batch:
    """Merged classes' probabilities add up. A dropped one's is shared among the others."""
    starts, codes, values = batch.cells
    rows = np.repeat(np.arange(len(batch)), np.diff(starts))
    letters = PROBABILITY, ANSWER, MAJORITY, REPEAT
    named = {key for key in batch.keys if key[:1] in letters and key[1:] in edit.classes}
    if edit.new is None:
        gone = _cells_with(batch, [key in named for key in batch.keys])
        values = np.where(gone, np.nan, values) / _remainders(batch, rows, gone)
        return Batch(batch.keys, Cells(starts, codes, values))
    keys, places = factorize([key[0] + edit.new if key in named else key for key in batch.keys])
    codes = places.astype(np.uint32).take(codes)
    _, first, which = np.unique(rows * len(keys) + codes, return_index=True, return_inverse=True)
    merged = np.full(len(values), np.nan)
    merged[first] = np.bincount(which, values, len(first))
    for memos, number in _CLASS_MEMOS:
        old, new = number([edit.old, edit.new])
        naming = _cells_with(batch, [key[:1] == MEMO and key[1:] in memos for key in batch.keys])
        merged[naming & (merged == old)] = new
    return Batch(keys, Cells(starts, codes, merged))


def _remainders(batch: Batch, rows: Indexes, gone: Flags) -> Floats:
    """For each probability, the sum of those in its row that stay. For any other cell, 1."""
    listed = _cells_with(batch, [key[:1] == PROBABILITY for key in batch.keys])
    others = _cells_with(batch, [key == OTHERS for key in batch.keys])

    def total(cells: Flags) -> Floats:
        return np.bincount(rows, batch.cells.values * cells, len(batch)).astype(np.float64)

    left = total(listed & ~gone) + (total(others) > 0) * (1 - total(listed)).clip(0)
    touched = (total(listed & gone) > 0) & (left > 0)
    return np.where((listed | others) & touched[rows], left[rows], 1.0)


def _cells_with(batch: Batch, keys: list[bool]) -> Flags:
    return np.array(keys, np.bool_).take(batch.cells.codes)
