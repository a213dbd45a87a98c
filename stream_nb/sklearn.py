"""The model in scikit-learn's conventions. This module needs the extra `sklearn`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from stream_nb.estimators.classifiers import AdaptiveNaiveBayes, Fields, OnlineNaiveBayes
from stream_nb.estimators.features import is_frame
from stream_nb.model.arrays import Floats
from stream_nb.settings.model import FeatureKind

KINDS = {"plain": OnlineNaiveBayes, "adaptive": AdaptiveNaiveBayes}


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Online Naive Bayes as a scikit-learn estimator.

    `fit` starts again, and `partial_fit` goes on. The fitted classifier is `model_`.

    `kind` is "plain" or "adaptive". The other arguments are those of `OnlineNaiveBayes`.

    >>> NaiveBayesClassifier().fit([[1.0, "red"], [9.0, "blue"]], [0, 1]).predict([[2.0, "red"]])
    array([0])
    """

    def __init__(
        self,
        *,
        kind: str = "plain",
        categorical: Fields = None,
        text: Fields = None,
        counts: Fields = None,
        bins: Mapping[Any, Sequence[float]] | None = None,
        default_kind: FeatureKind = "auto",
        alpha: float = 1.0,
        text_alpha: float = 0.1,
        half_life: float | None = None,
        per: str | None = None,
    ) -> None:
        self.kind, self.default_kind, self.per = kind, default_kind, per
        self.categorical, self.text, self.counts, self.bins = categorical, text, counts, bins
        self.alpha, self.text_alpha, self.half_life = alpha, text_alpha, half_life

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn the rows."""
        if hasattr(self, "model_"):
            del self.model_
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. New classes may come at any time, so `classes` is optional."""
        first = not hasattr(self, "model_")
        X, y = self._check(X, reset=first), column_or_1d(y, warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        if sample_weight is not None and not np.any(np.asarray(sample_weight)):
            raise ValueError("every sample weight is zero")
        model = self._new_model() if first else self.model_
        self.model_: OnlineNaiveBayes = model.fit(X, y, sample_weight)
        named = [
            labels for labels in (classes, None if first else self.classes_) if labels is not None
        ]
        self.classes_: NDArray[Any] = unique_labels(y, *named)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, with a column for each of `classes_`."""
        check_is_fitted(self, "model_")
        learned = self.model_.predict_proba(self._check(X, reset=False))
        if learned.shape[1] == len(self.classes_):
            return learned
        probabilities = np.zeros((len(learned), len(self.classes_)))
        probabilities[:, self.classes_.searchsorted(self.model_.classes)] = learned
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        """The natural log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most probable class."""
        check_is_fitted(self, "model_")
        predicted = self.model_.predict(self._check(X, reset=False))
        if self.per and None in (each := predicted.tolist()):
            raise ValueError(f"row {each.index(None)}: nothing has been learned of its tenant")
        return predicted.astype(self.classes_.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.default_kind == "counts"
        return tags

    def _new_model(self) -> OnlineNaiveBayes:
        settings = self.get_params()
        if settings.pop("kind") not in KINDS:
            raise ValueError(f"kind is plain or adaptive, not {self.kind!r}")
        return KINDS[self.kind](**settings)

    def _check(self, X: Any, *, reset: bool) -> Any:
        """Frames and lists are read as they are, since one array type would change their values."""
        if is_frame(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        dtype = object if isinstance(X, list | tuple) else None
        return validate_data(
            self, X, reset=reset, dtype=dtype, accept_sparse=True, ensure_all_finite=False
        )
