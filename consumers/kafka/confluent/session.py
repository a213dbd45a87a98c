"""librdkafka's configuration and errors, in the interface's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from consumers.kafka.interface import Interrupted, OutOfRange
from stream_nb.errors import UserError
from stream_nb.settings.kafka import KafkaSettings

log = logging.getLogger(__name__)

SECURITY = {
    "security_protocol": "security.protocol",
    "sasl_mechanism": "sasl.mechanism",
    "sasl_username": "sasl.username",
    "sasl_password": "sasl.password",
    "ssl_ca_file": "ssl.ca.location",
    "ssl_cert_file": "ssl.certificate.location",
    "ssl_key_file": "ssl.key.location",
    "ssl_key_password": "ssl.key.password",
}
REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError._INVALID_ARG,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Session:
    """Configures clients, and explains their failures."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.connection_error: KafkaError | None = None

    def config(self, tuning: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        """A client's configuration. The user's options override `tuning`, but not `fixed`."""
        defaults = {
            "client.id": "stream-nb",
            "log_level": 0,
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
        }
        common = {
            "bootstrap.servers": self.settings.bootstrap_servers,
            "allow.auto.create.topics": False,
            "error_cb": self._note,
            "logger": self,
            **self.settings.security(SECURITY),
        }
        return defaults | tuning | self.settings.options | common | fixed

    def consumer_config(self, tuning: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        common = {
            "group.id": self.settings.group,
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
        return self.config(tuning, common | fixed)

    def log(self, _level: int, template: str, *arguments: object) -> None:
        """librdkafka's own log, which would otherwise go straight to standard error."""
        log.debug("%s", self.settings.redact(template % arguments))

    def _note(self, error: KafkaError) -> None:
        log.debug("%s", self.settings.redact(error.str()))
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.connection_error = error

    def explain(self, error: KafkaError, action: str) -> Exception:
        message = f"can't {action}: {self.settings.redact(error.str())}"
        if error.code() in REFUSALS or "certificate verify failed" in message:
            return UserError(message)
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
        except TimeoutError as error:
            raise Interrupted(f"can't {action}: {error}") from None
