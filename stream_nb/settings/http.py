"""The `[http]` table."""

from dataclasses import dataclass, field

from stream_nb.errors import UserError
from stream_nb.settings.table import Seconds


@dataclass(frozen=True)
class HttpSettings:
    """Where a worker serves HTTP. Port 0 takes any free port, and logs it."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str = field(default="", repr=False)  # /model and /predict need one off loopback
    max_events: int = 10_000  # in one request to /predict
    max_answer_bytes: int = 32 << 20
    max_connections: int = 512
    timeout: Seconds = 30.0
    stuck_seconds: float = 120.0  # /healthz fails when the loop has not turned for this long

    def __post_init__(self) -> None:
        if not self.host:
            raise UserError("http.host is empty: use 127.0.0.1, or 0.0.0.0 for every interface")
        if not 0 <= self.port <= 65535:
            raise UserError(f"http.port must be from 0 to 65535, not {self.port}")
        if not all("!" <= letter <= "~" for letter in self.token):
            raise UserError("http.token must be printable ASCII, with no space or line break")
        for name in ("max_events", "max_answer_bytes", "max_connections"):
            if getattr(self, name) < 1:
                raise UserError(f"http.{name} must be at least 1, not {getattr(self, name)}")
        if not self.stuck_seconds > 0:
            raise UserError(f"http.stuck_seconds must be above 0, not {self.stuck_seconds}")
