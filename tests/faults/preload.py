"""What the launcher's server does once, so that no worker forked from it has to."""

import stream_nb.cli.worker  # noqa: F401
from consumers.worker import Worker
from stream_nb.settings.service import Settings

Worker(Settings()).engine.warm_up()
