"""The kinds of model."""

from stream_nb.model.learner import Learner
from stream_nb.settings.model import ModelSettings


def new_learner(settings: ModelSettings) -> Learner:
    """An empty model of the kind that the settings name."""
    if settings.kind == "adaptive":
        from stream_nb.model.adaptive import AdaptiveLearner

        return AdaptiveLearner(settings)
    return Learner(settings)
