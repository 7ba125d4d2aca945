"""What stands in front of every listener: a check of Host and Origin, and perhaps a bearer token.

A web page can make a browser send requests to a loopback port. It gives itself away by its Origin or,
after DNS rebinding, by its Host. No answer carries a CORS header.
"""

import hmac
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.management_token import FILE_NAME, proof
from gateway.network import is_loopback
from gateway.web.envelope import refuse
from gateway.web.headers import joined_headers

OPEN_PATHS = ("/health", "/healthz")

_NEEDS_TOKEN = (
    "this gateway needs its token, sent as 'Authorization: Bearer TOKEN'. Unless it was given one, "
    f"that is in the file {FILE_NAME}, whose path is at the start of its log. "
    "On loopback, `workbench serve --no-token` turns this off"
)
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]{1,253}))(?::([0-9]{1,5}))?")


def _split(authority: str) -> tuple[str, str | None]:
    """The host, which is empty if the text is malformed, and the port."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return (match[1] or match[2], match[3]) if match else ("", None)


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        *,
        hosts: Iterable[str] = (),
        token: str | None = None,
        challenge: str | None = None,
        needs_no_token: Callable[[Scope], bool] = lambda scope: False,
        advice: Callable[[Scope], str | None] = lambda scope: None,
    ) -> None:
        """`hosts` are the names that the listener goes by besides loopback and its own address.

        Processes that share a socket need the same `challenge`. `advice` is for a request that takes
        another credential than the token.
        """
        self._app = app
        self._hosts = {_split(host)[0] or host.lower() for host in hosts if host}
        self._token, self._needs_no_token, self._advice = token, needs_no_token, advice
        self._challenge = challenge or secrets.token_hex(16)
        self._origin_problem = lru_cache(maxsize=64)(self._check_host_and_origin)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        """No coroutine of its own, which each step of a request would have to pass through."""
        if scope["type"] == "http":
            return (self._refusal(scope) or self._app)(scope, receive, send)
        if scope["type"] == "websocket":
            return send({"type": "websocket.close"})
        return self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = joined_headers(scope)  # No check below accepts a repeated one.
        own_address = (scope.get("server") or ("",))[0]
        if problem := self._origin_problem(headers.get(b"host", b""), headers.get(b"origin"), own_address):
            return refuse(403, problem)
        if self._token and scope["path"] not in OPEN_PATHS and not self._needs_no_token(scope):
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            host_and_port = scope.get("server") or ("", 0)
            accepted = (self._token, proof(self._token, self._challenge, *host_and_port))
            if scheme.lower() != b"bearer" or not any(
                hmac.compare_digest(given.strip(), each.encode()) for each in accepted
            ):
                return refuse(
                    401,
                    self._advice(scope) or _NEEDS_TOKEN,
                    {"WWW-Authenticate": f'Bearer challenge="{self._challenge}"'},
                )
        return None

    def _check_host_and_origin(self, authority: bytes, origin: bytes | None, own_address: str) -> str | None:
        host, port = _split(authority.decode("latin-1"))
        own = {own_address, own_address.removeprefix("::ffff:"), *self._hosts}
        if not host or not (is_loopback(host) or host in own):
            return "the Host header is not a name of this gateway; start it with --allow-host to add one"
        if origin is None:
            return None
        scheme, _, rest = origin.decode("latin-1").partition("://")
        page, page_port = _split(rest)
        # Another port on this machine is another site: any local program may serve pages.
        is_own = page_port == port and (page == host or (is_loopback(page) and is_loopback(host)))
        if scheme in ("http", "https") and (is_own or page in self._hosts):
            return None
        return "requests from a web page of another origin are refused"
