"""librdkafka's configuration and errors, in the interface's terms."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from consumers.kafka.interface import (
    FENCING_VERSION,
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
    "security_protocol": "security.protocol",
    "sasl_mechanism": "sasl.mechanism",
    "sasl_username": "sasl.username",
    "sasl_password": "sasl.password",
    "kerberos_service_name": "sasl.kerberos.service.name",
    "ssl_ca_file": "ssl.ca.location",
    "ssl_cert_file": "ssl.certificate.location",
    "ssl_key_file": "ssl.key.location",
    "ssl_key_password": "ssl.key.password",
}
VERSION_LOG: dict[str, Any] = {"debug": "feature", "log_level": 7}
"""librdkafka tells which requests a broker knows only in its log."""
OFFSET_COMMIT_VERSIONS = re.compile(r"ApiKey TxnOffsetCommit \(28\) Versions \d+\.\.(\d+)")
REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError._INVALID_ARG,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Session:
    """Configures clients, and explains their failures."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.connection_error: KafkaError | None = None
        self.connected = False
        self.fences = True
        self._tokens = Tokens(settings) if settings.uses("OAUTHBEARER") else None

    def config(self, tuning: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        """A client's configuration. The user's options may override `tuning`, but not `fixed`."""
        defaults = {
            "client.id": "stream-nb",
            "log_level": 0,
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
        }
        common: dict[str, Any] = {
            "bootstrap.servers": self.settings.bootstrap_servers,
            "allow.auto.create.topics": False,
            "error_cb": self._note,
            "logger": self,
            **self.settings.security(SECURITY),
        }
        if self._tokens:
            common["oauth_cb"] = self._token
        if self.settings.uses("GSSAPI") and "sasl.kerberos.keytab" not in self.settings.options:
            defaults["sasl.kerberos.min.time.before.relogin"] = 0  # Use the ticket cache as it is.
        return defaults | tuning | self.settings.options_beside(common | fixed)

    def _token(self, _config: str) -> tuple[str, float, str, dict[str, str]]:
        """librdkafka asks again just before a token's expiry, so it is told of its renewal."""
        assert self._tokens
        value, again = self._tokens.current().value, max(self._tokens.due, time.time() + 1)
        return value, again, "stream-nb", self.settings.oauth_extensions

    def consumer_config(self, tuning: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        common = {
            "group.id": self.settings.group,
            "group.protocol": "classic",  # Fencing and the session timeout are built on it.
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
        return self.config(tuning, common | fixed)

    def log(self, _level: int, template: str, *arguments: object) -> None:
        """librdkafka's own log, which would otherwise go straight to standard error."""
        line = template % arguments
        if versions := OFFSET_COMMIT_VERSIONS.search(line):
            self.fences &= int(versions[1]) >= FENCING_VERSION
        if "APIVERSION" not in line and "FEATURE" not in line:
            log.debug("%s", self.settings.redact(line))

    def _note(self, error: KafkaError) -> None:
        log.debug("%s", self.settings.redact(error.str()))
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.connection_error = error

    def explain(self, error: KafkaError, action: str) -> Exception:
        message = f"can't {action}: {self.settings.redact(error.str())}"
        if error.code() == KafkaError._AUTHENTICATION and self._tokens and self.connected:
            return self._tokens.refused(message)
        if "No provider for SASL mechanism GSSAPI" in message:
            return UserError(
                'this build of confluent-kafka lacks GSSAPI: set kafka.client = "kafka-python", '
                "or build it against a librdkafka that has it"
            )
        if error.code() in (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION):
            return ConfigRefused(message)
        if error.code() in REFUSALS or "certificate verify failed" in message:
            return UserError(message)
        if error.code() in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
            return TooLarge(message)
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            return OutOfRange(message)
        return Interrupted(message)

    @contextmanager
    def trying(self, action: str, *harmless: int) -> Iterator[None]:
        """Raise the interface's errors in place of the client's, except for `harmless` codes."""
        try:
            yield
        except KafkaException as failure:
            if failure.args[0].code() not in harmless:
                raise self.explain(failure.args[0], action) from None
        except SystemError as error:
            # The client runs further callbacks while a fatal error is pending, and so garbles it.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            known = cause.args[0] if isinstance(cause, KafkaException) else None
            raise self.explain(known or KafkaError(KafkaError._FATAL), action) from None
        except TimeoutError as error:
            raise Interrupted(f"can't {action}: {error}") from None
