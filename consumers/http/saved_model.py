"""Serve a saved model with no Kafka, and go over to a newer one when it appears."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from consumers.http.server import serve
from consumers.metrics.monitor import Monitor
from stream_nb.engine import Engine
from stream_nb.engine.opening import open_saved
from stream_nb.errors import UserError
from stream_nb.model.saved import SavedModels
from stream_nb.settings.service import Settings

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
SUFFIXES = (".model", ".nb")

Load = Callable[[Path], SavedModels]


class SavedModelServer:
    """Stands in for a worker behind its HTTP resources. It never learns.

    `path` is a file, or a folder of which the newest model is served. `name` chooses among
    a file's models.
    """

    def __init__(self, path: Path, load: Load, settings: Settings, name: str | None = None) -> None:
        self._path, self._load, self._settings, self._name = path, load, settings, name
        self.lock, self.output = threading.RLock(), settings.output
        self._seen = self._newest()
        self.engine = self._open(self._seen[0])
        self.monitor = Monitor(Engine(self.engine.settings), self.lock)

    def run(self, stop: threading.Event, announce: Callable[[str], None]) -> None:
        """Answer until `stop` is set."""
        self.monitor.beat(True)
        with serve(self, self._settings.http) as url:
            announce(url)
            while not stop.wait(LOOK_SECONDS):
                self.monitor.beat(True)
                self._refresh()

    def _refresh(self) -> None:
        """A file that can't be used is logged once, and the model before it goes on."""
        seen, self._seen = self._seen, (self._path, 0, 0, 0)
        try:
            self._seen = self._newest()
            if self._seen != seen:
                engine = self._open(self._seen[0])
                with self.lock:
                    self.engine = engine
        except (UserError, OSError) as error:
            if self._seen != seen:
                log.error("Keeping the present model: %s", error)

    def _newest(self) -> tuple[Path, int, int, int]:
        """The file to serve, and what changes whenever it is written."""
        path = self._path
        if path.is_dir():
            models = (file for file in path.glob("[!.]*") if file.suffix in SUFFIXES)
            if not (newest := max(models, key=lambda f: (f.stat().st_mtime_ns, f), default=None)):
                raise UserError(f"{path} holds no file named *{' or *'.join(SUFFIXES)}")
            path = newest
        status = path.stat()
        return path, status.st_ino, status.st_mtime_ns, status.st_size

    def _open(self, path: Path) -> Engine:
        saved = self._load(path)
        chosen = saved.choose(self._name)
        if not (learned := chosen.learned):
            raise UserError(f"{path} has learned nothing, so it cannot predict")
        # Requests are JSON, so the function or the schema that read its records is not needed.
        events = saved.events | {"decoder": None, "schema": None}
        models = {self._name or next(iter(saved.models)): chosen}
        saved = replace(saved, models=models, events=events)
        engine = open_saved(saved, limits=self._settings.limits)
        first = {engine.settings.per: "tenant"} if engine.settings.per else {}
        engine.predict(engine.decoder.from_dicts([first]))  # No request waits for the kernels.
        derived = engine.settings.events.derived
        if windows := [name for name, feature in derived.items() if feature.by]:
            log.warning("There are no windows here; requests may give %s", ", ".join(windows))
        log.info("Serving %s, which has learned %s events", path, f"{learned:,}")
        return engine
