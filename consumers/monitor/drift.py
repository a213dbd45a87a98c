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

from consumers.monitor.transaction import Work
from stream_nb.evaluation.drift import WINDOW, ErrorDrift, FeatureDrift
from stream_nb.model.batch import Batch
from stream_nb.model.keys import Kind

log = logging.getLogger(__name__)

VALUES_A_SECOND, BURST_VALUES = 50_000, 1_000_000
"""Of a stream that stays faster than this, a random sample of the batches is watched."""
HOLD_SECONDS = 900
"""A detector starts afresh after a drift, so it is shown, and not logged again, this long."""


class Drift:
    """The detectors are not stored: they begin anew when a partition moves."""

    def __init__(self, models: Iterable[str]) -> None:
        self.error_drifts = dict.fromkeys(models, 0)
        self.feature_drifts = 0
        self._errors: dict[tuple[str, str], ErrorDrift] = defaultdict(ErrorDrift)
        self._features: dict[str, FeatureDrift] = defaultdict(FeatureDrift)
        self._held: dict[str, tuple[float, float]] = {}  # a feature's ratio, and until when
        self._quiet_until: dict[str, float] = {}  # by model
        self._spent_until = -math.inf
        self._random = random.Random(0)
        self._lock = threading.Lock()  # `ratios` is read from another thread
        _warm_up()

    @property
    def ratios(self) -> dict[str, float]:
        """How far each feature has lately moved in any partition, furthest first."""
        now = time.monotonic()
        found = [(name, ratio) for name, (ratio, until) in self._held.items() if now < until]
        with self._lock:
            found += [item for one in self._features.values() for item in one.ratios.items()]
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
                self._watch_errors(work)
                with self._lock:
                    shifts = self._features[work.shard].update(work.batch, work.rows)
                for shift in shifts:
                    self._hold(work.shard, shift.feature, shift.ratio)

    def forget(self, shard: str) -> None:
        """A partition has left."""
        with self._lock:
            self._features.pop(shard, None)
        for model in self.error_drifts:
            self._errors.pop((shard, model), None)

    def _watch_errors(self, work: Work) -> None:
        for model, scored in work.scored.items():
            for rise in self._errors[work.shard, model].update(scored) if len(scored.truth) else ():
                self.error_drifts[model] += 1
                if (now := time.monotonic()) >= self._quiet_until.get(model, 0):
                    self._quiet_until[model] = now + HOLD_SECONDS
                    change = f"from {rise.before:.1%} to {rise.after:.1%}"
                    log.info(
                        "Drift: errors of %r rose %s in partition %s", model, change, work.shard
                    )

    def _hold(self, shard: str, feature: str, ratio: float) -> None:
        self.feature_drifts += 1
        now = time.monotonic()
        if feature not in self._held or now >= self._held[feature][1]:
            log.info("Drift: the values of %.256r have shifted in partition %s", feature, shard)
            held = {name: entry for name, entry in self._held.items() if now < entry[1]}
            self._held = held | {feature: (ratio, now + HOLD_SECONDS)}


def _warm_up() -> None:
    """Import River and compile the kernels now, so that no commit waits for them."""
    ErrorDrift()
    FeatureDrift().update(Batch.dense([Kind.GAUSSIAN], np.zeros((WINDOW, 1))), np.arange(WINDOW))
