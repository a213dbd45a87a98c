"""What the launcher's server does once, so that no worker forked from it has to."""

import river.drift  # noqa: F401

import stream_nb.cli.worker  # noqa: F401
from stream_nb.engine import Engine, EngineSettings

Engine(EngineSettings()).warm_up()
