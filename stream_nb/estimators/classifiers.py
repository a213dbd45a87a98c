"""The classifiers that users build, and `load`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from river.base import tags

from stream_nb.errors import UserError
from stream_nb.estimators.many import Classifier
from stream_nb.estimators.tenants import PerTenant
from stream_nb.model.saved import SavedModels, StrPath
from stream_nb.settings.events import EventSettings
from stream_nb.settings.model import FeatureKind, Limits, ModelSettings

Fields = Iterable[str | int] | str | None


class OnlineNaiveBayes(Classifier):
    """One Naive Bayes for numbers, categories, text and counts, any of which may be missing.

    Args:
        categorical: Fields that are categories although they look like numbers.
        text: Fields that are bags of words, however short.
        counts: Fields that hold counts, which together are one multinomial feature.
        bins: For a numeric field, the edges that cut it into categories.
        default_kind: The kind of all other fields: "gaussian", "categorical" or "counts".
            By default, "auto", each value's type decides.
        alpha: The smoothing of categories and counts.
        text_alpha: The smoothing of words.
        half_life: The number of events after which a lesson weighs half. None never forgets.
        min_confidence: Predict None unless a class is at least this probable.
        thresholds: For a class, the probability from which it is predicted.
        per: The field that names each event's tenant. Each then has its own model, in `tenants`.
        events: Which fields to leave out, and which values are missing.
        limits: How large the model may grow.

    >>> model = OnlineNaiveBayes()
    >>> model.learn_one({"amount": 12.5, "country": "DE"}, "ok")
    >>> model.learn_one({"amount": 900.0, "country": "XX"}, "fraud")
    >>> model.predict_one({"amount": 20.0})
    'ok'
    """

    _kind: ClassVar[Literal["plain", "adaptive"]] = "plain"
    _outliers: ClassVar[Literal["drop", "keep"]] = "keep"

    def __new__(cls, *, per: str | None = None, **_: Any) -> Any:
        """With `per` it is of a subclass, so that a model without pays nothing for tenants."""
        return super().__new__(_PER_TENANT.get(cls, cls) if per else cls)

    def __init__(
        self,
        *,
        categorical: Fields = None,
        text: Fields = None,
        counts: Fields = None,
        bins: Mapping[Any, Sequence[float]] | None = None,
        default_kind: FeatureKind = "auto",
        alpha: float = 1.0,
        text_alpha: float = 0.1,
        half_life: float | None = None,
        min_confidence: float = 0.0,
        thresholds: Mapping[Any, float] | None = None,
        per: str | None = None,
        events: EventSettings | None = None,
        limits: Limits | None = None,
    ) -> None:
        if bool(per) != isinstance(self, PerTenant):
            raise UserError(f"a {type(self).__name__} can't have per={per!r}")
        self.per = per
        self.categorical, self.text, self.counts = map(_names, (categorical, text, counts))
        self.bins, self.default_kind = bins, default_kind
        self.alpha, self.text_alpha = alpha, text_alpha
        self.half_life, self.min_confidence, self.thresholds = half_life, min_confidence, thresholds
        edges = {str(name): list(map(float, edges)) for name, edges in (bins or {}).items()}
        declared = self.categorical, self.text, self.counts, edges, default_kind
        settings = ModelSettings(self._kind, *declared, outliers=self._outliers, **_numbers(self))
        super().__init__(replace(settings, per=str(per)) if per else settings, events, limits)


class AdaptiveNaiveBayes(OnlineNaiveBayes):
    """A Naive Bayes that follows drift, and uses what features say together.

    It takes the same arguments as `OnlineNaiveBayes`, and needs no tuning. Like a worker, it
    keeps wild readings out of its statistics.

    >>> X = [[size] for size in range(10)] * 100
    >>> y = ["large" if size > 4 else "small" for (size,) in X]
    >>> AdaptiveNaiveBayes().fit(X, y).fit(X[:300], y[::-1][:300]).predict_one([9])
    'small'
    """

    _kind, _outliers = "adaptive", "drop"


class OnlineNaiveBayesPerTenant(PerTenant, OnlineNaiveBayes):
    """What `OnlineNaiveBayes(per=...)` makes.

    >>> model = OnlineNaiveBayes(per="customer")
    >>> model.learn_one({"customer": "acme", "text": "refund"}, "billing")
    >>> model.learn_one({"customer": "zenith", "text": "refund"}, "care")
    >>> model.predict_proba_one({"customer": "zenith", "text": "refund"})
    {'care': 1.0}
    """

    _one = OnlineNaiveBayes


class AdaptiveNaiveBayesPerTenant(PerTenant, AdaptiveNaiveBayes):
    """What `AdaptiveNaiveBayes(per=...)` makes."""

    _one = AdaptiveNaiveBayes


_PER_TENANT = {each._one: each for each in PerTenant.__subclasses__()}


class _Preset(Classifier):
    """The one model with every feature's kind fixed. `n_features` is checked if it is given."""

    _feature_kind: ClassVar[FeatureKind]

    def __init__(
        self,
        n_features: int | None = None,
        *,
        alpha: float = 1.0,
        text_alpha: float = 0.1,
        half_life: float | None = None,
        min_confidence: float = 0.0,
        thresholds: Mapping[Any, float] | None = None,
        events: EventSettings | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.n_features, self.alpha, self.text_alpha = n_features, alpha, text_alpha
        self.half_life, self.min_confidence, self.thresholds = half_life, min_confidence, thresholds
        settings = ModelSettings(default_kind=self._feature_kind, outliers="keep", **_numbers(self))
        super().__init__(settings, events, limits, n_features)


class OnlineGaussianNaiveBayes(_Preset):
    """Every feature is a number.

    >>> model = OnlineGaussianNaiveBayes(2)
    >>> model.fit([[-1, -1], [-2, -3], [1, 1], [3, 2]], [1, 1, 2, 2]).predict([[-0.8, -1]])
    array([1])
    """

    _feature_kind = "gaussian"


class OnlineCategoricalNaiveBayes(_Preset):
    """Every feature is a category, numbers included. Nothing needs encoding.

    >>> model = OnlineCategoricalNaiveBayes()
    >>> model.fit([["DE", 5411], ["US", 7995]], ["ok", "fraud"]).predict_one(["FR", 7995])
    'fraud'
    """

    _feature_kind = "categorical"


class OnlineMultinomialNaiveBayes(_Preset):
    """Every number is a count, and every string a bag of words.

    >>> model = OnlineMultinomialNaiveBayes()
    >>> model.learn_one({"text": "win cash now"}, "spam")
    >>> model.learn_one({"text": "see you at noon"}, "ham")
    >>> model.predict_one({"text": "free cash"})
    'spam'
    """

    _feature_kind = "counts"

    def _more_tags(self) -> set[str]:
        return {tags.POSITIVE_INPUT}


def load(path: StrPath, name: str | None = None) -> Classifier:
    """Open a saved or exported model. Of a file with several, the named one or the champion.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     OnlineNaiveBayes().fit([[1.0], [9.0]], ["small", "large"]).save(f"{folder}/model")
    ...     load(f"{folder}/model").predict_one([8.0])
    'large'
    """
    file = SavedModels.load(path)
    if derived := file.events.get("derived"):
        advice = f"give {', '.join(derived)} in each event, or use stream_nb.replay.predict"
        warnings.warn(f"a classifier derives no features; {advice}", stacklevel=2)
    return from_saved(file, name)


def from_saved(file: SavedModels, name: str | None = None) -> Classifier:
    """The classifier for one of a file's models."""
    saved = file.choose(name)
    settings = saved.settings
    events = EventSettings.stored(file.events)
    ignore, include = (*events.ignore, *settings.ignore), settings.include or events.include
    events = (
        replace(events, ignore=ignore, include=include)
        if settings.ignore or settings.include
        else events
    )
    numbers: dict[str, Any] = _numbers(settings) | {"events": events}
    declared = {key: getattr(settings, key) for key in ("categorical", "text", "counts", "bins")}
    preset = {p._feature_kind: p for p in _Preset.__subclasses__()}.get(settings.default_kind)
    model: Classifier
    if preset and settings.kind == "plain" and not (settings.per or any(declared.values())):
        model = preset(**numbers)
    else:
        kind = AdaptiveNaiveBayes if settings.kind == "adaptive" else OnlineNaiveBayes
        model = kind(
            default_kind=settings.default_kind, per=settings.per or None, **declared, **numbers
        )
    model._restore(saved)
    return model


def _names(fields: Fields) -> list[str]:
    return [fields] if isinstance(fields, str) else list(map(str, () if fields is None else fields))


def _numbers(source: Any) -> dict[str, Any]:
    """The settings that every classifier takes, as the plain numbers that can be saved."""
    return {
        "alpha": float(source.alpha),
        "text_alpha": float(source.text_alpha),
        "half_life": None if source.half_life is None else float(source.half_life),
        "min_confidence": float(source.min_confidence),
        "thresholds": {label: float(bar) for label, bar in (source.thresholds or {}).items()},
    }
