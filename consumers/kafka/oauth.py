"""OAUTHBEARER tokens for either client: from an OIDC server, or from the user's function."""

import base64
import logging
import re
import threading
import time
import urllib.request
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import msgspec

from consumers.kafka.interface import REQUEST_SECONDS, Interrupted
from stream_nb.errors import UserError
from stream_nb.settings.functions import import_function
from stream_nb.settings.kafka import KafkaSettings

log = logging.getLogger(__name__)

UNTOLD_SECONDS = 60.0
"""How long a token is taken to last if its source doesn't say."""
RETRY_SECONDS = 1.0
BEARER = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 7628, section 3.1


class Token(NamedTuple):
    value: str
    expires: float


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = UNTOLD_SECONDS


class Tokens:
    """One token that all clients share, renewed when half of its life is over.

    No message quotes what a server or the user's function said, since that may hold a secret.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        name = settings.token_provider
        self._provider = import_function("kafka.token_provider", name) if name else None
        self._lock = threading.Lock()
        self.due = 0.0
        """When the token will be renewed."""
        self._failure: Exception | None = None
        self._renew()

    def current(self) -> Token:
        """The newest token. It never raises: while renewal fails, this is an old one."""
        with self._lock:
            if time.time() >= self.due:
                try:
                    self._renew()
                except (Interrupted, UserError) as failure:
                    if self._failure is None:
                        log.warning("%s", failure)
                    self._failure, self.due = failure, time.time() + RETRY_SECONDS
            return self._token

    def refused(self, message: str) -> Exception:
        """Why a broker that took earlier tokens refuses one. It may only have expired."""
        return self._failure or Interrupted(message)

    def _renew(self) -> None:
        token = self._provide() if self._provider else self._request()
        if not BEARER.fullmatch(token.value):
            raise UserError("the token has characters that no bearer token has")
        self._settings.conceal(token.value)
        self._token, self.due, self._failure = token, (time.time() + token.expires) / 2, None

    def _provide(self) -> Token:
        assert self._provider
        try:
            given = self._provider()
        except Exception as error:
            raise Interrupted(f"kafka.token_provider raised {type(error).__name__}") from None
        match given:
            case str():
                return Token(given, time.time() + UNTOLD_SECONDS)
            case (str(value), int(expires) | float(expires)):
                return Token(value, expires / 1000 if expires > 1e11 else expires)
        raise UserError("kafka.token_provider must return a token, or a token and its expiry")

    def _request(self) -> Token:
        """The client credentials grant of RFC 6749, section 4.4."""
        settings = self._settings
        assert (
            settings.oauth_token_url and settings.oauth_client_id and settings.oauth_client_secret
        )
        form = {"grant_type": "client_credentials", "scope": settings.oauth_scope}
        body = urlencode({name: value for name, value in form.items() if value})
        request = urllib.request.Request(settings.oauth_token_url, body.encode())
        login = settings.oauth_client_id, settings.oauth_client_secret.get_secret_value()
        basic = base64.b64encode(":".join(map(quote_plus, login)).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        cant = "can't get a token from kafka.oauth_token_url"
        try:
            with urllib.request.urlopen(request, timeout=REQUEST_SECONDS) as response:
                grant = msgspec.json.decode(response.read(1 << 20), type=_Grant, strict=False)
        except HTTPError as error:
            if error.code >= 500 or error.code in (408, 429):
                raise Interrupted(f"{cant}: status {error.code}") from None
            check = "check the address, oauth_client_id, oauth_client_secret and oauth_scope"
            raise UserError(f"{cant}: status {error.code}; {check}") from None
        except OSError as error:
            kind = UserError if "certificate verify failed" in str(error) else Interrupted
            raise kind(f"{cant}: {settings.redact(error)}") from None
        except HTTPException, msgspec.DecodeError:
            raise Interrupted(f"{cant}: the answer has no access_token") from None
        return Token(grant.access_token, time.time() + grant.expires_in)
