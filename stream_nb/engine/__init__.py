"""The engine: joins late labels, predicts, scores and learns. It knows no broker, file or clock."""

from stream_nb.engine.engine import Engine
from stream_nb.engine.outcome import Outcome, Source
from stream_nb.settings.engine import EngineSettings, LabelSettings

__all__ = ["Engine", "EngineSettings", "LabelSettings", "Outcome", "Source"]
