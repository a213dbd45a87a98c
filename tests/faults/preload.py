"""What the launcher's server does once, so that no worker forked from it has to."""

import stream_nb.cli.worker  # noqa: F401
from consumers.settings import Settings
from consumers.worker import Worker

Worker(Settings()).engine.warm_up()
