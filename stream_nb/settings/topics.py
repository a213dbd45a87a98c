"""The `[topics]` table."""

from typing import Annotated, Literal

from pydantic import Field

from stream_nb.settings.table import Table

TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-*", "uber-trace-id", "sentry-trace"),
    *("x-datadog-*", "x-amzn-trace-id", "x-request-id", "*correlation?id", "*trace?id"),
)

TOPIC_NAME = r"^[A-Za-z0-9._-]{1,249}$"
Role = Literal["input", "output", "labels", "dead_letters", "state", "waiting", "join"]
TopicName = Annotated[str, Field(pattern=TOPIC_NAME)]


class TopicSettings(Table):
    """The topics' names and configuration.

    The service's own topics are named after its group, unless they are named here.
    """

    input: TopicName = "events"
    output: TopicName = "predictions"
    labels: TopicName | None = None
    dead_letters: TopicName = ""
    state: TopicName = ""
    waiting: TopicName = ""
    join: TopicName = ""
    partitions: Annotated[int, Field(ge=1)] | None = None
    replicas: Annotated[int, Field(ge=1)] | None = None
    config: dict[Role, dict[str, bool | int | float | str]] = Field(default={})
    keep_headers: tuple[str, ...] = TRACE_HEADERS

    def config_of(self, topic: str) -> dict[str, str]:
        """The configuration that was given for a topic, as Kafka spells it."""
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for role, config in self.config.items()
            if getattr(self, role) == topic
            for key, value in config.items()
        }
