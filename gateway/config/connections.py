"""Where engines are reached, and their credentials. Only the file sets these; no API shows them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from gateway import environment
from gateway.config.section import Section
from gateway.model.errors import Error


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("expected a URL that starts with http:// or https://.")
    return url


Name = Annotated[str, Field(min_length=1)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
Secret = Annotated[SecretStr, Field(strict=False)]


class Connection(Section):
    section: ClassVar[str]
    secret_key: ClassVar[str] = "api_key"

    name: Name
    url: HttpUrl = Field(repr=False)

    @property
    def origin(self) -> str:
        """Safe to show: a URL's user part, path and query may each hold a credential."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    @property
    def label(self) -> str:
        return f"'{self.name}' at {self.origin}"

    @property
    def secret(self) -> SecretStr:
        """The credential as it is written."""
        secret: SecretStr = getattr(self, self.secret_key)
        return secret

    @property
    def _written(self) -> str:
        return self.secret.get_secret_value()

    @property
    def variable(self) -> str | None:
        """The name in an `env:` reference."""
        return environment.referenced_name(self._written)

    def credential(self) -> str:
        """The bearer token, or "". A variable is read only now, so a replay needs no key."""
        secret = self._written
        if (variable := self.variable) is not None:
            if not variable:
                raise Error("'env:' must be followed by the name of a variable.")
            if not (secret := (environment.referenced_value(variable) or "").strip()):
                raise Error(f"the variable {variable} is unset or empty. Set it, or remove the connection.")
        if not (secret.isascii() and secret.isprintable()):
            raise Error("the credential holds a line break or another character that a header cannot.")
        return secret


class LlmConnection(Connection):
    """An OpenAI-compatible API. The URL includes the version, as in http://localhost:11434/v1."""

    section = "llm_connections"

    model: Name
    api_key: Secret = SecretStr("")
    """A bearer token, or env:VARIABLE."""


class SystemOneConnection(Connection):
    section = "typesafe_system_one_connections"

    url: HttpUrl = Field("https://api.typesafe.ai", repr=False)
    model: Name = "jev-latest"
    api_key: Secret
    """A bearer token, or env:VARIABLE."""


class OpaConnection(Connection):
    section = "opa_connections"
    secret_key = "token"

    token: Secret = SecretStr("")
    """A bearer token, or env:VARIABLE."""
    timeout_ms: int = Field(2000, ge=1, le=30000)
    ca_cert: str | None = None
    """A PEM file to trust besides the public roots."""


CONNECTION_TYPES: dict[str, type[Connection]] = {
    "llm": LlmConnection,
    "typesafe-system-one": SystemOneConnection,
    "opa": OpaConnection,
}
"""By the type of the engine that uses them."""


@dataclass(frozen=True)
class Connections:
    llm: dict[str, LlmConnection] = field(default_factory=dict)
    system_one: dict[str, SystemOneConnection] = field(default_factory=dict)
    opa: dict[str, OpaConnection] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Connection]:
        yield from (*self.llm.values(), *self.system_one.values(), *self.opa.values())

    def for_engine(self, engine_type: str) -> dict[str, Connection]:
        kind = CONNECTION_TYPES.get(engine_type)
        return {connection.name: connection for connection in self if type(connection) is kind}

    def secrets(self) -> list[str]:
        """Every credential that can be read now, for redaction."""
        found = [urlsplit(connection.url).password for connection in self]
        for connection in self:
            try:
                found.append(connection.credential())
            except Error:
                continue
        return [secret for secret in found if secret]
