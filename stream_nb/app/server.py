"""Put the pages together, and serve them on loopback."""

import errno
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import uvicorn
from htmltools import HTMLDocument
from shiny import App, Inputs, Outputs, Session, ui

from stream_nb.app.guard import Guard
from stream_nb.app.pages import live, model, predict, trial
from stream_nb.app.visit import Visit
from stream_nb.app.watch import FindWorkers, Watcher
from stream_nb.errors import UserError
from stream_nb.replay import replay
from stream_nb.report.markup import STYLE
from stream_nb.settings.service import Settings

HOST = "127.0.0.1"
USUAL_PORT = 8050
UPLOAD_MEGABYTES = 1000


@contextmanager
def serving(
    service: Callable[[], Settings],
    port: int | None = None,
    megabytes: int = UPLOAD_MEGABYTES,
    first_page: str = "trial",
    workers: FindWorkers | None = None,
) -> Iterator[str]:
    """Serve until the block ends, and yield the address.

    `service` is the one to watch, and `workers` tells who runs it if its cluster cannot.
    """
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        watcher = stack.enter_context(closing(Watcher(service, workers)))

        def visit(inputs: Inputs, outputs: Outputs, session: Session) -> None:
            visitor = Visit(session)
            for page in (trial, model, predict):
                page.serve(inputs, visitor)
            live.serve(inputs, watcher)

        static = Path(__file__).with_name("static")
        layout = _layout(megabytes, first_page)
        app = App(layout, visit, static_assets={"/static": static})
        guarded = Guard(app, HTMLDocument(layout).render()["html"], megabytes)
        config = uvicorn.Config(
            guarded, log_config=None, access_log=False, timeout_graceful_shutdown=2
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="app", daemon=True)
        thread.start()
        threading.Thread(target=_warm_up, name="warm-up", daemon=True).start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def _layout(megabytes: int, first_page: str) -> ui.Tag:
    return ui.page_navbar(
        ui.nav_panel("Try a file", trial.layout(megabytes), value="trial"),
        ui.nav_panel("Model", model.layout(megabytes), value="model"),
        ui.nav_panel("Predict", predict.layout(megabytes), value="predict"),
        ui.nav_panel("Live", live.layout(), value="live"),
        title="stream-nb",
        id="page",
        selected=first_page,
        lang="en",
        navbar_options=ui.navbar_options(collapsible=False),
        header=ui.TagList(
            ui.busy_indicators.use(spinners=False, pulse=False, fade=False),
            ui.head_content(
                ui.tags.style(ui.HTML(STYLE)),
                ui.tags.link(rel="stylesheet", href="static/app.css"),
                ui.tags.link(rel="icon", href="static/icon.svg"),
                ui.tags.script(src="static/app.js"),
                ui.tags.script(src="static/live.js"),
            ),
        ),
    )


def _listen(port: int | None) -> socket.socket:
    """Without a port, the usual one, or else any that is free."""
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = "it is taken" if error.errno == errno.EADDRINUSE else error.strerror
        raise UserError(f"can't serve the app on port {port}: {cause}; choose another") from None


def _warm_up() -> None:
    """Load the compiled kernels while the first visitor is still choosing a file."""
    replay([{"number": n % 7, "tag": "ab"[n % 2], "label": n % 2} for n in range(20)])
