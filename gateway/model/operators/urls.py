"""The hosts of URLs.

Parsers disagree about logins, backslashes, spaces and missing slashes, so a URL that has one before its path
is unclear. What is left means the same to RFC 3986 and to a browser.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from gateway.model.operators.base import UNPRINTABLE, Operator
from gateway.model.operators.hosts import Domains, plain_host

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_AUTHORITY = r"(\[[^\]/?#]*+\]|[^:/?#]++)(?::([1-9][0-9]{0,4}))?"
_URL = re.compile(rf"([A-Za-z]++)://{_AUTHORITY}([/?#]\S*+)?")
_OPERAND = re.compile(_AUTHORITY)
_IN_WORDS = re.compile(r"""(?<![^\s<(\["'`*])[A-Za-z]++://[^\s<>"`]++""")
_AFTER_A_URL = ".,;:!?')]*"
_MOST_PORT = 65535


class Url(NamedTuple):
    scheme: str
    host: str
    port: int
    rest: str


class UrlDomain(Operator):
    most_characters = 65_536

    def __init__(self, operands: Sequence[str]) -> None:
        by_port: dict[int | None, list[str]] = {}
        for operand in operands:
            parts = _OPERAND.fullmatch(operand)
            host, port = (parts[1], int(parts[2])) if parts and parts[2] else (operand, None)
            if port and port > _MOST_PORT:
                raise ValueError(f"expected a port from 1 to {_MOST_PORT}.")
            by_port.setdefault(port, []).append(host)
        self._by_port = {port: Domains(hosts) for port, hosts in by_port.items()}

    def split(self, value: Any) -> list[Url | None]:
        return [_url(value)]

    def test(self, item: Url | None) -> bool | None:
        if item is None:
            return None
        return any(item.host in self._by_port.get(port, ()) for port in (None, item.port))

    def why_unclear(self, item: Url | None) -> str:
        return (
            "It is not a plain http, https, ws or wss URL. Have the agent send one with its scheme and no "
            "space, and with no login, backslash or percent-encoding before its path."
        )

    def typed_in(self, words: str) -> Collection[Url | None]:
        found = _IN_WORDS.findall(words)
        # A last bracket may be the URL's own, or the sentence's.
        return {_url(text.rstrip(marks)) for text in found for marks in ("", ".,", _AFTER_A_URL)}


def _url(value: Any) -> Url | None:
    parts = isinstance(value, str) and not UNPRINTABLE.search(value) and _URL.fullmatch(value)
    if not parts or (scheme := parts[1].lower()) not in _DEFAULT_PORTS:
        return None
    host, port = plain_host(parts[2]), int(parts[3] or _DEFAULT_PORTS[scheme])
    return Url(scheme, host, port, parts[4] or "/") if host and port <= _MOST_PORT else None
