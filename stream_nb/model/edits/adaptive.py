"""Editing the adaptive model's experts. Co-moments merge exactly; the others go on learning."""

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_nb.model.adaptive import gaussians, storage
from stream_nb.model.adaptive.comoments import Comoments, Sums
from stream_nb.model.adaptive.lanes import LANES
from stream_nb.model.adaptive.layout import Layout
from stream_nb.model.adaptive.shared import Revision
from stream_nb.model.adaptive.tracker import storage as tracker_storage
from stream_nb.model.adaptive.tracker.tables import Tables
from stream_nb.model.arrays import Flags, Floats, Structured
from stream_nb.model.edits.edit import Edit, Renumbering
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.snapshot import Snapshot


def edited(
    snapshot: Snapshot, edit: Edit, kept: Flags, prior: Floats, learned: int
) -> dict[str, bytes]:
    """What a snapshot holds beside its statistics, of which the `kept` keys stay."""
    local, keys = storage.upgraded(snapshot.local), snapshot.keys
    tables = tracker_storage.check(local, keys, len(snapshot.classes))
    tables = _tracker(_of_keys(tables, keys, kept), edit.renumber(snapshot.classes), prior)
    packed = {name: table.tobytes() for name, table in tables._asdict().items()}
    return packed | {"shared": _shared(storage.check(local["shared"]), edit, learned)}


def _of_keys(tables: Tables, keys: list[str], kept: Flags) -> Tables:
    is_token = np.array([SEPARATOR in key for key in keys])
    numbers = kept[[key[0] == Kind.GAUSSIAN for key in keys]]
    return tables._replace(
        trust=tables.trust[kept[~is_token]],
        tokens=tables.tokens[kept[is_token]],
        histograms=tables.histograms[numbers],
        bins=tables.bins[numbers],
        bells=tables.bells[numbers],
        centres=tables.centres[numbers],
    )


def _tracker(tables: Tables, renumbering: Renumbering, prior: Floats) -> Tables:
    """A merged class starts from the commoner of the two, with the shares of both."""
    commoner = [max(sources, key=prior.__getitem__) for sources in renumbering.sources]
    head, classes = tables.head.copy(), tables.classes[commoner]
    shares = renumbering.summed(tables.classes["shares"].T).T
    whole = tables.classes["shares"].sum(axis=0)
    classes["shares"] = shares * (whole / np.maximum(shares.sum(axis=0), 1e-300)).clip(max=1e12)
    classes["last"] = [tables.classes["last"][sources].max() for sources in renumbering.sources]
    head["returns"] *= np.count_nonzero(classes["last"]) > 1

    def effects(table: Structured) -> Structured:
        merged: Structured = table.take(commoner, axis=-1)
        merged["excess"] = renumbering.summed(table["excess"]).clip(-1, 1)
        return merged

    return tables._replace(
        head=head,
        classes=classes,
        tokens=effects(tables.tokens),
        bins=effects(tables.bins),
        bells=tables.bells[..., commoner],
        centres=tables.centres[:, commoner],
    )


def _shared(stored: storage.Checked, edit: Edit, learned: int) -> bytes:
    blend, rows, comoments, revision = stored
    if not (comoments and revision):
        return msgspec.msgpack.encode(storage.StoredShared(blend.tobytes()))
    comoments, before = _comoments(comoments, edit), revision.layout
    layout, fitted = _layout(before, edit), revision.gaussians
    merges = {edit.old, edit.new} <= {*before.classes}
    shrinks = (layout.numbers, layout.categories) != (before.numbers, before.categories)
    if shrinks or (merges and len(layout.classes) > LANES):
        rows = rows[:0]  # A row is found by a hash of its box and classes, which can't be edited.
    elif merges:
        _merge_lanes(rows, *sorted(map(before.classes.index, (edit.old, str(edit.new)))))
    if merges or shrinks:
        fitted = gaussians.fit(comoments.aligned(layout.classes, layout.numbers).sums, layout)
    # A shard has only its own co-moments, and dropped lessons would put the next revision off.
    renamed = edit.new is not None and not merges
    revised = revision.learned if renamed else min(revision.learned, learned)
    return storage.encode(blend, rows, comoments, Revision(revised, layout, fitted))


def _comoments(comoments: Comoments, edit: Edit) -> Comoments:
    numbers = [key for key in comoments.numbers if not edit.drops(key)]
    total = comoments.aligned(edit.renumber(comoments.classes).classes, numbers)
    if edit.new is None or edit.old not in comoments.classes:
        return total
    sums = Sums._make(each[[comoments.classes.index(edit.old)]] for each in comoments.sums)
    return total.merged(Comoments([edit.new], comoments.numbers, sums))


def _layout(layout: Layout, edit: Edit) -> Layout:
    """A class that goes leaves a gap, so that the others keep their places in the table."""
    classes: list[str] = []
    for at, name in enumerate(map(edit.class_of, layout.classes)):
        classes.append(f"{SEPARATOR}{at}" if name is None or name in classes else name)
    stay = [at for at, key in enumerate(layout.numbers) if not edit.drops(key)]
    return replace(
        layout,
        classes=classes,
        numbers=[layout.numbers[at] for at in stay],
        centres=[layout.centres[at] for at in stay],
        scales=[layout.scales[at] for at in stay],
        categories=[key for key in layout.categories if not edit.drops(key)],
        founders={key: told for key, told in layout.founders.items() if not edit.drops(key)},
    )


def _merge_lanes(rows: Structured, kept: int, other: int) -> None:
    """Shares add up. Weights are log odds against each class's prior, so they are averaged."""
    weights, shares = rows["weights"], rows["shares"]
    weights[:, kept] = np.logaddexp(weights[:, kept], weights[:, other]) - np.log(2)
    shares[:, kept] = (shares[:, kept] + shares[:, other]).clip(max=1)
    weights[:, other] = shares[:, other] = 0
