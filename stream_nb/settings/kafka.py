"""The `[kafka]` table: where the cluster is, how to log in, and what may be tuned."""

import os
import re
import socket
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FilePath, SecretStr, model_validator

from stream_nb.settings.table import Seconds, Table

# Options on which the guarantees rest, or that have a setting of their own, in both spellings.
RESERVED = re.compile(
    r"""(topic\.)?(
      (request\.required\.)?acks | enable\.idempotence | transaction.* | isolation\.level
    | (enable\.)?auto\.commit.* | auto\.offset\..* | enable\.auto\.offset\.store
    | group\.(id|instance\.id|protocol.*|remote\.assignor) | partition\.assignment\.strategy
    | partitioner | allow\.auto\.create\.topics | enable\.partition\.eof | check\.crcs
    | bootstrap\.servers | metadata\.broker\.list | security\.protocol | session\.timeout\.ms
    | (key|value)\.(de)?serializer | delivery\.report\.only\.error | kafka\.client
    | message\.max\.bytes | max\.request\.size | sasl\.(plain\.)?(username|password)
    )""",
    re.VERBOSE,
)
SECRET = re.compile("password|passphrase|secret|token|jaas|key|oauthbearer.config|proxy")
"""The names of settings and options whose values must never be shown."""


def _join(servers: object) -> object:
    return ",".join(map(str, servers)) if isinstance(servers, list) else servers


def _start(start: object) -> object:
    """A time without a zone is in UTC, so that all workers agree."""
    if start in ("earliest", "latest"):
        return start
    try:
        time = datetime.fromisoformat(str(start))
    except ValueError:
        raise ValueError('write "earliest", "latest" or a time like 2026-01-31T00:00:00Z') from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class KafkaSettings(Table):
    bootstrap_servers: Annotated[str, BeforeValidator(_join), Field(min_length=1)] = (
        "localhost:9092"
    )
    group: Annotated[str, Field(min_length=1)] = "stream-nb"
    client: Literal["confluent", "kafka-python"] = "confluent"
    start: Annotated[Literal["earliest", "latest"] | datetime, BeforeValidator(_start)] = "earliest"
    session_timeout: Annotated[Seconds, Field(ge=1)] = 10.0
    transaction_timeout: Annotated[Seconds, Field(ge=1)] = 10.0
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    ssl_ca_file: FilePath | None = None
    ssl_cert_file: FilePath | None = None
    ssl_key_file: FilePath | None = None
    ssl_key_password: SecretStr | None = None

    options: dict[str, bool | int | float | str] = Field(default={}, repr=False, exclude=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.options:
            if RESERVED.fullmatch(name.lower().replace("_", ".")):
                raise ValueError(
                    f"the option {name} can't be set: the guarantees rest on it, "
                    "or it has a setting of its own"
                )
        login = [self.sasl_username, self.sasl_password]
        if "SASL" not in self.security_protocol and any(login):
            raise ValueError('a user name or password needs security_protocol = "SASL_SSL"')
        if "SASL" in self.security_protocol and not all(login):
            raise ValueError(
                "SASL needs sasl_username, and a password in STREAM_NB_KAFKA__SASL_PASSWORD"
            )
        if "SSL" not in self.security_protocol and (self.ssl_ca_file or self.ssl_cert_file):
            raise ValueError('a certificate needs security_protocol = "SSL" or "SASL_SSL"')
        return self

    @property
    def member_name(self) -> str:
        """How this process appears among the group's members."""
        return f"{socket.gethostname()}-{os.getpid()}"

    def security(self, names: dict[str, str]) -> dict[str, str]:
        """The security settings that are set, secrets revealed, under a client's own `names`."""
        values = {theirs: getattr(self, ours) for ours, theirs in names.items()}
        return {
            name: value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            for name, value in values.items()
            if value is not None
        }

    def redact(self, message: object) -> str:
        """A client's message on one line, without any secret that it may quote."""
        secrets = [s.get_secret_value() for s in (self.sasl_password, self.ssl_key_password) if s]
        secrets += [str(value) for name, value in self.options.items() if SECRET.search(name)]
        text = str(message)
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return " ".join(text.split())
