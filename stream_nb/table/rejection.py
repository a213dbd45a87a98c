"""Why a record or an event is turned away."""

from enum import StrEnum
from typing import NamedTuple

from stream_nb.errors import UserError


class Reason(StrEnum):
    """The few causes by which dead letters are counted."""

    UNDECODABLE = "undecodable"
    NOT_AN_OBJECT = "not_an_object"
    TOO_LARGE = "too_large"
    BAD_VALUE = "bad_value"
    LIMIT = "limit"
    FAILED = "failed"
    DUPLICATE_LABEL = "duplicate_label"
    AMBIGUOUS_LABEL = "ambiguous_label"
    UNMATCHED_LABEL = "unmatched_label"


class RejectedError(UserError):
    """One event cannot be used. Its neighbours can."""

    def __init__(self, message: str, reason: Reason = Reason.BAD_VALUE) -> None:
        super().__init__(message)
        self.reason = reason


class Origin(NamedTuple):
    """Where a record came from. In a file, `offset` is its line."""

    topic: str
    partition: int
    offset: int


class Rejection(NamedTuple):
    """A dead letter.

    `record` is a position in the present batch; a label from an earlier one has an `origin`
    instead. `payload` is None if the dead letter is that whole record.
    """

    record: int | None
    reason: Reason
    message: str
    payload: bytes | None = None
    origin: Origin | None = None


Faults = dict[int, RejectedError]
"""The rows of a table that cannot be used."""
