"""Each cell's part in a blended prediction."""

from stream_nb.model.adaptive import blend, conjunctions, gaussians, point
from stream_nb.model.adaptive.blend import LINEAR, QUADRATIC, SHARES, TRACKER, WEIGHTS
from stream_nb.model.adaptive.experts import (
    Experts,
    Workspace,
    lift,
)
from stream_nb.model.adaptive.tracker import steps as tracking
from stream_nb.model.arrays import NO_CLASS, Codes, Floats, Structured
from stream_nb.model.batch import Cells
from stream_nb.model.compiled import inline, loop
from stream_nb.model.logarithm import log
from stream_nb.model.prequential import (
    Reasons,
    explain_row,
)
from stream_nb.model.state import State


@loop
def explain(
    state: State,
    event: tuple[Codes, Cells, int, Structured, float, bool],
    experts: Experts,
    room: Workspace,
    why: Reasons,
    at: int,
) -> None:
    """Add up each cell's part in each expert's log odds. What no cell says is the prior."""
    slots, cells, row, readings, scale, placed = event
    contest = chosen, rival = why.chosen[at], why.rival[at]
    weighing, opinions = experts.blend[0], room.blend.opinions

    factor = blend.plain_factor(weighing, room.blend, contest)
    explain_row(state, slots, cells, row, why, at)
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        why.cells[cell] *= factor
    trust = blend.factor(weighing, room.blend, TRACKER, contest)
    if trust != 0:
        tracking.explain(experts.tracker, room.tracker, readings, scale, contest, trust, why.cells)
    if placed and min(experts.fields.columns[chosen], experts.fields.columns[rival]) != NO_CLASS:
        _add_together(experts, room, contest, why.cells)

    prior = 0.0
    for expert in range(blend.EXPERTS):
        prior += weighing.weights[expert] * (opinions[expert, chosen] - opinions[expert, rival])
    for cell in range(cells.starts[row], cells.starts[row + 1]):
        prior -= why.cells[cell]
    why.prior[at] = prior


@inline
def _add_together(
    experts: Experts, room: Workspace, contest: tuple[int, int], parts: Floats
) -> None:
    weighing = experts.blend[0]
    linear = blend.factor(weighing, room.blend, LINEAR, contest)
    quadratic = blend.factor(weighing, room.blend, QUADRATIC, contest)
    weights = blend.factor(weighing, room.blend, WEIGHTS, contest)
    shares = blend.factor(weighing, room.blend, SHARES, contest)
    one, other = lift(experts, room, contest[0]), lift(experts, room, contest[1])
    shares *= log(one / other) / (one - other) if abs(one - other) > 1e-9 else 1 / one
    for column in contest:
        own, sign = experts.fields.columns[column], 1.0 if column == contest[0] else -1.0
        for at in range(len(room.gaps)):
            first, second = gaussians.terms(experts.gaussians, room.point, room.gaussians, at, own)
            if room.point.cells[at] != point.ABSENT:
                parts[room.point.cells[at]] += sign * (linear * first + quadratic * second)
        factors = sign * weights, sign * shares / room.sampled[column]
        rows = experts.table.rows
        conjunctions.explain(rows, experts.grid, room.point, room.boxes, own, factors, parts)
