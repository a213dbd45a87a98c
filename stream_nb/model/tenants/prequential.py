"""The predict-then-learn loop over mixed tenants. Each step works on its own tenant's block."""

from typing import NamedTuple

import numpy as np

from stream_nb.model.arrays import NO_CLASS, Classes, Codes, Floats, Indexes, Structured
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.decision import Rule
from stream_nb.model.evidence import add_cell, normalise, score_row
from stream_nb.model.outliers import note_reading
from stream_nb.model.prequential import Forecast, Reasons, choose_contest, conclude, explain_row
from stream_nb.model.state import FEATURE, PRIOR_SLOT, TOKEN
from stream_nb.model.tenants.admission import NO_ROOM, Bounds, Taught, admit
from stream_nb.model.tenants.arena import (
    Arena,
    Block,
    block_of,
    column_of,
    fetch,
    fetch_slot,
    settle,
    slot_of,
)
from stream_nb.model.tenants.vocabulary import NO_KEY, UNNAMED
from stream_nb.model.welford import learn_row

# Why the kernel returns.
DONE, NEEDS_ROOM, NEEDS_WIDTH, FOUND_WILD = range(4)
PROGRESS = np.dtype([("done", "i8"), ("cell", "i8"), ("column", "i8")])
"""How many steps are done; and the cell and the class of a wild reading, or -1."""
_UNLIMITED = Bounds(*[2**62] * 5)


class Given(NamedTuple):
    """A batch in a vocabulary's numbers. Each cell's code is its own position."""

    tenants: Classes  # of each step; UNNAMED for one that has no model, and learns nothing
    order: Indexes  # of the steps: each tenant's together, so that its block stays in the cache
    places: Indexes  # of each step's prediction
    steps: Steps  # a label that is past a limit is overwritten with NO_CLASS
    cells: Cells
    keys: Classes  # of each cell
    taught: Taught
    words: Cells  # for each of the batch's keys, the keys of its words if it is a short text
    codes: Codes  # of each cell, its row in `words`; empty if there are none


class Policy(NamedTuple):
    """The settings. `thresholds` has one for each class of the vocabulary."""

    most: Bounds
    thresholds: Floats
    min_confidence: float
    decay: float
    screens: bool
    has_shard: bool


class Out(NamedTuple):
    """A forecast's columns are each tenant's own, and `names` has their classes."""

    progress: Structured
    forecast: Forecast
    names: Classes
    reasons: Reasons
    # Scratch: each cell's slot in the model and in the shard, and the tenant's thresholds.
    slots: Codes
    shard_slots: Codes
    thresholds: Floats
    terms: Floats


@loop
def predict_then_learn(model: Arena, shard: Arena, given: Given, policy: Policy, out: Out) -> int:
    """Take the steps from `progress` on. Call it again after providing what it needs."""
    progress, steps, taught = out.progress[0], given.steps, given.taught
    while progress.done < len(steps.rows):
        step = given.order[progress.done]
        number, row, label = given.tenants[step], steps.rows[step], steps.labels[step : step + 1]
        cells = given.cells.starts[row], given.cells.starts[row + 1]
        soon = given.tenants[given.order[min(progress.done + 2, len(steps.rows) - 1)]]
        if soon != number and soon >= 0:
            fetch(model, soon)
            fetch(shard, soon)
        if number == UNNAMED:
            progress.done += 1
            continue
        block = block_of(model, number)
        own = block
        column = own_column = NO_CLASS
        is_whole = _look_up(block, given, cells, out.slots)
        if label[0] != NO_CLASS:
            column = column_of(block, label[0])
            if column == NO_CLASS or not is_whole:
                column = admit(model, number, taught, cells, label, policy.most)
                if column == NO_ROOM:
                    return NEEDS_ROOM
                label[0], block = label[0] if column >= 0 else NO_CLASS, block_of(model, number)
                _look_up(block, given, cells, out.slots)
        if column != NO_CLASS and policy.has_shard:
            own = block_of(shard, number)
            own_column = column_of(own, label[0])
            if own_column == NO_CLASS or not _look_up(own, given, cells, out.shard_slots):
                own_column = admit(shard, number, taught, cells, label, _UNLIMITED)
                if own_column == NO_ROOM:
                    return NEEDS_ROOM
                own = block_of(shard, number)
                _look_up(own, given, cells, out.shard_slots)
        if block.state.head[0].classes > out.names.shape[1]:
            return NEEDS_WIDTH
        if column != NO_CLASS and policy.screens and _finds_wild(block, given, cells, column, out):
            return FOUND_WILD
        if steps.predicts[step]:
            _predict(block, given, policy, step, out)
        if column != NO_CLASS:
            lesson = Cells(given.cells.starts, given.cells.codes, taught.values)
            clock = block.state.head[0].clock
            learn_row(block.state, out.slots, lesson, row, column, steps.weights[step])
            if policy.has_shard:
                if own.state.head[0].decay != policy.decay:
                    settle(own, policy.decay)
                own.state.head[0].clock = clock
                learn_row(own.state, out.shard_slots, lesson, row, own_column, steps.weights[step])
                own.columns[own_column].lessons = block.columns[column].lessons
                _note_changes(own, block, cells, own_column, out)
        progress.done += 1
    return DONE


