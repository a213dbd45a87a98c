"""Saving the merged model to a folder now and then, to roll back to."""

import glob
import logging
import time
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path

from stream_nb.engine import Engine
from stream_nb.settings.service import Settings

log = logging.getLogger(__name__)

STAMP = "%Y%m%dT%H%M%SZ"
ANY_STAMP = f"{'[0-9]' * 8}T{'[0-9]' * 6}Z"


class Exporter:
    """Saves the merged model at intervals.

    The files are the schedule, so it holds across restarts and rebalances.
    """

    def __init__(
        self, settings: Settings, engine: Engine, lock: AbstractContextManager[object]
    ) -> None:
        self._settings, self._engine, self._lock = settings.export, engine, lock
        self._prefix = settings.kafka.group
        self._due = 0.0
        self._learned = 0

    def export_if_due(self) -> None:
        """A failure is logged, and stops no prediction."""
        folder = self._settings.folder
        if folder is None or time.time() < self._due:
            return
        try:
            self._export(folder)
        except OSError as error:
            self._due = time.time() + min(self._settings.interval, 60)
            log.error("Can't export the model to %s: %s", folder, error.strerror)

    def _export(self, folder: Path) -> None:
        earlier = sorted(folder.glob(f"{glob.escape(self._prefix)}-{ANY_STAMP}.model"))
        self._due = earlier[-1].stat().st_mtime + self._settings.interval if earlier else 0
        if time.time() < self._due:
            return
        with self._lock:
            learned = self._engine.learned()
            if learned == self._learned:
                return  # Copies of an idle model would push out the history.
            saved = self._engine.export()
        path = folder / f"{self._prefix}-{datetime.now(UTC):{STAMP}}.model"
        folder.mkdir(parents=True, exist_ok=True)
        saved.save(path)
        self._learned = learned
        log.info("Exported the model to %s", path)
        for old in sorted({*earlier, path})[: -self._settings.keep]:
            old.unlink()
