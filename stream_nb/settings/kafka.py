"""The `[kafka]` table: where the cluster is, how to log in, and what may be tuned."""

import os
import re
import socket
from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, SecretStr, model_validator

from stream_nb.errors import UserError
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
    | sasl\.mechanisms?
    )""",
    re.VERBOSE,
)
SECRET = re.compile("password|passphrase|secret|token|jaas|key|oauthbearer.config|proxy")
"""The names of settings and options whose values must never be shown."""
_TOKENS: deque[str] = deque(maxlen=16)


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


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("https", "http") or not parts.hostname or "@" in parts.netloc:
        raise ValueError("write an address like https://host/path, with no password in it")
    return url


class KafkaSettings(Table):
    """The `[kafka]` table."""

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
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"] = (
        "SCRAM-SHA-512"
    )
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    oauth_token_url: Annotated[str, AfterValidator(_web_address)] | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: SecretStr | None = None
    oauth_scope: str | None = None
    oauth_extensions: dict[str, str] = Field(default={})
    token_provider: str | None = None
    kerberos_service_name: str | None = None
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
        self._check_login()
        if "SSL" not in self.security_protocol and (self.ssl_ca_file or self.ssl_cert_file):
            raise ValueError('a certificate needs security_protocol = "SSL" or "SASL_SSL"')
        return self

    def _check_login(self) -> None:
        login = [self.sasl_username, self.sasl_password]
        oidc = [self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret]
        if "SASL" not in self.security_protocol and any(login):
            raise ValueError('a user name or password needs security_protocol = "SASL_SSL"')
        if not self.uses("OAUTHBEARER"):
            if any(oidc) or self.token_provider:
                raise ValueError(
                    'tokens need security_protocol = "SASL_SSL" and sasl_mechanism = "OAUTHBEARER"'
                )
        elif any(oidc) if self.token_provider else not all(oidc):
            raise ValueError(
                "OAUTHBEARER needs either token_provider, or oauth_token_url, oauth_client_id "
                "and a secret in STREAM_NB_KAFKA__OAUTH_CLIENT_SECRET"
            )
        if self.uses("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512") and not all(login):
            raise ValueError(
                "SASL needs sasl_username, and a password in STREAM_NB_KAFKA__SASL_PASSWORD"
            )

    def uses(self, *mechanisms: str) -> bool:
        """Whether clients log in with one of these SASL mechanisms."""
        return "SASL" in self.security_protocol and self.sasl_mechanism in mechanisms

    def batch_size(self, limits: Collection[int], default: int) -> int:
        """A producer's batch size: the option's if there is one, and within the topics' limits."""
        given = str(self.options.get("batch.size", self.options.get("batch_size", default)))
        if not given.isdecimal():
            raise UserError("kafka.options: the batch size must be a number of bytes")
        return min(*limits, int(given))

    def options_beside(
        self, fixed: dict[str, Any], convert: Callable[[Any], object] = lambda value: value
    ) -> dict[str, Any]:
        """The options and what the service fixes. No option is overridden in silence."""
        if clashes := self.options.keys() & fixed.keys() - {"batch.size", "batch_size"}:
            raise UserError(f"kafka.options: {min(clashes)} is set by the service or a setting")
        return {name: convert(value) for name, value in self.options.items()} | fixed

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

    def conceal(self, token: str) -> None:
        """Have `redact` hide this token too."""
        _TOKENS.append(token)

    def redact(self, message: object) -> str:
        """A client's message on one line, without any secret that it may quote."""
        given = self.sasl_password, self.ssl_key_password, self.oauth_client_secret
        secrets = [*_TOKENS, *(secret.get_secret_value() for secret in given if secret)]
        secrets += [str(value) for name, value in self.options.items() if SECRET.search(name)]
        text = str(message)
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return " ".join(text.split())
