"""The adaptive predict-then-learn loop."""

import math

from stream_nb.model import evidence, welford
from stream_nb.model.adaptive import blend, comoments, conjunctions, point
from stream_nb.model.adaptive.blend import PLAIN, PRIOR, TRACKER
from stream_nb.model.adaptive.experts import (
    Experts,
    Workspace,
    sample,
    score_together,
    teach_conjunctions,
)
from stream_nb.model.adaptive.explanation import explain
from stream_nb.model.adaptive.tracker import reading
from stream_nb.model.adaptive.tracker import steps as tracking
from stream_nb.model.arrays import NO_CLASS, Codes, Floats
from stream_nb.model.batch import Cells, Steps
from stream_nb.model.compiled import inline, loop
from stream_nb.model.decision import Rule
from stream_nb.model.prequential import (
    NO_MEMO,
    Forecast,
    Memos,
    Reasons,
    choose_contest,
    conclude,
)
from stream_nb.model.state import PRIOR_SLOT, State

GOLDEN = (5**0.5 - 1) / 2
USUAL = 0.9
"""A class with this share of the labels comes in long runs even where rows are not sorted."""


@loop
def predict_then_learn(
    state: State,
    slots: Codes,
    cells: Cells,
    steps: Steps,
    memos: Memos,
    experts: Experts,
    room: Workspace,
    rule: Rule,
    forecast: Forecast,
    reasons: Reasons,
    at: int,
) -> int:
    """Take the steps one by one, writing predictions from `at` on. Returns where they end."""
    tracker, scores = experts.tracker, room.blend.scores
    for step in range(len(steps.rows)):
        row, label, predicts = steps.rows[step], steps.labels[step], steps.predicts[step]
        if label == NO_CLASS and not predicts:
            continue
        placed = point.read(state, slots, cells, row, experts.fields, room.point)
        rate = sample(state, label, room.sampled)
        luck = state.head[0].learned * GOLDEN % 1  # Out of step with any cycle in the stream.
        teaches = placed and luck < rate and experts.fields.columns[label] != NO_CLASS

        memo = forecast.memos[at] if predicts else room.blend.memo
        if not predicts:
            _recall(memos, step, forecast, memo)
        scored = predicts or math.isnan(memo[1])  # A memo of one class compares nothing.
        if placed and (scored or teaches):
            conjunctions.locate(experts.grid, room.point, room.boxes.boxes)
            conjunctions.fetch_ahead(experts.table.rows, room.boxes)
        count = reading.read(state, slots, tracker, cells, row, room.tracker.readings)
        readings = room.tracker.readings[:count]
        scale = tracking.score(tracker, room.tracker, readings, scores[TRACKER])
        if placed and (scored or teaches):
            conjunctions.look_up(experts.table.rows, room.boxes)
        if scored:
            out = forecast.probabilities[at] if predicts else room.scores
            evidence.score_row(state, slots, cells, row, scores[PLAIN], room.terms)
            evidence.set_priors(state, scores[PRIOR])
            score_together(experts, room, placed)
            blend.combine(experts.blend[0], room.blend, out)
            blend.write_memo(room.blend, out, experts.class_codes, memo)
        if predicts:
            evidence.normalise(forecast.probabilities[at])
            conclude(state, rule, forecast, at)
            if len(reasons.prior) and choose_contest(rule, forecast, reasons, at):
                event = slots, cells, row, readings, scale, placed
                explain(state, event, experts, room, reasons, at)
            at += 1
        if label == NO_CLASS:
            continue

        weight = tracking.relative_weight(tracker, steps.weights[step])
        # Sorted rows say nothing of whom to trust, but the run after a rare class's event does.
        usual = tracker.tables.head[0].returns > 0 and room.sampled[label] > USUAL
        if usual or tracking.is_mixed(tracker):
            code = experts.class_codes[label]
            # A late label from a cold start is judged as if it were prompt, so it must fade soon.
            cold = scored and not predicts and memos.rows[step] != NO_MEMO
            kept = blend.KEPT if cold else blend.kept(state.weight[PRIOR_SLOT][: len(room.sampled)])
            blend.learn(experts.blend[0], room.blend, memo, code, weight, kept)
        tracking.learn(tracker, room.tracker, readings, scale, cells.values, label, weight)
        comoments.learn(experts.sums, room.point, label, weight, room.gaps)
        if teaches:
            teach_conjunctions(experts, room, label, weight, luck / rate)
        welford.learn_row(state, slots, cells, row, label, steps.weights[step])
    return at


@inline
def _recall(memos: Memos, step: int, forecast: Forecast, memo: Floats) -> None:
    """Copy a late lesson's memo. One that is missing has no candidates."""
    row, earlier = memos.rows[step], len(memos.earlier)
    memo[1] = math.nan
    for at in range(0 if row == NO_MEMO else len(memo)):
        memo[at] = memos.earlier[row, at] if row < earlier else forecast.memos[row - earlier, at]
