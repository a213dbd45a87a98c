"""The report, and its pieces as HTML that any page can hold.

A piece needs `STYLE`, and an element of the class "snb" around it. None runs a script or loads
anything, each fits any width, and all text that comes from data is escaped.
"""

from stream_nb.replay.report.document import STYLE, body, page

__all__ = ["STYLE", "body", "page"]
