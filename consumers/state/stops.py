"""Why a worker stops rather than lose or reset anything in silence."""

from typing import NamedTuple

from stream_nb.errors import UserError


class Stop(UserError):
    """An error that stops a worker.

    Its message ends with the `stream-nb model` command that resolves it.
    """

    def __init__(self, reason: str, command: str) -> None:
        super().__init__(f"{reason}, run: stream-nb model {command}")


class Loss(NamedTuple):
    """What a restore found wrong, and what `stream-nb model repair` does about it."""

    cause: str
    repair: str
    otherwise: str = ""

    def stop(self) -> Stop:
        return Stop(f"{self.cause}. To {self.repair}{self.otherwise}", "repair")
