"""River's classifiers as challengers: they get the same events, labels and scoring as ours."""

import difflib
import inspect
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from river import base, compose

from stream_nb.errors import UserError
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Floats
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.learner import Learner, Share
from stream_nb.model.prequential import Forecast, Memos, Reasons
from stream_nb.model.state import UNKNOWN_SLOT
from stream_nb.settings.model import ModelSettings

SEED = 1
ADDITIVE = tuple(
    f"river.{module}"
    for module in (
        *("linear_model", "neighbors", "facto"),
        *("naive_bayes.multinomial", "naive_bayes.bernoulli", "naive_bayes.complement"),
    )
)


def river_classifier(name: str, arguments: dict[str, Any]) -> base.Classifier:
    """A classifier by its name, with or without its module. It is seeded, so that runs repeat."""
    from river import api

    classes = {
        found: kind
        for module in api.__all__
        for found, kind in inspect.getmembers(getattr(api, module), inspect.isclass)
        if issubclass(kind, base.Classifier) and not inspect.isabstract(kind)
    }
    kind = classes.get(name.rpartition(".")[2])
    if kind is None:
        near = difflib.get_close_matches(name, [*classes, "plain", "adaptive"], 1, 0.5)
        advice = f"did you mean {near[0]}?" if near else "name plain, adaptive or a class of River"
        raise UserError(f"there is no model {name!r} to compare with; {advice}")
    if "seed" in inspect.signature(kind).parameters:
        arguments = {"seed": SEED, **arguments}
    try:
        return kind(**arguments)
    except (TypeError, ValueError, AssertionError) as error:
        raise UserError(f"cannot make River's {name}: {error}") from None


class RiverLearner(Learner):
    """Takes each step with a copy of a River classifier. The statistics only hold the names.

    Numbers are floats and words are counts. A category is a string for a pipeline, which has its
    own encoders; a feature of its own for a model that adds features up; and otherwise a code.
    """

    def __init__(self, settings: ModelSettings, classifier: Any) -> None:
        if not isinstance(getattr(classifier, "_last_step", classifier), base.Classifier):
            raise UserError(f"cannot compare with {classifier}: it is not a River classifier")
        super().__init__(settings)
        self._classifier: Any = classifier.clone()
        self._takes_strings = isinstance(classifier, compose.Pipeline)
        self._adds_up = type(classifier).__module__.startswith(ADDITIVE)
        self._codes: dict[str, dict[str, int]] = defaultdict(dict)
        self._columns: dict[str | bool, int] = {}
        """The classes that it has learned, as it knows them."""
        self._learned = 0

    def _take_steps(
        self,
        lesson: Lesson,
        share: Share | None,
        memos: Memos | None,
        out: tuple[Forecast, Reasons],
    ) -> None:
        forecast, _ = out
        labels: Sequence[str | bool] = self.statistics.classes
        if not self._classifier._multiclass:
            if len(labels) > 2:
                raise UserError(f"River's {self._classifier} takes only two classes")
            labels = [False, True]
        if not self._columns and getattr(self._classifier, "nominal_attributes", ()) is None:
            nominal = [f"{g[1:]}=" for g in self.statistics.tokens if g[0] == Kind.CATEGORICAL]
            self._classifier = self._classifier.clone({"nominal_attributes": nominal or None})
        slots, values = lesson.slots[lesson.cells.codes], lesson.cells.values
        spans = [slice(*span) for span in pairwise(lesson.cells.starts.tolist())]
        forecast.probabilities[:], at = 0, 0
        try:
            for row, predicts, column in zip(*(s.tolist() for s in lesson.steps[:3]), strict=True):
                event = self._event(slots[spans[row]].tolist(), values[spans[row]].tolist())
                if predicts:
                    forecast.predicted[at] = self._predict(event, forecast.probabilities[at])
                    forecast.known[at], forecast.learned[at] = len(self._columns), self._learned
                    at += 1
                if column != NO_CLASS:
                    self._classifier.learn_one(event, labels[column])
                    self._columns[labels[column]] = column
                    self._learned += 1
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise UserError(f"River's {self._classifier} failed on this data: {problem}") from error

    def _predict(self, event: dict[str, Any], probabilities: Floats) -> int:
        if not self._columns:
            return NO_CLASS
        try:
            shares = self._classifier.predict_proba_one(event)
        except NotImplementedError:
            shares = {self._classifier.predict_one(event): 1.0}
        shares = {self._columns[c]: share for c, share in shares.items() if c in self._columns}
        for column, share in shares.items():
            probabilities[column] = share if share == share else 0
        return max(shares, key=shares.__getitem__, default=NO_CLASS)

    def _event(self, slots: list[int], values: list[float]) -> dict[str, Any]:
        event: dict[str, Any] = {}
        counts: dict[str, float] = defaultdict(float)
        for slot, value in zip(slots, values, strict=True):
            if slot == UNKNOWN_SLOT or value != value:
                continue
            key = self.statistics.keys[slot]
            field, _, token = key[1:].partition(SEPARATOR)
            if key[0] == Kind.GAUSSIAN:
                event[field] = value
            elif key[0] != Kind.CATEGORICAL or self._adds_up:
                counts[f"{field}={token}"] += value
            elif self._takes_strings:
                event[field] = token
            else:
                # Under a name of its own, since a field may hold numbers too.
                codes = self._codes[field]
                event[f"{field}="] = codes.setdefault(token, len(codes))
        return {**event, **counts}
