"""Many events at a time: lists, arrays, sparse matrices and frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.errors import LimitError, UserError
from stream_nb.estimators.features import is_frame
from stream_nb.estimators.one import OneByOne
from stream_nb.estimators.targets import (
    is_one_label,
    label_array,
    read_targets,
    read_weights,
    sorted_positions,
)
from stream_nb.features import short_texts
from stream_nb.model.admission import Lesson, admit_whole
from stream_nb.model.arrays import NO_CLASS, Classes, Floats
from stream_nb.model.batch import Batch, Steps
from stream_nb.model.decision import decide_all
from stream_nb.table.envelope import Labels


@dataclass(frozen=True)
class Run:
    """Each row's prediction, made before that row was learned.

    `probabilities` has a column for each of `classes`. A row is scored if it has both a label
    and a prediction, and `accuracy` is NaN if none has.
    """

    predictions: NDArray[Any] = field(repr=False)
    probabilities: Floats = field(repr=False)
    classes: list[Any]
    scored: int
    accuracy: float


class Classifier(OneByOne):
    """A classifier that also takes many rows in one call.

    Each call gives the result of the same rows taken one by one, or raises and learns none.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn one more row, or many. Nothing learned before is forgotten."""
        if is_one_label(y) and (isinstance(X, dict) or np.ndim(X) < 2):
            self.learn_one(X, y, read_weights(sample_weight, 1)[0])
        else:
            self._learn(X, y, sample_weight)
        return self

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`fit`, by River's name."""
        self.fit(X, y, w)

    def prequential(self, X: Any, y: Any, sample_weight: Any = None) -> Run:
        """Predict each row, then learn it. A row without a label is only predicted."""
        batches, lessons = self._lessons(X, y, sample_weight, predict=True)
        parts = [(np.empty((0, len(self._labels))), *np.empty((2, 0), np.int32))]
        for batch, lesson in zip(batches, lessons, strict=True):
            forecast, _ = short_texts.run(self._learner, batch, lesson)
            parts.append((*forecast[:2], lesson.steps.labels))
        probabilities, predicted, truth = map(np.concatenate, zip(*parts, strict=True))
        scored = (predicted != NO_CLASS) & (truth != NO_CLASS)
        size, correct = np.count_nonzero(scored), np.count_nonzero(scored & (predicted == truth))
        accuracy = float(correct / size) if size else np.nan
        predictions = self._as_labels(predicted)
        return Run(predictions, self._by_class(probabilities), self.classes, int(size), accuracy)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class; None before anything is learned, or below `min_confidence`."""
        probabilities = self._probabilities(X)
        predicted = np.empty(len(probabilities), np.int32)
        decide_all(self._learner.rule, probabilities, predicted)
        return self._as_labels(predicted)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, with a column for each of `classes`."""
        return self._by_class(self._probabilities(X))

    def predict_many(self, X: Any) -> Any:
        """`predict`, as a series if X is a frame."""
        predictions = self.predict(X)
        return _like(X, {"prediction": predictions})["prediction"] if is_frame(X) else predictions

    def predict_proba_many(self, X: Any) -> Any:
        """`predict_proba`, as a frame with a column for each class if X is a frame."""
        matrix = self.predict_proba(X)
        return _like(X, dict(zip(self.classes, matrix.T, strict=True))) if is_frame(X) else matrix

    def _learn(self, X: Any, y: Any, weights: Any) -> None:
        self._learner.learn(self._lessons(X, y, weights, predict=False)[1])

    def _lessons(
        self, X: Any, y: Any, weights: Any, *, predict: bool
    ) -> tuple[list[Batch], list[Lesson]]:
        batches, columns, labels, steps = self._read_lessons(X, y, weights, predict=predict)
        with self._all_or_nothing():
            lessons = self._admit(batches, labels.classes, steps)
        self._note_learned(labels.classes, labels.given)
        self._features.columns = columns
        return batches, lessons

    def _read_lessons(
        self, X: Any, y: Any, weights: Any, *, predict: bool
    ) -> tuple[list[Batch], list[str], Labels, Steps]:
        labels = read_targets([y] if is_one_label(y) else y, self._reader.rules)
        size, unlabelled = len(labels.codes), labels.codes == NO_CLASS
        if unlabelled.any() and not predict:
            raise UserError(f"row {unlabelled.argmax()}: the label is missing")
        batches, columns = self._features.read(X, size)
        if (rows := sum(map(len, batches))) != size:
            raise UserError(f"there are {rows:,} rows but {size:,} labels")
        steps = Steps.in_order(labels.codes, predict=predict, weights=read_weights(weights, size))
        if weights is not None:
            steps.labels[steps.weights == 0] = NO_CLASS
        return batches, columns, labels, steps

    def _admit(self, batches: list[Batch], classes: list[str], steps: Steps) -> list[Lesson]:
        """Make room for all that consecutive batches teach."""
        statistics, limits, lessons = self._learner.statistics, self._reader.rules.limits, []
        for batch, stop in zip(batches, accumulate(map(len, batches)), strict=True):
            own = steps.select(slice(stop - len(batch), stop))
            own = own._replace(rows=steps.rows[: len(batch)])
            lessons.append(admit_whole(statistics, batch, own, classes, limits))
        return lessons

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """If a limit is reached within it, give back all the room that was made."""
        statistics = self._learner.statistics
        before = len(statistics.keys), len(statistics.classes), statistics.width
        try:
            yield
        except LimitError:
            statistics.truncate(*before)
            raise

    def _probabilities(self, X: Any) -> Floats:
        batches, columns = self._features.read(X)
        named = self._labels and columns[:1] == ["0"] and not self._features.columns
        if named and not any(self._learner.statistics.find(batch.keys).any() for batch in batches):
            raise UserError("the model knows its features by name, so pass it dicts or a frame")
        return short_texts.predict(self._learner, batches)

    def _by_class(self, probabilities: Floats) -> Floats:
        order = sorted_positions(self._labels)
        return probabilities if order == sorted(order) else probabilities.take(order, axis=1)

    def _as_labels(self, predicted: Classes) -> NDArray[Any]:
        abstains = not self._labels or bool((predicted == NO_CLASS).any())
        return label_array([*self._labels, None] if abstains else self._labels).take(predicted)


def _like(frame: Any, columns: dict[Any, NDArray[Any]]) -> Any:
    """A frame of the same library. pandas keeps the index, and takes any label as a name."""
    import narwhals

    if narwhals.dependencies.is_pandas_dataframe(frame):
        return narwhals.get_native_namespace(frame).DataFrame(columns, index=frame.index)
    plain = {
        str(name): values.tolist() if values.dtype == object else values
        for name, values in columns.items()
    }
    return narwhals.from_dict(plain, backend=narwhals.get_native_namespace(frame)).to_native()
