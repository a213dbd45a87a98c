"""Renaming, merging and dropping what models have learned, as functions of their snapshots.

>>> from stream_nb import OnlineNaiveBayes
>>> model = OnlineNaiveBayes().fit([[1.0], [3.0], [9.0]], ["spam", "spam.", "ham"])
>>> model.rename_class("spam.", "spam").summary().classes["spam"].features["0"]["mean"]
2.0
"""

from stream_nb.model.edits.edit import Edit

__all__ = ["Edit"]
