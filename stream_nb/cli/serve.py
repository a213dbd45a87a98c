"""`stream-nb serve`."""

import json as json_text
import signal
import threading
from dataclasses import replace
from pathlib import Path

from consumers.http.saved_model import SavedModelServer
from consumers.logs import configure_logs
from stream_nb.cli.options import Repeated, Switch
from stream_nb.cli.saved import load_model
from stream_nb.cli.service import ServiceFlags


def serve(
    model: Path,
    /,
    *,
    port: int | None = None,
    name: str | None = None,
    explain: int | None = None,
    json: Switch = False,
    config: Path | None = None,
    set: Repeated = (),
) -> None:
    """Answer /predict from a saved model, with no Kafka.

    Args:
        model: A saved model, or a folder of exports. When a newer one appears, it takes over.
        port: By default http.port, which is 8000.
        name: Which of the file's models to use. By default, the champion.
        explain: Add the runner-up, and so many features' contributions to the log odds.
        json: Print the address as one JSON object.
        config: The settings file, by default config.toml. Its http, limits, output and log apply.
        set: Any setting, such as http.host=0.0.0.0. May be repeated.
    """
    settings = ServiceFlags(config=config, set=set).load()
    if port is not None:
        settings.http = replace(settings.http, port=port)
    configure_logs(settings.log)
    server = SavedModelServer(model, lambda path: load_model(path, name, explain), settings, name)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def announce(url: str) -> None:
        print(
            json_text.dumps({"url": url}) if json else f"POST events to {url}/predict", flush=True
        )

    server.run(stop, announce)
