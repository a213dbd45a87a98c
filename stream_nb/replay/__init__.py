"""Evaluate on history, with the engine that the worker runs.

>>> from river.datasets import Phishing
>>> result = replay(Phishing())
>>> round(result.accuracy, 2), round(result.baselines.majority, 2)
(0.89, 0.56)
"""

from stream_nb.formats.files.options import ReadOptions
from stream_nb.replay.feed import Progress
from stream_nb.replay.prediction import predict
from stream_nb.replay.prequential import replay
from stream_nb.replay.result import Result
from stream_nb.replay.validation import evaluate
from stream_nb.settings.overrides import configure

__all__ = ["Progress", "ReadOptions", "Result", "configure", "evaluate", "predict", "replay"]
