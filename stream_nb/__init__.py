"""Online Naive Bayes: a library, and the engine of the stream-nb service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_nb.errors import TryLater, UserError
    from stream_nb.estimators.classifiers import (
        AdaptiveNaiveBayes,
        OnlineCategoricalNaiveBayes,
        OnlineGaussianNaiveBayes,
        OnlineMultinomialNaiveBayes,
        OnlineNaiveBayes,
        load,
    )
    from stream_nb.estimators.confusion import confusion_matrix
    from stream_nb.settings.events import EventSettings
    from stream_nb.settings.model import Limits

__all__ = [
    "AdaptiveNaiveBayes",
    "EventSettings",
    "Limits",
    "OnlineCategoricalNaiveBayes",
    "OnlineGaussianNaiveBayes",
    "OnlineMultinomialNaiveBayes",
    "OnlineNaiveBayes",
    "TryLater",
    "UserError",
    "confusion_matrix",
    "load",
]

_ELSEWHERE = {
    "EventSettings": "settings.events",
    "Limits": "settings.model",
    "TryLater": "errors",
    "UserError": "errors",
    "confusion_matrix": "estimators.confusion",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `stream-nb --help` loads neither Numba nor River."""
    if name not in __all__:
        raise AttributeError(f"module 'stream_nb' has no attribute {name!r}")
    module = _ELSEWHERE.get(name, "estimators.classifiers")
    return getattr(import_module(f"stream_nb.{module}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
