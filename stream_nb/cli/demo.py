"""`stream-nb demo`."""

import math
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from consumers.demo.show import show, started
from stream_nb.cli.app import announce, load_app
from stream_nb.errors import UserError
from stream_nb.settings.http import HttpSettings
from stream_nb.settings.loading import load_settings


def demo(
    *,
    seconds: float | None = None,
    app: Annotated[bool, Parameter(negative=())] = False,
    config: Path | None = None,
) -> None:
    """Run the whole service on an embedded broker, with a live view.

    A producer sends real data to a worker, which predicts each event and then learns it. Midway
    two classes swap places, and the plain model and its adaptive challenger part ways.

    Args:
        seconds: How long to send events: 30 by default. With inf, until Ctrl-C.
        app: Also open the web app on it, and by default run until Ctrl-C.
        config: The settings file, by default config.toml. Only its `[http]` is used.
    """
    if seconds is None:
        seconds = math.inf if app else 30
    if not seconds > 0:
        raise UserError(f"--seconds must be above 0, not {seconds:g}")
    serving = load_app() if app else None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the terminal is restored.
    with started(_http(config)) as running:
        if serving is None:
            show(running, seconds)
            return
        with serving(lambda: running.settings, first_page="live") as url:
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
