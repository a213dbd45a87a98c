"""The adaptive model: the plain model, and a tracker that answers whenever it has done better.

The tracker scores like Naive Bayes, one term for each feature, but from statistics that forget
and with weights that it learns. It stays with its shard, while the plain statistics merge.
"""

from stream_nb.model.adaptive.learner import AdaptiveLearner

__all__ = ["AdaptiveLearner"]
