"""River's interface: one event at a time. Here the Python around a kernel is most of the cost."""

from itertools import repeat
from typing import Any

import numpy as np

from stream_nb.errors import UserError
from stream_nb.estimators.base import NaiveBayes
from stream_nb.estimators.targets import read_targets, read_weights
from stream_nb.features import short_texts
from stream_nb.model.admission import admit_keys
from stream_nb.model.arrays import NO_CLASS, Codes, Floats
from stream_nb.model.batch import Batch
from stream_nb.model.explanation import Explanation, explanations
from stream_nb.model.single import single_kernels
from stream_nb.model.state import UNKNOWN_SLOT
from stream_nb.values import LARGEST


class OneByOne(NaiveBayes):
    """Learn, predict and explain single events."""

    _slots: Codes

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn an event with a weight, or raise ValueError and learn nothing."""
        if type(x) is not dict:
            event, columns = self._features.as_lesson(x)
            self.learn_one(event, y, w)
            self._features.columns = columns
            return
        keys, values = self._reader.read_one(x)
        if not 0 < w <= LARGEST and not read_weights(w, 1).any():
            return
        slots = self._slots if keys is self._keys else self._find(keys)
        column = self._column_of.get((type(y), y)) if y.__hash__ else None
        if column is None or keys is not self._keys:
            slots, column = self._admit_one(keys, slots, y, column)
        self._learner.learn_one(slots, values, column, w)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """Each class's probability. Empty until something is learned."""
        keys, values = self._reader.read_one(x if type(x) is dict else self._features.as_event(x))
        slots, values = (self._slots, values) if keys is self._keys else self._ask(keys, values)
        return dict(zip(self._labels, self._learner.predict_one(slots, values).tolist()))  # noqa: B905

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """The predicted class. None until something is learned, or below `min_confidence`."""
        keys, values = self._reader.read_one(x if type(x) is dict else self._features.as_event(x))
        slots, values = (self._slots, values) if keys is self._keys else self._ask(keys, values)
        probabilities = self._learner.predict_one(slots, values)
        column = single_kernels().decide(self._learner.rule, probabilities)
        return None if column == NO_CLASS else self._labels[column]

    def explain_one(self, x: Any) -> Explanation | None:
        """Each feature's part in the prediction's log odds. None until there are two classes."""
        keys, values = self._reader.read_one(self._features.as_event(x))
        batch = Batch.dense(keys, values[None])
        question = self._learner.question(batch)
        _, reasons = short_texts.run(self._learner, batch, question, explain=True)
        return next(explanations(batch, question.steps.rows, reasons, self._labels))

    def _find(self, keys: list[str]) -> Codes:
        found = list(map(self._learner.statistics.slots.get, keys, repeat(UNKNOWN_SLOT)))
        slots = np.array(found, np.uint32)
        if UNKNOWN_SLOT not in found:
            self._keys, self._slots = keys, slots
        return slots

    def _ask(self, keys: list[str], values: Floats) -> tuple[Codes, Floats]:
        """The cells to predict from: with the words of any short text that is new."""
        slots, statistics = self._find(keys), self._learner.statistics
        if keys is self._keys:
            return slots, values
        news = (key for key in keys if key not in statistics.slots)
        if words := [word for key in news for word in short_texts.words_of(statistics, key)]:
            return np.append(slots, statistics.find(words)), np.append(values, np.ones(len(words)))
        return slots, values

    def _admit_one(
        self, keys: list[str], slots: Codes, y: Any, column: int | None
    ) -> tuple[Codes, int]:
        """Make room for an event that brings a new label, feature or token."""
        statistics, rules = self._learner.statistics, self._reader.rules
        news = [key for key, slot in zip(keys, slots.tolist(), strict=True) if slot == UNKNOWN_SLOT]
        if column is not None:
            admit_keys(statistics, news, [], rules.limits)
            return statistics.find(keys), column
        names, _, given = read_targets([y], rules)
        if not names:
            raise UserError(f"the label is missing: {y!r}")
        admit_keys(statistics, news, [] if names[0] in statistics.columns else names, rules.limits)
        self._note_learned(names, given)
        column = self._column_of[type(y), y] = statistics.columns[names[0]]
        return statistics.find(keys), column
