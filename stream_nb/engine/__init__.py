"""The engine: joins late labels, predicts, scores and learns. It knows no broker, file or clock.

`engine.py` takes the work, and `task/task.py` does it. docs/architecture.md lists the folders.
"""

from stream_nb.engine.engine import Engine
from stream_nb.engine.records.outcome import Outcome, Source
from stream_nb.settings.engine import EngineSettings, LabelSettings

__all__ = ["Engine", "EngineSettings", "LabelSettings", "Outcome", "Source"]
