"""Count how predictions fared against their labels. The worker and replay both count here."""

import copy
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import UserError
from stream_nb.evaluation.score_counts import ScoreCounts, pool_areas
from stream_nb.evaluation.scores import Scores, pool
from stream_nb.evaluation.tally import (
    CELL,
    POINTS,
    RECENT,
    STRETCH,
    TOTALS,
    WINDOW,
    Tally,
    count_rows,
    guess_along,
    store_cells,
)
from stream_nb.model.arrays import Structured


class Scored(NamedTuple):
    """Labels in the order of their arrival, each beside the prediction that was published."""

    classes: Sequence[str]  # what the indexes below mean; may differ from call to call
    truth: NDArray[np.int32]
    predicted: NDArray[np.int32]  # -1 for a null prediction: only the baselines see its label
    probabilities: NDArray[np.float64]  # rows by classes
    learned: NDArray[np.int64]  # events that the whole model had learned at the prediction
    guesses: Any = None  # rows by 2: the baselines' at the prediction; -1 or None for the present
    times: Any = None  # the events' own
    tenants: Any = None  # their tenants' numbers, if the model has tenants

    def select(self, which: Any) -> Scored:
        """Some of the rows."""
        columns: list[Any] = [each if each is None else each[which] for each in self[1:]]
        return Scored(self.classes, *columns)


_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Dump(msgspec.Struct, array_like=True):
    since: _Count | None  # the scored count that these changes follow; None for a whole board
    classes: list[str]
    labels: list[_Count]
    totals: bytes
    cells: bytes
    curve: bytes
    recent: bytes
    score_counts: bytes = b""


