"""`stream-nb demo`."""

import os
import sys
from pathlib import Path

from consumers.demo.show import show, started
from consumers.monitor.settings import HttpSettings
from consumers.settings import load_settings
from stream_nb.errors import UserError


def demo(*, seconds: float = 30, config: Path | None = None) -> None:
    """Run the whole service on an embedded broker, with a live view.

    A producer sends real data to a worker, which predicts each event and then learns it. Midway
    two classes swap places, and the plain model and its adaptive challenger part ways.

    Args:
        seconds: How long to send events. With inf, until Ctrl-C.
        config: The settings file, by default config.toml. Only its `[http]` is used.
    """
    if not seconds > 0:
        raise UserError(f"--seconds must be above 0, not {seconds:g}")
    with started(_http(config)) as running:
        show(running, seconds)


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
