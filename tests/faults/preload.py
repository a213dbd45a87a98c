"""What the launcher's server does once, so that no worker forked from it has to."""

import stream_nb.cli.worker  # noqa: F401
from consumers.worker import Worker
from stream_nb.engine.warm_up import warm_up
from stream_nb.settings.service import Settings
from tests.faults.reference import DERIVED, TENANT

for settings in (Settings(), Settings(model={"per": TENANT}, derived=DERIVED)):
    warm_up(Worker(settings).engine)