class Scoreboard:
    """One model's record on one shard. No figure depends on how the rows were batched.

    >>> board = Scoreboard()
    >>> truth, predicted = np.int32([0, 1]), np.int32([0, 0])
    >>> board.add(Scored(["ham", "spam"], truth, predicted, np.full((2, 2), 0.5), np.arange(2)))
    >>> board.scores().accuracy
    0.5
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._tally = Tally.empty()
        self._score_counts = ScoreCounts()
        self._classes: tuple[str, ...] = ()
        self._rank = np.zeros(0, np.int64)
        self._room = len(self._tally.cells) // 2
        self._given: tuple[str, ...] = ()  # the last call's classes, and their numbers here
        self._number = np.zeros(0, np.int32)
        self._dumped_classes = self._dumped_scored = 0

    @property
    def classes(self) -> Sequence[str]:
        """Those that it has met, in that order."""
        return self._classes

    @property
    def scored(self) -> int:
        """How many predictions have met their label."""
        return int(self._tally.totals["scored"][0])

    @property
    def correct(self) -> int:
        """How many of them were right."""
        return int(self._tally.curve["correct"].sum())

    def add(self, scored: Scored) -> None:
        """Count a batch of labels."""
        self._number_classes(tuple(scored.classes))
        guesses = np.empty((0, 2)) if scored.guesses is None else scored.guesses
        rows = (
            np.ascontiguousarray(scored.truth, np.int32),
            np.ascontiguousarray(scored.predicted, np.int32),
            np.ascontiguousarray(scored.probabilities, np.float64),
            np.ascontiguousarray(scored.learned, np.int64),
            np.ascontiguousarray(guesses, np.int32),
        )
        self._score_counts.add(rows[2], rows[0], rows[1], self._number)
        row = 0
        while row < len(scored.truth):
            self._make_room(1)
            row, self._room = count_rows(
                tuple(self._tally), rows, self._number, self._rank, row, self._room
            )

    def guesses(self, columns: dict[str, int], truth: NDArray[np.int32]) -> NDArray[np.int32]:
        """What the baselines guess before each of the next labels, and after the last of them.

        Classes are numbered by `columns`, which gains any that it lacks.
        """
        self._number_classes(tuple(columns))
        column = [columns.setdefault(name, len(columns)) for name in self._classes]
        totals, labels = self._tally.totals.copy(), self._tally.labels.copy()
        found = guess_along(totals, labels, self._rank, self._number.take(truth))
        return np.array([*column, -1], np.int32).take(found)

    def scores(self) -> Scores:
        """Everything that can be read off this board."""
        return merge([self])

    def copy(self) -> Scoreboard:
        """An independent board with the same counts."""
        twin = copy.copy(self)
        twin._tally = Tally(*(a.view(np.uint8).copy().view(a.dtype) for a in self._tally))
        twin._score_counts = self._score_counts.copy()
        return twin

    def dump(self, whole: bool) -> bytes:
        """All counts, or those that changed since the last dump or `apply`."""
        totals, labels, cells, curve, recent = self._tally
        since = 0 if whole else self._dumped_scored
        dump = Dump(
            since=None if whole else since,
            classes=list(self._classes[0 if whole else self._dumped_classes :]),
            labels=labels.tolist(),
            totals=totals.tobytes(),
            cells=_take(cells, cells["count"] > 0 if whole else cells["changed"]),
            curve=_take(curve, curve["scored"] > 0 if whole else curve["changed"]),
            recent=recent.take(_ring(since, self.scored)).tobytes(),
            score_counts=self._score_counts.dump(whole),
        )
        self._dumped_classes, self._dumped_scored = len(self._classes), self.scored
        return msgspec.msgpack.encode(dump)

    def apply(self, data: bytes) -> None:
        """Follow another board's dumps, in order. A refused dump changes nothing."""
        try:
            dump = msgspec.msgpack.decode(data, type=Dump)
            totals, cells, curve, recent = self._unpack(dump)
            score_counts = ScoreCounts.parse(dump.score_counts)
        except (msgspec.DecodeError, ValueError) as error:
            raise UserError(f"the stored scores are damaged: {error}") from error
        if dump.since is None:
            self._clear()
        self._meet(dump.classes)
        self._score_counts.apply(score_counts)
        self._make_room(len(cells))
        self._room -= store_cells(self._tally.cells, cells)
        self._tally.totals[:] = totals
        self._tally.labels[:] = dump.labels
        self._tally.curve.put(curve["point"], curve)
        self._tally.recent.put(_ring(dump.since or 0, self.scored), recent)
        self._dumped_classes, self._dumped_scored = len(self._classes), self.scored

    def _unpack(self, dump: Dump) -> tuple[Structured, Structured, Structured, Structured]:
        """A dump's arrays, checked, since the kernels trust every index."""
        if dump.since not in (None, self.scored):
            raise ValueError(f"they follow {dump.since} scored predictions, not {self.scored}")
        totals = np.frombuffer(dump.totals, TOTALS).reshape(1)
        cells = np.frombuffer(dump.cells, CELL).copy()
        curve = np.frombuffer(dump.curve, STRETCH)
        recent = np.frombuffer(dump.recent, RECENT)
        names = [*(() if dump.since is None else self._classes), *dump.classes]
        scored, _, majority, last = totals.item()
        pairs = [rows[field] for rows in (cells, recent) for field in ("truth", "predicted")]
        if not (
            len(names) == len(set(names)) == len(dump.labels)
            and len(recent) == min(scored - (dump.since or 0), WINDOW)
            and -1 <= min(majority, last) <= max(majority, last) < len(names)
            and (np.concatenate(pairs).view(np.uint32) < len(names)).all()
            and (curve["point"].astype(np.uint64) < len(POINTS)).all()
            and (cells["count"] > 0).all()
        ):
            raise ValueError("their counts don't fit together")
        return totals, cells, curve, recent

    def _number_classes(self, given: tuple[str, ...]) -> None:
        if given != self._given:
            self._meet(given)
            numbers = {name: number for number, name in enumerate(self._classes)}
            self._given, self._number = given, np.array([numbers[c] for c in given], np.int32)

    def _meet(self, classes: Sequence[str]) -> None:
        """Give a number to each class that has none."""
        known = set(self._classes)
        if new := tuple(name for name in dict.fromkeys(classes) if name not in known):
            self._classes += new
            self._rank = np.argsort(np.argsort(np.array(self._classes, object)))
            self._tally = self._tally._replace(labels=np.pad(self._tally.labels, (0, len(new))))

    def _make_room(self, needed: int) -> None:
        """Grow the table of cells so that it stays at most half full."""
        if self._room < needed:
            used = self._tally.cells[self._tally.cells["count"] > 0]
            cells = np.zeros(2 << (len(used) + needed).bit_length(), CELL)
            self._room = len(cells) // 2 - store_cells(cells, used)
            self._tally = self._tally._replace(cells=cells)


def merge(boards: Iterable[Scoreboard]) -> Scores:
    """The scores of several shards taken together."""
    boards = list(boards)
    areas = pool_areas((board._classes, board._score_counts) for board in boards)
    return pool([(board._classes, board._tally) for board in boards], areas)


def _take(rows: Structured, wanted: NDArray[np.bool_]) -> bytes:
    """Pack the wanted rows, which from now on count as unchanged."""
    indexes = np.flatnonzero(wanted)
    rows["changed"][indexes] = False
    packed: bytes = rows.take(indexes).tobytes()
    return packed


def _ring(since: int, scored: int) -> NDArray[np.int64]:
    """The places in the window that were written after `since` predictions, oldest first."""
    return np.arange(max(since, scored - WINDOW), scored) % WINDOW
