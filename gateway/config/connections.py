"""Where engines are reached, and their credentials. Only the file sets these; no API shows them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from gateway import environment
from gateway.config.section import Section
from gateway.model.errors import Error

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_OWN_HEADERS = (
    "host",
    "connection",
    "content-length",
    "content-type",
    "content-encoding",
    "transfer-encoding",
)
_SECRET_NAME = re.compile(r"key|token|secret|auth|cookie|passw|credential|sig", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w+/=.~-]{16,}")
_SHELL_VARIABLE = re.compile(r"\$[A-Z][A-Z0-9]*_[A-Z0-9_]+|\$\{\w+\}")
_OWN_OPTIONS = {
    "model": "Set `model` on the connection.",
    "messages": "The evaluator's `prompt` and the call make the messages.",
    "stream": "The reply is read in one piece.",
    "n": "One answer is needed.",
    "api_key": "Set `api_key` on the connection, which keeps it out of revisions and recordings.",
}


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("expected a URL that starts with http:// or https://.")
    return url


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name in headers:
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name holds a space, a colon or another character that it cannot.")
        if name.lower() in _OWN_HEADERS:
            raise ValueError(f"the gateway writes '{name}' itself. Remove it.")
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("two names differ only in their case. Keep one.")
    return headers


def _options(options: dict[str, Any]) -> dict[str, Any]:
    for key in options.keys() & _OWN_OPTIONS.keys():
        raise ValueError(f"'{key}' cannot be an option. {_OWN_OPTIONS[key]}")
    return options


def resolved(written: SecretStr) -> str:
    """The value of a key or a header. A variable is read only now, so a replay needs no key."""
    secret = written.get_secret_value()
    if _SHELL_VARIABLE.fullmatch(secret):
        raise Error("a connection does not expand $NAME or ${NAME}. Write env:NAME.")
    if (variable := environment.referenced_name(secret)) is not None:
        if not variable:
            raise Error("'env:' must be followed by the name of a variable.")
        if not (secret := (environment.referenced_value(variable) or "").strip()):
            raise Error(f"the variable {variable} is unset or empty. Set it, or remove the connection.")
    if not (secret.isascii() and secret.isprintable()):
        raise Error("the credential holds a line break or another character that a header cannot.")
    return secret


def _looks_secret(name: str, value: str) -> bool:
    """Of a header or a query's parameter. Others, such as a version, may be ordinary words elsewhere."""
    return bool(_SECRET_NAME.search(name) or (_RANDOM.fullmatch(value) and "version" not in name.lower()))


