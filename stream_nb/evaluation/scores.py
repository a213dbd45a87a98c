"""The figures that follow from a scoreboard's counts. One that is undefined is None, never 0."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.evaluation.score_counts import Areas
from stream_nb.evaluation.tally import POINTS, RECENT, UNSCORED, WINDOW, Tally
from stream_nb.model.arrays import Structured


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class Baselines(NamedTuple):
    """The accuracy of two rules that ignore the features, on the same scored events.

    Each shard's rules guess when the model does, from the labels that have arrived by then.
    """

    majority: float | None  # the commonest class so far; ties go by name
    repeat: float | None  # the previous label


class ClassScores(NamedTuple):
    """How one class fared."""

    support: int  # scored events that had this label
    predicted: int
    correct: int
    precision: float | None
    recall: float | None
    f1: float | None


class Rolling(NamedTuple):
    """The latest thousand scored predictions."""

    scored: int
    accuracy: float | None
    balanced_accuracy: float | None
    baselines: Baselines


class Point(NamedTuple):
    """A stretch of the learning curve: the predictions made since the previous point."""

    end: int  # where the stretch ends: a round number of events learned
    learned: int  # the most that any of its predictions had seen; below `end` while it lasts
    scored: int
    accuracy: float  # within the stretch
    cumulative: float  # from the first prediction to here
    majority: float  # the baselines, also cumulative
    repeat: float


@dataclass(frozen=True, eq=False)
class Scores:
    """One model's results on one shard, or on several together."""

    classes: tuple[str, ...]  # by name: those that were a scored event's label or prediction
    confusion: NDArray[np.int64]  # rows are labels, columns are predictions
    labels: int  # including those whose prediction was null
    scored: int
    correct: int
    log_loss: float | None
    baselines: Baselines
    rolling: Rolling
    curve: tuple[Point, ...]
    areas: Mapping[str, Areas]  # of each shard's first few classes, from binned scores

    @property
    def rarest(self) -> str | None:
        """The class with the fewest scored labels, but some."""
        support = self.confusion.sum(axis=1).tolist()
        return min(
            ((n, c) for n, c in zip(support, self.classes, strict=True) if n), default=(0, None)
        )[1]

    @property
    def accuracy(self) -> float | None:
        return _share(self.correct, self.scored)

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that occurred as labels."""
        return _mean_recall(self.confusion.diagonal(), self.confusion.sum(axis=1))

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa: the gain over guessing with the same shares of classes."""
        agreement = self.confusion.sum(axis=1).astype(float) @ self.confusion.sum(axis=0)
        return self._gain_over(_share(agreement, self.scored**2))

    @property
    def temporal_kappa(self) -> float | None:
        """The gain over repeating the last label (Žliobaitė et al., 2015)."""
        return self._gain_over(self.baselines.repeat)

    @property
    def per_class(self) -> dict[str, ClassScores]:
        counts = self.confusion.sum(axis=1), self.confusion.sum(axis=0), self.confusion.diagonal()
        rows = np.column_stack(counts).tolist()
        return {
            name: ClassScores(
                support,
                predicted,
                correct,
                precision=_share(correct, predicted),
                recall=_share(correct, support),
                f1=_share(2 * correct, support + predicted),
            )
            for name, (support, predicted, correct) in zip(self.classes, rows, strict=True)
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "scored": self.scored,
            "correct": self.correct,
            "accuracy": self.accuracy,
            "rolling_accuracy": self.rolling.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "log_loss": self.log_loss,
            "kappa": self.kappa,
            "temporal_kappa": self.temporal_kappa,
            "baselines": self.baselines._asdict(),
            "classes": {name: scores._asdict() for name, scores in self.per_class.items()},
            "confusion": {"classes": list(self.classes), "counts": self.confusion.tolist()},
            "learning_curve": [point._asdict() for point in self.curve],
        }

    def _gain_over(self, baseline: float | None) -> float | None:
        if self.accuracy is None or baseline is None:
            return None
        return _share(self.accuracy - baseline, 1 - baseline)


def pool(shards: Sequence[tuple[Sequence[str], Tally]], areas: Mapping[str, Areas]) -> Scores:
    """Add up tallies, each of which numbers the classes in its own way."""
    classes = sorted({name for names, _ in shards for name in names})
    numbers = {name: number for number, name in enumerate(classes)}
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    hits = np.zeros((4, len(POINTS)), np.int64)
    learned = np.zeros(len(POINTS), np.int64)
    windows = []
    for names, (totals, _, cells, curve, recent) in shards:
        number = np.array([numbers[name] for name in names], np.int32)
        used = cells.take(np.flatnonzero(cells["count"]))
        confusion[number[used["truth"]], number[used["predicted"]]] += used["count"]
        hits += [curve[field] for field in ("scored", "correct", "majority", "repeat")]
        learned = np.maximum(learned, curve["learned"])
        count = int(totals["scored"][0])
        window = recent.take(np.arange(max(0, count - WINDOW), count) % WINDOW)
        window["truth"], window["predicted"] = number[window["truth"]], number[window["predicted"]]
        windows.append(window.tobytes())
    scored, correct, majority, repeat = hits.sum(axis=1).tolist()
    occurred = np.flatnonzero(confusion.any(axis=0) | confusion.any(axis=1))
    return Scores(
        classes=tuple(classes[number] for number in occurred),
        confusion=confusion[occurred][:, occurred],
        labels=sum(int(tally.labels.sum()) for _, tally in shards),
        scored=scored,
        correct=correct,
        log_loss=_share(sum(tally.totals["loss"][0] for _, tally in shards), scored),
        baselines=Baselines(_share(majority, scored), _share(repeat, scored)),
        rolling=_rolling(np.frombuffer(b"".join(windows), RECENT)),
        curve=_curve(hits, learned),
        areas=areas,
    )


def _mean_recall(correct: NDArray[Any], support: NDArray[Any]) -> float | None:
    seen = support > 0
    return _share((correct[seen] / support[seen]).sum(), int(seen.sum()))


def _rolling(rows: Structured) -> Rolling:
    """Score the newest rows. Events learned is the clock that shards share, so idle ones fade."""
    rows = rows[rows["learned"] != UNSCORED]
    rows = rows.take(np.argsort(rows["learned"], kind="stable")[-WINDOW:])
    right = rows["truth"] == rows["predicted"]
    return Rolling(
        len(rows),
        _share(right.sum(), len(rows)),
        _mean_recall(np.bincount(rows["truth"], right), np.bincount(rows["truth"])),
        Baselines(*(_share(rows[rule].sum(), len(rows)) for rule in Baselines._fields)),
    )


def _curve(hits: NDArray[np.int64], learned: NDArray[np.int64]) -> tuple[Point, ...]:
    used = np.flatnonzero(hits[0])
    scored, correct = hits[:2, used]
    so_far = hits[1:, used].cumsum(axis=1) / scored.cumsum()
    columns = POINTS[used], learned[used], scored, correct / scored, *so_far
    return tuple(map(Point._make, zip(*(column.tolist() for column in columns), strict=True)))
