"""Drift in committed work. Each partition is watched apart, since each is an ordered stream.

Taken together, partitions with different keys would seem to drift at each fetch and rebalance.
"""

import logging
import math
import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from consumers.metrics.transaction import Work
from stream_nb.evaluation.drift import WINDOW, ErrorDrift, FeatureDrift
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind

log = logging.getLogger(__name__)

VALUES_A_SECOND, BURST_VALUES = 50_000, 1_000_000
"""Of a stream that stays faster than this, a random sample of the batches is watched."""
HOLD_SECONDS = 900
"""A detector starts afresh after a drift, so it is shown, and not logged again, this long."""


class Drift:
    """A worker's drift detectors. They are not stored, so they restart when a partition moves."""

    def __init__(self, models: Iterable[str]) -> None:
        self.error_drifts = dict.fromkeys(models, 0)
        self.feature_drifts = 0
        self._errors: dict[tuple[str, str], ErrorDrift] = defaultdict(ErrorDrift)
        self._features: dict[str, FeatureDrift] = defaultdict(FeatureDrift)
        self._held: dict[str, tuple[float, float]] = {}  # a feature's ratio, and until when
        self._quiet_until: dict[str, float] = {}  # by model
        self._spent_until = -math.inf  # the allowance for watching is used up to this time
        self._random = random.Random(0)
        self._lock = threading.Lock()  # `ratios` is read from another thread
        _warm_up()

    @property
    def ratios(self) -> dict[str, float]:
        """How far each feature has lately moved in any partition, furthest first."""
        now = time.monotonic()
        with self._lock:
            latest = [item for one in self._features.values() for item in one.ratios.items()]
        # An idle partition's last window may be old, so a drift shows only while it is held.
        found = [(name, ratio) for name, ratio in latest if ratio <= 1]
        found += [(name, ratio) for name, (ratio, until) in self._held.items() if now < until]
        furthest: dict[str, float] = {}
        for name, ratio in sorted(found, key=lambda item: -item[1]):
            furthest.setdefault(name, ratio)
        return furthest

    def watch(self, batches: Sequence[Work]) -> None:
        """Take the next committed batches."""
        now = time.monotonic()
        self._spent_until = max(self._spent_until, now - BURST_VALUES / VALUES_A_SECOND)
        allowance = (now - self._spent_until) * VALUES_A_SECOND
        sizes = [len(work.batch.cells.values) + len(work.delays) for work in batches]
        share = allowance / max(sum(sizes), 1)
        for work, size in zip(batches, sizes, strict=True):
            if self._random.random() < share:
                self._spent_until += size / VALUES_A_SECOND
                self._watch_errors(work, now)
                self._watch_features(work, now)

    def forget(self, shard: str) -> None:
        """A partition has left."""
        with self._lock:
            self._features.pop(shard, None)
        for model in self.error_drifts:
            self._errors.pop((shard, model), None)

    def _watch_errors(self, work: Work, now: float) -> None:
        for model, scored in work.scored.items():
            for rise in self._errors[work.shard, model].update(scored):
                self.error_drifts[model] += 1
                if now >= self._quiet_until.get(model, 0):
                    self._quiet_until[model] = now + HOLD_SECONDS
                    change = f"from {rise.before:.1%} to {rise.after:.1%}"
                    log.info("Drift in partition %s: %r went %s errors", work.shard, model, change)

    def _watch_features(self, work: Work, now: float) -> None:
        with self._lock:
            shifts = self._features[work.shard].update(work.batch, work.rows)
        if not shifts:
            return
        self.feature_drifts += len(shifts)
        held = {name: entry for name, entry in self._held.items() if now < entry[1]}
        if new := dict.fromkeys(shift.feature for shift in shifts if shift.feature not in held):
            log.info("Drift in partition %s: %.300s shifted", work.shard, ", ".join(new))
            fresh = {shift.feature: (shift.ratio, now + HOLD_SECONDS) for shift in shifts}
            self._held = fresh | held


def _warm_up() -> None:
    """Import River and compile the kernels now, so that no commit waits for them."""
    ErrorDrift()
    FeatureDrift().update(Batch.dense([Kind.GAUSSIAN], np.zeros((WINDOW, 1))), np.arange(WINDOW))
