"""How much a feature tells about the class: estimates of their mutual information, in bits."""

from collections.abc import Iterable

import numpy as np

from stream_nb.model.arrays import Floats


def entropy(counts: Floats) -> float:
    """All that there is to tell about classes with these counts.

    >>> entropy(np.array([5.0, 5.0]))
    1.0
    """
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ np.log2(1 / shares))


def of_tokens(by_class: Iterable[Floats], totals: Floats, classes: int) -> float:
    """The total over all events, given each class's count of each category or word, and the sums.

    Each event is judged by the others alone, so that an id tells nothing.

    >>> [round(of_tokens(n * np.eye(2), np.full(2, n), 2)) for n in (1, 100)]
    [0, 197]
    """
    bits, everything = 0.0, totals.sum() or 1
    for counts in by_class:
        here, prior = counts[counts > 0], counts.sum() / everything
        own = np.minimum(here, 1)
        posteriors = (here - own + classes * prior) / (totals[counts > 0] - own + classes)
        bits += float(here @ np.log2(posteriors / prior))
    return max(bits, 0.0)


def of_numbers(counts: Floats, means: Floats, variances: Floats) -> float:
    """The total over all events, from the share of the variance that the class explains.

    The classes' variances are pooled, or a rare flag would seem to tell much.
    """
    events, classes = counts.sum(), np.count_nonzero(counts)
    if classes < 2 or np.ptp(means[counts > 0]) == 0:
        return 0.0
    shares = counts / events
    within, between = shares @ variances, shares @ (means - shares @ means) ** 2
    by_chance = (events - 1) / (events - classes) if events > classes else 1
    unexplained = np.clip(within / ((within + between) or 1) * by_chance, 1e-300, 1)
    return float(events) * min(-0.5 * float(np.log2(unexplained)), entropy(counts))
