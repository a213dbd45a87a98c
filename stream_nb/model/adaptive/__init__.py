"""The adaptive model: several Bayes classifiers, blended by how their published answers fared.

`prequential.py` is the loop, and `blend.py` names the experts and weighs them.
"""

from stream_nb.model.adaptive.learner import AdaptiveLearner

__all__ = ["AdaptiveLearner"]