Name = Annotated[str, Field(min_length=1)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
Secret = Annotated[SecretStr, Field(strict=False)]

WORKBENCH_KEYS = ("prices", "concurrency")
"""They shape no decision, and a gateway does not read them. So they are no part of the gate."""


class Prices(Section):
    """In dollars for a million tokens."""

    input: float = Field(ge=0, le=1_000_000)
    output: float = Field(ge=0, le=1_000_000)


class Connection(Section):
    section: ClassVar[str]
    secret_key: ClassVar[str] = "api_key"
    wanaku_also_has: ClassVar[tuple[str, ...]] = ()

    name: Name
    url: HttpUrl = Field(repr=False)
    headers: Annotated[dict[str, Secret], AfterValidator(_headers)] = Field(default={})
    """Sent with each request. A value may be env:VARIABLE."""
    timeout_ms: int | None = Field(None, ge=1, le=3_600_000)
    """In place of limits.model_timeout_ms."""
    ca_cert: str | None = None
    """A PEM file to trust besides the public roots. Its path is relative to this file."""
    concurrency: int | None = Field(None, ge=1, le=1024)
    """The most requests that suites, comparisons, drills and tuning have in flight to it."""
    _folder: Path = Path()

    @model_validator(mode="after")
    def _has_one_authorization(self) -> Self:
        if self.secret and "authorization" in map(str.lower, self.headers):
            raise ValueError(f"{self.secret_key} is sent as the Authorization header. Keep one of the two.")
        return self

    def written_in(self, folder: Path) -> Self:
        """The same, knowing where to find its `ca_cert`."""
        placed = self.model_copy()
        placed._folder = folder.absolute()
        return placed

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def ca_file(self) -> str | None:
        if not self.ca_cert:
            return None
        beside = self._folder / Path(self.ca_cert).expanduser()
        return self.ca_cert if not beside.exists() and Path(self.ca_cert).exists() else str(beside)

    @property
    def keys_wanaku_lacks(self) -> list[str]:
        """Without those that an export for Wanaku leaves out."""
        known = {"name", "url", "model", self.secret_key, *self.wanaku_also_has}
        return sorted(self.model_fields_set.difference(known, WORKBENCH_KEYS))

    def cost(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        """In dollars, or None if it has no prices."""
        return None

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
    def credentials(self) -> tuple[SecretStr, dict[str, SecretStr]]:
        """With the headers, whose values are no more part of the gate than it is."""
        return self.secret, self.headers

    @property
    def variable(self) -> str | None:
        """The name in an `env:` reference."""
        return environment.referenced_name(self.secret.get_secret_value())

    @property
    def header_variables(self) -> dict[str, str | None]:
        """Likewise for each header."""
        return {
            name: environment.referenced_name(value.get_secret_value())
            for name, value in self.headers.items()
        }

    @property
    def literal_secrets(self) -> list[tuple[str, ...]]:
        """The place of each credential that is written out, and not as `env:VARIABLE`."""
        headers = [
            ("headers", name)
            for name, variable in self.header_variables.items()
            if variable is None and _looks_secret(name, self.headers[name].get_secret_value())
        ]
        return [(self.secret_key,), *headers] if self.secret and self.variable is None else [*headers]

    def credential(self) -> str:
        """The bearer token, or ""."""
        return resolved(self.secret)

    def request_headers(self) -> dict[str, str]:
        token = self.credential()
        headers = (
            {"authorization": f"Bearer {token}"} if token or isinstance(self, SystemOneConnection) else {}
        )
        return headers | {name.lower(): resolved(value) for name, value in self.headers.items()}

    def secrets(self) -> list[str]:
        """Every credential that can be read now, for redaction."""
        parts = urlsplit(self.url)
        found = [
            parts.password,
            *(value for key, value in parse_qsl(parts.query) if _looks_secret(key, value)),
        ]
        with suppress(Error):
            found.append(self.credential())
        for name, variable in self.header_variables.items():
            with suppress(Error):
                if _looks_secret(name, value := resolved(self.headers[name])) or variable:
                    found += [value, value.rpartition(" ")[2]]  # Also without a scheme, such as Bearer.
        return [secret for secret in dict.fromkeys(found) if secret]


class LlmConnection(Connection):
    """An OpenAI-compatible API. The URL includes the version, as in http://localhost:11434/v1."""

    section = "llm_connections"

    model: Name
    api_key: Secret = SecretStr("")
    """A bearer token, or env:VARIABLE."""
    options: Annotated[dict[str, Any], AfterValidator(_options)] = Field(default={})
    """More members for each request, such as max_completion_tokens. `temperature: null` leaves that out."""
    prices: Prices | None = None
    """With them, a run shows what it costs."""

    def cost(self, prompt_tokens: int, completion_tokens: int) -> float | None:
        if not (prices := self.prices):
            return None
        return (prompt_tokens * prices.input + completion_tokens * prices.output) / 1_000_000


class SystemOneConnection(Connection):
    section = "typesafe_system_one_connections"

    url: HttpUrl = Field("https://api.typesafe.ai", repr=False)
    model: Name = "jev-latest"
    api_key: Secret
    """A bearer token, or env:VARIABLE."""


class OpaConnection(Connection):
    section = "opa_connections"
    secret_key = "token"
    wanaku_also_has = ("timeout_ms", "ca_cert")

    token: Secret = SecretStr("")
    """A bearer token, or env:VARIABLE."""
    timeout_ms: int = Field(2000, ge=1, le=30000)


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
        return [secret for connection in self for secret in connection.secrets()]
