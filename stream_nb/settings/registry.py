"""The `[schema_registry]` table."""

from typing import Self

from pydantic import FilePath, SecretStr, model_validator

from stream_nb.settings.table import Table


class RegistrySettings(Table):
    """Where a Schema Registry is, and how to log in. Without a `url`, there is none."""

    url: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    ssl_ca_file: FilePath | None = None
    ssl_cert_file: FilePath | None = None
    ssl_key_file: FilePath | None = None
    ssl_key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.url and any(vars(self).values()):
            raise ValueError("url is not set")
        for url in (self.url or "http://").split(","):
            if not url.strip().startswith(("http://", "https://")):
                raise ValueError("url begins with http:// or https://")
            if "@" in url:
                raise ValueError("give the login as username and password, not in the url")
        if bool(self.username) != bool(self.password) or (self.token and self.username):
            raise ValueError("give both a username and a password, or else a token")
        if (self.ssl_key_file or self.ssl_key_password) and not self.ssl_cert_file:
            raise ValueError("a key needs its ssl_cert_file")
        return self
