"""Hints: likely mistakes in the data or the settings, each with the setting that mends it."""

from stream_nb.engine.hints.hints import Hints

__all__ = ["Hints"]