@inline
def _look_up(block: Block, given: Given, cells: tuple[int, int], slots: Codes) -> bool:
    """Find each cell's slot, and say whether all that can be taught have one."""
    is_whole = True
    for cell in range(*cells):
        slots[cell] = slot_of(block, given.keys[cell])
        is_whole &= slots[cell] > 0 or given.taught.keys[cell] == NO_KEY
        fetch_slot(block, slots[cell])
    return is_whole


@inline
def _finds_wild(block: Block, given: Given, cells: tuple[int, int], column: int, out: Out) -> bool:
    """Add the readings to their ranges, going on after any that was found wild."""
    progress = out.progress[0]
    block.columns[column].lessons += progress.cell < 0
    for cell in range(max(progress.cell + 1, cells[0]), cells[1]):
        entry = block.state.entries[out.slots[cell]]
        if entry.role == FEATURE and note_reading(
            block.ranges[entry.link], given.cells.values[cell]
        ):
            progress.cell, progress.column = cell, column
            return True
    progress.cell = -1
    return False


@inline
def _predict(block: Block, given: Given, policy: Policy, step: int, out: Out) -> None:
    state, classes = block.state, block.state.head[0].classes
    row, at = given.steps.rows[step], given.places[step]
    if not classes:
        return
    scores = out.forecast.probabilities[at, :classes]
    score_row(state, out.slots, given.cells, row, scores, out.terms)
    cells = range(given.cells.starts[row], given.cells.starts[row + 1] * (len(given.codes) > 0))
    for cell in cells:
        _add_words(block, given, cell, out.slots[cell], scores)
    normalise(scores)
    for column in range(classes):
        out.names[at, column] = name = block.columns[column].name
        out.thresholds[column] = policy.thresholds[name]
    rule = Rule(block.order[:classes], out.thresholds, policy.min_confidence)
    conclude(state, rule, out.forecast, at)
    chosen, rival, prior, parts, scratch = out.reasons
    why = Reasons(chosen, rival, prior, parts, scratch[:classes])
    if len(prior) and choose_contest(rule, out.forecast, why, at):
        explain_row(state, out.slots, given.cells, row, why, at)
        for cell in cells:
            scratch[chosen[at]] = scratch[rival[at]] = 0.0
            _add_words(block, given, cell, out.slots[cell], why.scratch)
            parts[cell] += scratch[chosen[at]] - scratch[rival[at]]


@inline
def _add_words(block: Block, given: Given, cell: int, slot: int, scores: Floats) -> None:
    """A short text that the tenant has never had counts as those of its words that it has."""
    if given.keys[cell] != NO_KEY and not block.state.entries[slot].known:
        starts, code = given.words.starts, given.codes[cell]
        for word in given.words.codes[starts[code] : starts[code + 1]]:
            add_cell(block.state, slot_of(block, word), 1.0, scores)


@inline
def _note_changes(own: Block, model: Block, cells: tuple[int, int], column: int, out: Out) -> None:
    """Mark what a lesson has changed in the shard, which also stores the model's ranges."""
    own.slots[PRIOR_SLOT].changed = own.columns[column].changed = True
    for each in range(own.state.head[0].classes if own.state.head[0].decay else 0):
        own.columns[each].changed = True
    for cell in range(*cells):
        slot = out.shard_slots[cell]
        entry = own.state.entries[slot]
        own.slots[slot].changed = True
        if entry.role == TOKEN:
            own.slots[entry.link].changed = True
        elif entry.role == FEATURE and out.slots[cell]:
            own.ranges[entry.link] = model.ranges[model.state.entries[out.slots[cell]].link]
