"""Histograms: bins of about equal use, whose edges are values that a number has taken.

The tracker sees a number only through its bin and its rank in the histogram. So units don't matter,
and no reading, however wild, can do more harm than one at the end of the usual range.
"""

from stream_nb.model.adaptive.tracker.tables import EDGES
from stream_nb.model.arrays import Structured
from stream_nb.model.compiled import inline

CROWDED = 40.0
"""A bin with more hits than this is split."""
HALVING = 256
"""Hits are halved after this many values."""


@inline
def locate(histogram: Structured, value: float) -> tuple[int, float]:
    """A value's bin, and its rank: from -0.5 at the first edge to 0.5 at the last."""
    edges, size, bin_ = histogram.edges, histogram.size, 0
    for edge in range(size):
        bin_ += edges[edge] <= value
    if size < 2:
        return bin_, 0.0
    if bin_ == 0 or bin_ == size:
        return bin_, 0.5 if bin_ else -0.5
    within = (value - edges[bin_ - 1]) / (edges[bin_] - edges[bin_ - 1])
    return bin_, (bin_ - 1 + within) / (size - 1) - 0.5


@inline
def observe(histogram: Structured, bins: Structured, bin_: int, value: float) -> None:
    """Count a value in its bin, and make it an edge if there is room or the bin is crowded."""
    histogram.seen += 1
    histogram.hits[bin_] += 1
    if histogram.seen % HALVING == 0:
        for each in range(histogram.size + 1):
            histogram.hits[each] /= 2
    is_edge = bin_ > 0 and histogram.edges[bin_ - 1] == value
    if not is_edge and (histogram.size < EDGES or histogram.hits[bin_] > CROWDED):
        _split(histogram, bins, bin_, value)
        if histogram.size > EDGES:
            _merge_quietest(histogram, bins)


@inline
def _split(histogram: Structured, bins: Structured, bin_: int, value: float) -> None:
    """Both halves keep what the bin had learned."""
    histogram.hits[bin_] /= 2
    for each in range(histogram.size, bin_, -1):
        histogram.edges[each] = histogram.edges[each - 1]
    histogram.edges[bin_] = value
    histogram.size += 1
    for each in range(histogram.size, bin_, -1):
        _copy_bin(histogram, bins, each - 1, each)


@inline
def _merge_quietest(histogram: Structured, bins: Structured) -> None:
    """The pair of neighbours with the fewest hits keeps what the busier one had learned."""
    hits, left = histogram.hits, 0
    for each in range(1, histogram.size):
        if hits[each] + hits[each + 1] < hits[left] + hits[left + 1]:
            left = each
    together = hits[left] + hits[left + 1]
    for each in range(left if hits[left + 1] > hits[left] else left + 1, histogram.size):
        _copy_bin(histogram, bins, each + 1, each)
    hits[left] = together
    histogram.size -= 1
    for each in range(left, histogram.size):
        histogram.edges[each] = histogram.edges[each + 1]


@inline
def _copy_bin(histogram: Structured, bins: Structured, source: int, target: int) -> None:
    histogram.hits[target] = histogram.hits[source]
    for column in range(bins.shape[1]):
        bins[target, column] = bins[source, column]
