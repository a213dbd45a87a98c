"""`stream-nb demo`."""

import logging
import math
import os
import signal
import sys
from pathlib import Path

from consumers.demo.settings import demo_settings
from consumers.demo.show import show, started
from stream_nb.cli.app import announce, check_port, load_app
from stream_nb.cli.options import Repeated, Switch
from stream_nb.cli.service import ServiceFlags
from stream_nb.errors import UserError
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.loading import load_settings


def demo(
    *,
    seconds: float | None = None,
    app: Switch = False,
    app_port: int | None = None,
    config: Path | None = None,
    set: Repeated = (),
) -> None:
    """Run the whole service on an embedded broker, with a live view.

    A producer sends real data to a worker, which predicts each event and then learns it. Midway
    two classes swap places, and the plain model and its adaptive challenger part ways.

    Args:
        seconds: How long to send events: 30 by default. With inf, until Ctrl-C.
        app: Also open the web app on it, and by default run until Ctrl-C.
        app_port: The app's port on 127.0.0.1, which implies --app. By default 8050, or a free one.
        config: The settings file, by default config.toml. Only its `[http]` is used.
        set: A setting of the models or of HTTP, such as model.half_life=500. May be repeated.
    """
    check_port(app_port, "--app-port")
    app = app or app_port is not None
    if seconds is None:
        seconds = math.inf if app else 30
    if not seconds > 0:
        raise UserError(f"--seconds must be above 0, not {seconds:g}")
    settings = demo_settings(_http(config), ServiceFlags(set=set).assignments())
    serving = load_app() if app else None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the terminal is restored.
    logging.getLogger("consumers").setLevel(logging.ERROR)  # Advice is for a user's own service.
    with started(settings) as running:
        if serving is None:
            show(running, seconds)
            return
        with serving(
            lambda: running.settings, app_port, first_page="live", workers=running.workers
        ) as url:
            announce(url)
            show(running, seconds, url)


def _http(config: Path | None) -> HttpSettings:
    """A config.toml that happens to lie here may be another program's, and need not stop a demo."""
    try:
        return load_settings(config).http
    except UserError as error:
        if config:
            raise
        http = load_settings(Path(os.devnull)).http
        print(f"Going on without config.toml: {error}", file=sys.stderr)
        return http
