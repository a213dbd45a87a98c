"""Starting a class afresh when its features mislead: to forget is quicker than to unlearn."""

from stream_nb.model.adaptive.tracker.tables import PROTOTYPES, SLOW, Tables
from stream_nb.model.adaptive.tracker.weights import DOUBT
from stream_nb.model.arrays import NO_CLASS, Floats, Structured
from stream_nb.model.compiled import inline, loop
from stream_nb.model.logarithm import log

WORSE_THAN_CHANCE = 0.8
ALARM = 6.5


@inline
def watch_class(tables: Tables, label: int, probabilities: Floats, heed: float) -> int:
    """Once a class keeps getting less probability than its share, the class that gets it.

    The test is Page's cumulative sum (1954).
    """
    class_ = tables.classes[label]
    chance = WORSE_THAN_CHANCE * class_.shares[SLOW]
    shortfall = log((chance + DOUBT) / (probabilities[label] + DOUBT))
    class_.alarm = max(class_.alarm + heed * shortfall, 0.0)
    if class_.alarm <= ALARM:
        return NO_CLASS
    usurper = label
    for column in range(len(probabilities)):
        usurper = column if probabilities[column] > probabilities[usurper] else usurper
    return usurper


@loop
def restart_class(tables: Tables, column: int) -> None:
    """Start a class afresh, but for its share of the labels."""
    class_ = tables.classes[column]
    class_.alarm = class_.placed = 0
    class_.restarts += 1
    for each in range(PROTOTYPES):
        class_.uses[each] = 0
    forget_class(tables, column)


@loop
def forget_class(tables: Tables, column: int) -> None:
    """Zero all that the features say about one class."""
    _clear(tables.tokens[:, column])
    for link in range(len(tables.bins)):
        _clear(tables.bins[link, :, column])
    for link in range(len(tables.bells)):
        for bell in tables.bells[link, :, column]:
            bell.count = bell.mean = bell.variance = bell.precision = bell.log_height = 0.0
    for link in range(len(tables.centres)):
        for each in range(PROTOTYPES):
            tables.centres[link, column, each] = 0.0


@inline
def _clear(effects: Structured) -> None:
    for effect in effects:
        effect.value = effect.squares = effect.excess = 0.0
