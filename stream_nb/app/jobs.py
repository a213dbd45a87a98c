"""Slow work runs on a thread, so that no page freezes: neither this visitor's nor another's."""

import logging
import threading
from collections.abc import Callable

from shiny import reactive, ui
from shiny.session import require_active_session

from consumers.kafka import Interrupted
from stream_nb.app import widgets
from stream_nb.app.wording import plainly
from stream_nb.errors import UserError
from stream_nb.replay import Progress
from stream_nb.replay.feed import Listener

log = logging.getLogger(__name__)


POLL_SECONDS = 0.1


def explain(error: BaseException) -> str:
    """An error as a message for the page. One that is not the user's to mend is also logged."""
    if isinstance(error, UserError | OSError | Interrupted):
        return plainly(str(error))
    log.error("Unexpected error", exc_info=error)
    return plainly(f"stream-nb failed unexpectedly: {error!r:.300}. Its terminal has the details.")


class _Abandoned(Exception):
    """Raised at a run's next report of progress, once nobody wants its answer."""


class _Run[Answer](threading.Thread):
    """One run of a job. It is a daemon, so that Ctrl-C need not wait for it."""

    def __init__(self, work: Callable[[Listener], Answer]) -> None:
        super().__init__(name="job", daemon=True)
        self._work = work
        self.wanted = True
        self.progress = Progress(0, None)
        self.answer: Answer | None = None
        self.problem: str | None = None

    def run(self) -> None:
        try:
            self.answer = self._work(self._report)
        except BaseException as error:  # A panic in Polars is no Exception.
            self.problem = explain(error) if self.wanted else None

    def _report(self, progress: Progress) -> None:
        if not self.wanted:
            raise _Abandoned
        self.progress = progress


class Job[Answer]:
    """One kind of work for one visitor. Starting it again abandons the run before."""

    def __init__(self, doing: str) -> None:
        self.answer: reactive.Value[Answer | None] = reactive.value(None)
        self.problem: reactive.Value[str | None] = reactive.value(None)
        self._progress: reactive.Value[Progress | None] = reactive.value(None)
        self._stopped = reactive.value(False)
        self._doing = doing
        self._run: _Run[Answer] | None = None
        self._started: reactive.Value[object] = reactive.value(None)
        reactive.effect(self._follow)
        require_active_session(None).on_ended(self._abandon)

    def start(self, work: Callable[[Listener], Answer]) -> None:
        """Run `work`, which is handed a listener for its progress."""
        self.clear()
        self._run = _Run(work)
        self._run.start()
        self._started.set(object())

    def clear(self) -> None:
        """Stop the work, and forget what came of it."""
        self._abandon()
        for value in (self.answer, self.problem, self._progress):
            value.set(None)
        self._stopped.set(False)

    def stop(self) -> None:
        """End the work at the visitor's wish, if it still runs, and say so."""
        if self._run:
            self.clear()
            self._stopped.set(True)

    def status(self) -> ui.Tag | None:
        """A progress bar while it runs, and the cause if it has failed."""
        if progress := self._progress():
            return widgets.progress(self._doing, progress)
        if self._stopped():
            return ui.tags.p(f"{self._doing} was stopped.", class_="warning", role="status")
        return widgets.problem(problem) if (problem := self.problem()) else None

    def _abandon(self) -> None:
        if self._run:
            self._run.wanted = False
        self._run = None

    def _follow(self) -> None:
        self._started()
        if (run := self._run) and run.is_alive():
            self._progress.set(run.progress)
            reactive.invalidate_later(POLL_SECONDS)
        elif run:
            self.clear()
            self.answer.set(run.answer)
            self.problem.set(run.problem)
