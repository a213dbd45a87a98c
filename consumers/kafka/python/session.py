"""kafka-python's configuration and errors, in the interface's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from consumers.kafka.interface import (
    REQUEST_SECONDS,
    ConfigRefused,
    Interrupted,
    OutOfRange,
    TooLarge,
)
from consumers.kafka.oauth import Tokens
from stream_nb.errors import UserError
from stream_nb.settings.kafka import KafkaSettings

log = logging.getLogger(__name__)

SECURITY = {
    "security_protocol": "security_protocol",
    "sasl_mechanism": "sasl_mechanism",
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "kerberos_service_name": "sasl_kerberos_service_name",
    "ssl_ca_file": "ssl_cafile",
    "ssl_cert_file": "ssl_certfile",
    "ssl_key_file": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
}
REFUSALS = (
    errors.AuthorizationError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.KafkaConfigurationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
)


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        return self._tokens.current().value

    def extensions(self) -> dict[str, str]:
        return self._extensions


class Session(logging.Handler):
    """Makes clients, and explains their failures.

    It is a log handler because kafka-python only logs why a connection failed, and raises a
    timeout. It also keeps that log to itself: at debug level it holds passwords and records.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__()
        self.settings = settings
        self.connection_error: Exception | None = None
        self.connected = False
        self._login: dict[str, Any] = settings.security(SECURITY)
        self._tokens = Tokens(settings) if settings.uses("OAUTHBEARER") else None
        if self._tokens:
            provider = _TokenProvider(self._tokens, settings.oauth_extensions)
            self._login["sasl_oauth_token_provider"] = provider
        if settings.uses("GSSAPI"):
            _check_kerberos()
        kinds = KafkaAdminClient, KafkaConsumer, KafkaProducer
        for name in settings.options:
            if not any(name in kind.DEFAULT_CONFIG for kind in kinds):
                raise UserError(f"kafka.options: kafka-python has no option {name}")
        client_log = logging.getLogger("kafka")
        client_log.setLevel(logging.WARNING)
        client_log.propagate = False
        client_log.handlers = [self]

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("%s", self.settings.redact(record.getMessage()))
        cause = record.args[-1] if record.args and isinstance(record.args, tuple) else None
        if isinstance(cause, Exception) and not _is_refusal(self.connection_error):
            self.connection_error = cause

    def client(self, kind: Any, tuning: dict[str, Any], fixed: dict[str, Any]) -> Any:
        """A connected client. The user's options may override `tuning`, but not `fixed`."""
        common = {
            "bootstrap_servers": self.settings.bootstrap_servers.replace(" ", "").split(","),
            "allow_auto_create_topics": False,
        }
        config = {
            "client_id": "stream-nb",
            "bootstrap_timeout_ms": REQUEST_SECONDS * 1000,
            "reconnect_backoff_max_ms": 1000,
            "metrics_enabled": False,
            **tuning,
            **self.settings.options_beside(common | self._login | fixed, _typed),
        }
        action = f"connect to {self.settings.bootstrap_servers}"
        self.connection_error = None
        try:
            return kind(**{k: value for k, value in config.items() if k in kind.DEFAULT_CONFIG})
        except errors.KafkaError as error:
            raise self.explain(self.connection_error or error, action) from None
        except (TypeError, ValueError) as error:
            problem = self.settings.redact(error)
            raise UserError(f"can't use the [kafka] settings: {problem}") from None

    def consumer(self, tuning: dict[str, Any], fixed: dict[str, Any]) -> Any:
        common = {"enable_auto_commit": False, "isolation_level": "read_committed"}
        return self.client(KafkaConsumer, tuning, common | fixed)

    def explain(self, error: BaseException, action: str) -> Exception:
        message = f"can't {action}: {self.settings.redact(error)}"
        refused = isinstance(error, errors.SaslAuthenticationFailedError)
        if refused and self._tokens and self.connected:
            return self._tokens.refused(message)
        if isinstance(error, errors.InvalidConfigurationError | errors.PolicyViolationError):
            return ConfigRefused(message)
        if _is_refusal(error):
            return UserError(message)
        if isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError):
            return TooLarge(message)
        if isinstance(error, errors.OffsetOutOfRangeError):
            return OutOfRange(message)
        return Interrupted(message)

    @contextmanager
    def trying(self, action: str, *harmless: type[Exception]) -> Iterator[None]:
        """Raise the interface's errors in place of the client's, except for `harmless` ones."""
        try:
            yield
        except harmless:
            pass
        except (errors.KafkaError, TimeoutError) as error:
            raise self.explain(error, action) from None


def _check_kerberos() -> None:
    """kafka-python would only time out."""
    try:
        import gssapi
    except ImportError:
        raise UserError("GSSAPI needs an extra: pip install 'stream-nb[kerberos]'") from None
    try:
        gssapi.Credentials(usage="initiate").inquire()
    except gssapi.raw.GSSError as error:
        raise UserError(
            f"no Kerberos ticket; run kinit, or set KRB5_CLIENT_KTNAME to a keytab: {error}"
        ) from None


def _is_refusal(error: BaseException | None) -> bool:
    return isinstance(error, REFUSALS) or "certificate verify failed" in str(error)


def _typed(option: object) -> object:
    """Variables and flags give every option as text, which only librdkafka would take."""
    if isinstance(option, str) and option.isdecimal():
        return int(option)
    return {"true": True, "false": False}.get(str(option).lower(), option)
