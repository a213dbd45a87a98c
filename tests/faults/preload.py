"""What the launcher's server does once, so that no worker forked from it has to."""

import stream_nb.cli.worker  # noqa: F401
from consumers.worker import Worker
from stream_nb.settings.service import Settings
from tests.faults.reference import DERIVED, TENANT

for settings in (Settings(), Settings(model={"per": TENANT}, derived=DERIVED)):
    Worker(settings).engine.warm_up()
