"""What a worker logs of its data: each hint and kind of dead letter once, and its progress."""

import logging
import time

from consumers.metrics.monitor import Monitor
from stream_nb.engine import Outcome

log = logging.getLogger(__name__)

FIRST_SECONDS = 5.0
REPORT_SECONDS = 60.0


class ProgressLog:
    """Logs hints and dead letters as they first come, and totals now and then."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._reasons: set[str] = set()
        self._totals = 0, 0, 0
        self._due = time.monotonic() + FIRST_SECONDS

    def note(self, outcome: Outcome) -> None:
        for hint in outcome.hints:
            log.warning("%s", hint)
        for rejection in outcome.rejections:
            if (reason := rejection.reason.value) not in self._reasons:
                self._reasons.add(reason)
                log.warning("First dead letter of the kind %s: %.300s", reason, rejection.message)

    def report_if_due(self) -> None:
        """The whole service's committed totals, if they have changed."""
        if time.monotonic() < self._due:
            return
        snapshots = self._monitor.snapshots.values()
        totals = (
            sum(snapshot.counts.get("predicted", 0) for snapshot in snapshots),
            sum(snapshot.counts.get("learned", 0) for snapshot in snapshots),
            sum(sum(snapshot.dead_letters.values()) for snapshot in snapshots),
        )
        if totals != self._totals:
            self._totals, self._due = totals, time.monotonic() + REPORT_SECONDS
            accuracy = next(iter(self._monitor.scores().values())).rolling.accuracy
            counts = "{:,} predicted, {:,} learned, {:,} rejected".format(*totals)
            scored = "" if accuracy is None else f"; rolling accuracy {accuracy:.1%}"
            log.info("So far: %s%s", counts, scored)
