"""Rulers: bins of about equal use, whose edges are values that a number has taken.

The tracker sees a number only through its bin and its rank on the ruler. So units don't matter,
and no reading, however wild, can do more harm than one at the end of the usual range.
"""

from stream_nb.model.adaptive.tables import EDGES
from stream_nb.model.arrays import Structured
from stream_nb.model.compiled import inline

CROWDED = 40.0
"""A bin with more hits than this is split."""
HALVING = 256
"""Hits are halved after this many values."""
FAR = 20.0
"""How many times the usual range a value must lie outside it to be far out."""


@inline
def locate(ruler: Structured, value: float) -> tuple[int, float]:
    """A value's bin, and its rank: from -0.5 at the first edge to 0.5 at the last."""
    edges, size, bin_ = ruler.edges, ruler.size, 0
    for edge in range(size):
        bin_ += edges[edge] <= value
    if size < 2:
        return bin_, 0.0
    if bin_ == 0 or bin_ == size:
        return bin_, 0.5 if bin_ else -0.5
    within = (value - edges[bin_ - 1]) / (edges[bin_] - edges[bin_ - 1])
    return bin_, (bin_ - 1 + within) / (size - 1) - 0.5


@inline
def is_far_out(ruler: Structured, value: float) -> bool:
    """Whether a value is far from the usual range. The outermost edges may be faults too."""
    if ruler.size < 6:
        return False
    low, high = ruler.edges[1], ruler.edges[ruler.size - 2]
    return bool(max(low - value, value - high) > FAR * (high - low))


@inline
def observe(ruler: Structured, bins: Structured, bin_: int, value: float) -> None:
    """Count a value in its bin, and make it an edge if there is room or the bin is crowded."""
    ruler.seen += 1
    ruler.hits[bin_] += 1
    if ruler.seen % HALVING == 0:
        for each in range(ruler.size + 1):
            ruler.hits[each] /= 2
    is_edge = bin_ > 0 and ruler.edges[bin_ - 1] == value
    if not is_edge and (ruler.size < EDGES or ruler.hits[bin_] > CROWDED):
        _split(ruler, bins, bin_, value)
        if ruler.size > EDGES:
            _merge_quietest(ruler, bins)


@inline
def _split(ruler: Structured, bins: Structured, bin_: int, value: float) -> None:
    """Both halves keep what the bin had learned."""
    ruler.hits[bin_] /= 2
    for each in range(ruler.size, bin_, -1):
        ruler.edges[each] = ruler.edges[each - 1]
    ruler.edges[bin_] = value
    ruler.size += 1
    for each in range(ruler.size, bin_, -1):
        _copy_bin(ruler, bins, each - 1, each)


@inline
def _merge_quietest(ruler: Structured, bins: Structured) -> None:
    """The pair of neighbours with the fewest hits keeps what the busier one had learned."""
    hits, left = ruler.hits, 0
    for each in range(1, ruler.size):
        if hits[each] + hits[each + 1] < hits[left] + hits[left + 1]:
            left = each
    together = hits[left] + hits[left + 1]
    for each in range(left if hits[left + 1] > hits[left] else left + 1, ruler.size):
        _copy_bin(ruler, bins, each + 1, each)
    hits[left] = together
    ruler.size -= 1
    for each in range(left, ruler.size):
        ruler.edges[each] = ruler.edges[each + 1]


@inline
def _copy_bin(ruler: Structured, bins: Structured, source: int, target: int) -> None:
    ruler.hits[target] = ruler.hits[source]
    for column in range(bins.shape[1]):
        bins[target, column] = bins[source, column]
