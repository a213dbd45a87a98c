"""The worker: consume, predict, score, learn and publish, exactly once."""

from consumers.worker.worker import Worker

__all__ = ["Worker"]
