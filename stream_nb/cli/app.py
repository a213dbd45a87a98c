"""`stream-nb app`."""

import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from importlib.util import find_spec

from stream_nb.cli.service import NO_FLAGS, ServiceFlags
from stream_nb.errors import UserError


def app(*, port: int | None = None, max_upload: int = 1000, flags: ServiceFlags = NO_FLAGS) -> None:
    """Try a file, read the model and watch the service, in a browser on this computer.

    The settings name the service for the Live page. The other pages need none.

    Args:
        port: The port on 127.0.0.1. By default 8050, or any free one if that is taken.
        max_upload: The largest file that may be uploaded, in MB.
    """
    check_port(port, "--port")
    if max_upload < 1:
        raise UserError(f"--max-upload must be 1 or more, not {max_upload}")
    if flags != NO_FLAGS:  # A config.toml that merely lies here can fail only the Live page.
        flags.load()
    serving = load_app()
    for ending in signal.Signals:  # End as on Ctrl-C, so that uploads are deleted.
        if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    with serving(flags.load, port, max_upload) as url, suppress(KeyboardInterrupt):
        announce(url)
        threading.Event().wait()


def check_port(port: int | None, flag: str) -> None:
    if port is not None and not 0 <= port <= 65535:
        raise UserError(f"{flag} must be from 0 to 65535, not {port}")


def load_app() -> Callable[..., AbstractContextManager[str]]:
    """`stream_nb.app.server.serving`, if the extra is installed."""
    if not (find_spec("shiny") and find_spec("tomli_w")):
        raise UserError("the app needs the extra 'app': pip install 'stream-nb[app]'")
    from stream_nb.app.server import serving

    return serving


def announce(url: str) -> None:
    """Print the address. For someone at a desktop, also open it."""
    print(f"The app is at {url} (Ctrl-C ends it)", flush=True)
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if desktop and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
