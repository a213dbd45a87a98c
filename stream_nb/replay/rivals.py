"""River's classifiers as contenders: the same events, late labels and scoring as ours get."""

import difflib
import inspect
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from river import base, naive_bayes

from stream_nb.errors import UserError
from stream_nb.model.admission import Lesson
from stream_nb.model.arrays import NO_CLASS, Floats
from stream_nb.model.keys import SEPARATOR, Kind
from stream_nb.model.learner import Learner, Share
from stream_nb.model.prequential import Forecast, Reasons
from stream_nb.model.settings import ModelSettings
from stream_nb.model.state import UNKNOWN_SLOT

SEED = 1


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
        nearest = difflib.get_close_matches(name, [*classes, "plain", "adaptive"], 1, 0)[0]
        raise UserError(f"there is no model {name!r} to compare with; did you mean {nearest}?")
    if "seed" in inspect.signature(kind).parameters:
        arguments = {"seed": SEED, **arguments}
    try:
        return kind(**arguments)
    except (TypeError, ValueError, AssertionError) as error:
        raise UserError(f"cannot make River's {name}: {error}") from None


class RiverLearner(Learner):
    """Takes each step with a copy of a River classifier. The statistics only hold the names.

    Numbers are floats and words are counts. A category is a string for the classifiers that
    take one, and otherwise a feature of its own with the value 1.
    """

    def __init__(self, settings: ModelSettings, classifier: Any) -> None:
        if not isinstance(classifier, base.Classifier):
            raise UserError(f"cannot compare with {classifier!r}: it is not a River classifier")
        super().__init__(settings)
        self._classifier: Any = classifier.clone()
        last = getattr(classifier, "_last_step", classifier)
        self._takes_strings = hasattr(last, "nominal_attributes") or isinstance(
            last, naive_bayes.CategoricalNB
        )
        self._columns: dict[str | bool, int] = {}
        """The classes that it has learned, as it knows them."""
        self._learned = 0

    def _take_steps(
        self, lesson: Lesson, share: Share | None, forecast: Forecast, reasons: Reasons
    ) -> None:
        labels: Sequence[str | bool] = self.statistics.classes
        if not self._classifier._multiclass:
            if len(labels) > 2:
                raise UserError(f"River's {self._classifier} takes only two classes")
            labels = [False, True]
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
        counts: Counter[str] = Counter()
        for slot, value in zip(slots, values, strict=True):
            if slot == UNKNOWN_SLOT or value != value:
                continue
            key = self.statistics.keys[slot]
            field, _, token = key[1:].partition(SEPARATOR)
            if key[0] == Kind.GAUSSIAN:
                event[field] = value
            elif key[0] == Kind.CATEGORICAL and self._takes_strings:
                # A field may hold numbers too, and River's features are of one type each.
                event[f"{field}="] = token
            else:
                counts[f"{field}={token}"] += value  # type: ignore[assignment]
        return event | counts
