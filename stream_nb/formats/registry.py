"""A Schema Registry, through Confluent's client, and the formats that schemas stand for."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_nb.errors import TryLater, UserError
from stream_nb.formats.parsed import Format
from stream_nb.table.rejection import Reason, RejectedError

if TYPE_CHECKING:
    from stream_nb.settings.registry import RegistrySettings

PREFIX_BYTES = 5
"""A zero, and then a schema's id."""
REQUEST_SECONDS = 2.0
NOT_FOUND = range(40401, 40410)
"""The registry's own codes. Any other 404 may come from a proxy, or from a wrong URL."""


class Registry:
    """A Schema Registry.

    Every call raises TryLater while the registry is away, and UserError for a refused login.
    """

    def __init__(self, settings: RegistrySettings) -> None:
        self._url = settings.url
        self._library = needing("avro", "confluent_kafka.schema_registry")
        try:
            self._client = self._library.SchemaRegistryClient(_configuration(settings))
        except OSError as error:
            raise UserError(f"can't load the TLS files of [schema_registry]: {error}") from None
        self._format = lru_cache(256)(self._fetch)

    @classmethod
    def of(cls, settings: RegistrySettings) -> Registry | None:
        """The registry that the settings name, if they do."""
        return cls(settings) if settings.url else None

    def format(self, prefix: bytes) -> Any:
        """Reads what follows this prefix: None for JSON. RejectedError if nothing can."""
        found = self._format(int.from_bytes(prefix[1:], signed=True))
        if isinstance(found, str):
            raise RejectedError(found, Reason.UNDECODABLE)
        return found

    def register(self, subject: str, kind: str, schema: str) -> bytes:
        """The prefix for records of a schema, which is registered unless it already is."""
        its = self._library.Schema(schema, kind)
        with self._asking(f"register a schema under {subject}", UserError):
            try:  # Someone may have done it for a login that is only allowed to read.
                number: int = self._client.lookup_schema(subject, its).schema_id
            except self._library.SchemaRegistryError:
                number = self._client.register_schema(subject, its)
        return b"\0" + number.to_bytes(4)

    def _fetch(self, number: int) -> Any:
        """A schema that is missing is asked for again, since it may yet be registered."""
        with self._asking(f"get schema {number}", RejectedError):
            schema = self._client.get_schema(number)
            references = self._references(schema, {})
        kind = schema.schema_type or "AVRO"
        try:
            return None if kind == "JSON" else _format(kind, schema.schema_str, references)
        except RejectedError as error:
            return f"schema {number} {error}"

    def _references(self, schema: Any, found: dict[str, str]) -> dict[str, str]:
        """Each comes after those that it refers to."""
        for reference in schema.references or ():
            if reference.name not in found:
                its = self._client.get_version(reference.subject, reference.version, True).schema
                self._references(its, found)[reference.name] = its.schema_str
        return found

    @contextmanager
    def _asking(self, what: str, refusal: type[UserError]) -> Iterator[None]:
        """A server's own words are left out of the messages, since they may quote a secret."""
        problem = f"can't {what} at {self._url}"
        try:
            yield
        except self._library.SchemaRegistryError as error:
            status, code = error.http_status_code, error.error_code
            if status in (401, 403):
                message = f"{problem}: the login in [schema_registry] is refused (HTTP {status})"
                raise UserError(message) from None
            if refusal is RejectedError and code in NOT_FOUND:
                raise RejectedError(f"{problem}: it doesn't exist", Reason.UNDECODABLE) from None
            if refusal is UserError and status in (409, 422):
                raise UserError(f"{problem}: it is refused as incompatible ({code})") from None
            advice = "; check schema_registry.url" if status < 429 else ""
            raise TryLater(f"{problem}: HTTP {status}{advice}") from None
        except Exception as error:
            cause: BaseException = error
            while not isinstance(cause, OSError) and cause.__context__:
                cause = cause.__context__
            said = (
                cause if isinstance(cause, ssl.SSLError | ConnectionError) else type(error).__name__
            )
            raise TryLater(f"{problem}: {said}") from None


def _configuration(settings: RegistrySettings) -> dict[str, Any]:
    given = {
        "url": settings.url,
        "ssl.ca.location": settings.ssl_ca_file,
        "ssl.certificate.location": settings.ssl_cert_file,
        "ssl.key.location": settings.ssl_key_file,
    }
    found: dict[str, Any] = {name: str(value) for name, value in given.items() if value}
    if settings.ssl_key_password:
        found["ssl.key.password"] = settings.ssl_key_password.get_secret_value()
    if settings.password:
        login = f"{settings.username}:{settings.password.get_secret_value()}"
        found["basic.auth.user.info"] = login
    if settings.token:
        fields = {"bearer.auth.token": settings.token.get_secret_value().strip()}
        found["bearer.auth.credentials.source"] = "CUSTOM"
        found["bearer.auth.custom.provider.function"] = dict
        found["bearer.auth.custom.provider.config"] = fields | {"bearer.auth.logical.cluster": ""}
    return found | {"timeout": REQUEST_SECONDS, "max.retries": 0}


def file_format(name: str) -> Format:
    """Reads records of the schema in an .avsc file, or of the first message in a .proto file."""
    path = Path(name).absolute()
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix != ".proto":
            return _format("AVRO", text, {})  # type: ignore[no-any-return]
        return _format("PROTOBUF", text, {}, path.parent).message()  # type: ignore[no-any-return]
    except (OSError, UnicodeError, RejectedError) as error:
        raise UserError(f"events.schema: {name}: {error}") from None


def _format(kind: str, text: str, references: Mapping[str, str], folder: Path | None = None) -> Any:
    module = needing(kind.lower(), f"stream_nb.formats.{'avro' if kind == 'AVRO' else 'protobuf'}")
    try:
        if kind == "AVRO":
            return module.AvroFormat(text, list(references.values()))
        return module.ProtobufFormat(text, references, folder)
    except OSError, TryLater:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise RejectedError(f"can't be used as {kind.title()}: {cause}") from None


def needing(extra: str, module: str) -> Any:
    """A module whose libraries come with an extra."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"{error.name} is not installed; run: pip install 'stream-nb[{extra}]'"
        raise UserError(message) from None
